//! The arbiter's log and trace. Each is written by a thread of its own, so that a slow reader or disk delays nobody.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cugate_trace::{Record, Writer};

use crate::error::Error;

const FLUSH_PERIOD: Duration = Duration::from_millis(200);
const MAX_WAITING_LINES: usize = 1024;

pub struct Journal {
    log: mpsc::SyncSender<String>,
    trace: Option<(Arc<Writer>, PathBuf)>,
}

impl Journal {
    pub fn new(trace: Option<PathBuf>) -> Result<Self, Error> {
        let trace = trace.map(|path| match start_trace(&path) {
            Ok(writer) => Ok((writer, path)),
            Err(cause) => Err(Error::Trace(path, cause)),
        });
        let (log, lines) = mpsc::sync_channel::<String>(MAX_WAITING_LINES);
        cugate_wasm::spawn("cugate-log", || {
            lines.into_iter().try_for_each(|line| writeln!(io::stderr(), "cugate: {line}"))
        })?;
        Ok(Self { log, trace: trace.transpose()? })
    }

    /// Writes a line to standard error. It is dropped if too many are waiting.
    pub fn log(&self, line: String) {
        let _ = self.log.try_send(line);
    }

    pub fn trace(&self, record: Record) {
        if let Some((writer, _)) = &self.trace {
            writer.write(record);
        }
    }

    /// Completes the trace's file.
    pub fn finish(self) -> Result<(), Error> {
        let Some((writer, path)) = self.trace else { return Ok(()) };
        writer.flush().and_then(|()| cugate_trace::finish(&path)).map_err(|cause| Error::Trace(path, cause))
    }
}

fn start_trace(path: &Path) -> io::Result<Arc<Writer>> {
    let writer = Arc::new(Writer::create(path)?);
    let shared = Arc::downgrade(&writer);
    cugate_wasm::spawn("cugate-trace", move || {
        while shared.upgrade().map(|writer| writer.flush()).is_some() {
            std::thread::sleep(FLUSH_PERIOD);
        }
    })?;
    Ok(writer)
}
