//! Writes the runs of one or more policies as one trace, side by side.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use cugate_core::text;
use cugate_trace::{Record, Writer};

pub struct Timeline {
    path: PathBuf,
    writer: Writer,
    last_client: u32,
    written: usize,
    outcome: io::Result<()>,
}

fn unwritable(path: &Path) -> String {
    format!("cannot write the timeline {}", text::path(path))
}

impl Timeline {
    pub fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let real = |path: &Path| path.canonicalize().ok();
        if real(path).is_some_and(|path| inputs.iter().any(|input| real(input).as_ref() == Some(&path))) {
            bail!("{}: it is also a --scenario; give another file", unwritable(path));
        }
        let writer = Writer::create(path).with_context(|| unwritable(path))?;
        Ok(Self { path: path.into(), writer, last_client: 0, written: 0, outcome: Ok(()) })
    }

    /// Takes the records of one run. Its jobs are named after `policy`, if there is one.
    pub fn sink(&mut self, policy: Option<&String>) -> impl FnMut(Record) {
        let (offset, prefix) = (self.last_client, policy.map_or(String::new(), |policy| format!("{policy}: ")));
        move |mut record| {
            if let Some(client) = record.client_mut() {
                *client += offset;
                self.last_client = self.last_client.max(*client);
            }
            match &mut record {
                Record::Client { job, attributes, gpu, .. } => {
                    [job, &mut attributes.name, gpu].into_iter().for_each(|name| name.insert_str(0, &prefix));
                }
                Record::Policy { text, .. } => text.insert_str(0, &prefix),
                _ => {}
            }
            self.writer.write(record);
            self.written += 1;
            if self.written.is_multiple_of(Writer::CAPACITY / 2) && self.outcome.is_ok() {
                self.outcome = self.writer.flush();
            }
        }
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let flushed = self.outcome.and_then(|()| self.writer.flush());
        flushed.and_then(|()| cugate_trace::finish(&self.path)).with_context(|| unwritable(&self.path))
    }
}
