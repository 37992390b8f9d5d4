//! Writes the runs of one or more policies as one trace, side by side.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use cugate_core::text;
use cugate_trace::{Record, Writer};

use super::comparison::Comparison;
use super::results::Row;
use crate::output::unwritable;
use crate::progress::Runs;

pub struct Timeline {
    path: PathBuf,
    writer: Writer,
    last_client: u32,
    written: usize,
}

impl Timeline {
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let real = |path: &Path| path.canonicalize().ok();
        if real(path).is_some_and(|path| inputs.iter().any(|input| real(input).as_ref() == Some(&path))) {
            bail!("cannot write the timeline {}: it is also a --scenario; give another file", text::path(path));
        }
        let writer = Writer::create(path).map_err(|cause| unwritable("timeline", path, &cause))?;
        Ok(Self { path: path.into(), writer, last_client: 0, written: 0 })
    }

    /// Runs each row again, now that it is known whether its jobs are to be marked as those of an ejected policy.
    pub fn write(mut self, comparison: &Comparison, rows: &[Row]) -> Result<()> {
        let progress = Runs::new("writing the timeline", rows.len());
        for row in rows {
            let scenario = comparison.scenario(&row.variant, row.shown())?;
            let mut sink = self.sink((rows.len() > 1 || row.ejected().is_some()).then(|| row.marked_label()));
            comparison.subject(&row.variant).run(&scenario, &progress, Some(&mut sink))?;
        }
        self.writer.finish().map_err(|cause| unwritable("timeline", &self.path, &cause))
    }

    /// Takes the records of one run. Its jobs are named after `policy`, if there is one.
    fn sink(&mut self, policy: Option<String>) -> impl FnMut(Record) {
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
                Record::Policy { text, .. } | Record::Metric { gpu: text, .. } => text.insert_str(0, &prefix),
                _ => {}
            }
            self.writer.write(record);
            self.written += 1;
            if self.written.is_multiple_of(Writer::CAPACITY / 2) {
                // `finish` reports a failure.
                let _ = self.writer.flush();
            }
        }
    }
}
