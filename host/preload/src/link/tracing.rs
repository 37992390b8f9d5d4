//! Which records go to the job's own trace, and which to the arbiter's.

use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::Flag;
use cugate_trace::Record;

use super::remote::Remote;
use super::{Link, Scheduler};
use crate::guard::lock;

/// The most records of a burst that are sent at once.
const BATCH: usize = 256;

impl Link {
    pub fn is_traced(&self) -> bool {
        self.session.trace.is_some() || self.page.has(Flag::Traced)
    }

    /// Whether a record made now would reach a trace.
    pub fn reaches_a_trace(&self) -> bool {
        self.session.trace.is_some() || self.tracing_arbiter().is_some()
    }

    pub(super) fn tracing_arbiter(&self) -> Option<&Remote> {
        match &self.scheduler {
            Scheduler::Remote(remote) if self.page.has(Flag::Traced) && self.generation() != 0 => Some(remote),
            _ => None,
        }
    }

    /// Says in our own trace who this client is, with the job's present attributes.
    pub(super) fn introduce(&self) {
        let (name, job) = (self.session.settings.program.clone(), self.session.settings.job.clone());
        let (attributes, gpu) = (lock(&self.session.attributes).clone(), self.device.uuid.clone());
        self.trace_locally(Record::Client { client: self.trace_id, name, job, attributes, gpu });
    }

    /// Writes a record to our own trace, and gives the report to send if the arbiter keeps one.
    pub fn trace(&self, record: impl FnOnce(u32) -> Record) -> Option<Report> {
        let record = self.is_traced().then(|| record(self.trace_id))?;
        let report = self.for_arbiter_trace(|| record.clone());
        self.trace_locally(record);
        report
    }

    /// Writes CUPTI's records to both traces. They come in bursts, so they wait for the socket or are dropped:
    /// a backlog would hold up the reports that scheduling needs.
    pub fn trace_burst(&self, records: Vec<Record>) {
        if let Some(remote) = self.tracing_arbiter() {
            for batch in records.chunks(BATCH) {
                let dropped = [Record::Dropped { at: now(), count: batch.len() as u64 }];
                let sent = if remote.keeps_up(self) { batch } else { &dropped };
                self.send(self.generation(), sent.iter().map(|record| Report::Trace(Box::new(record.clone()))));
            }
        }
        records.into_iter().for_each(|record| self.trace_locally(record));
    }

    pub fn for_arbiter_trace(&self, record: impl FnOnce() -> Record) -> Option<Report> {
        self.page.has(Flag::Traced).then(|| Report::Trace(Box::new(record())))
    }

    pub fn trace_locally(&self, mut record: Record) {
        if let Some(trace) = &self.session.trace {
            record.client_mut().into_iter().for_each(|client| *client = self.trace_id);
            trace.write(record);
        }
    }
}
