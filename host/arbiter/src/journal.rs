//! The arbiter's log, trace and recording. Each is written by a thread of its own, so that a slow reader or disk
//! delays nobody.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cugate_recording::{Order, Recorder};
use cugate_trace::{Keep, Record, Reservation, Writer};

use crate::error::Error;

const FLUSH_PERIOD: Duration = Duration::from_millis(200);
const MAX_WAITING_LINES: usize = 1024;

pub struct Journal {
    log: mpsc::SyncSender<String>,
    trace: Option<(Arc<Writer>, Reservation)>,
    recording: Option<Arc<cugate_recording::Writer>>,
}

impl Journal {
    pub fn new(trace: Option<PathBuf>, record: Option<Order>) -> Result<Self, Error> {
        let (log, lines) = mpsc::sync_channel::<String>(MAX_WAITING_LINES);
        let trace = trace.map(|path| start_trace(&path, log.clone()).map_err(|cause| Error::Trace(path, cause)));
        cugate_wasm::spawn("cugate-log", || {
            // A full disk loses lines only while it is full.
            lines.into_iter().for_each(|line| drop(writeln!(io::stderr(), "cugate: {line}")))
        })?;
        let trace = trace.transpose()?;
        let recording = record.map(|order| start_recording(order, log.clone())).transpose()?;
        Ok(Self { log, trace, recording })
    }

    pub fn recorder(&self) -> Option<Recorder> {
        self.recording.as_ref().map(|writer| writer.recorder())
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

    /// Completes the files. It is an error if the trace is cut, or the recording could not be written.
    pub fn finish(self) -> Result<(), Error> {
        let recorded = self.recording.map_or(Ok(()), |writer| writer.finish()).map_err(Error::from);
        let Some((writer, reservation)) = self.trace else { return recorded };
        writer.finish().map_err(|cause| Error::Trace(reservation.path.clone(), cause)).and(recorded)
    }
}

fn start_recording(order: Order, log: mpsc::SyncSender<String>) -> io::Result<Arc<cugate_recording::Writer>> {
    let writer = cugate_recording::Writer::start(order.reserve(Keep::All)?, move |line| drop(log.try_send(line)))?;
    cugate_wasm::spawn("cugate-record", writer.flusher())?;
    Ok(writer)
}

fn start_trace(path: &Path, log: mpsc::SyncSender<String>) -> io::Result<(Arc<Writer>, Reservation)> {
    let reservation = cugate_trace::reserve(path, Keep::All)?;
    reservation.news.iter().for_each(|news| drop(log.try_send(news.clone())));
    let writer = Arc::new(Writer::create(&reservation.path)?);
    let (shared, mut unreported) = (Arc::downgrade(&writer), Some(reservation.path.clone()));
    cugate_wasm::spawn("cugate-trace", move || {
        while let Some(flushed) = shared.upgrade().map(|writer| writer.flush()) {
            if let Err(cause) = flushed
                && let Some(path) = unreported.take()
            {
                let _ =
                    log.try_send(format!("scheduling goes on, but the trace is cut: {}", Error::Trace(path, cause)));
            }
            std::thread::sleep(FLUSH_PERIOD);
        }
    })?;
    Ok((writer, reservation))
}
