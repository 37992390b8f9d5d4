//! Which records go to the job's own trace, and which to the arbiter's.

use std::sync::Arc;

use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::{Flag, SharedPage};
use cugate_trace::Record;

use crate::device::gpu::Gpu;
use crate::process::guard::lock;
use crate::process::state::Process;

pub struct Tracer {
    /// Tells this client from the job's others in a trace.
    pub client: u32,
    process: &'static Process,
    page: Arc<SharedPage>,
    gpu: String,
}

impl Tracer {
    pub fn new(process: &'static Process, gpu: &Gpu, page: Arc<SharedPage>) -> Self {
        Self { client: std::process::id() | (gpu.ordinal as u32) << 24, process, page, gpu: gpu.device.uuid.clone() }
    }

    /// Whether either keeps a trace.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.process.trace.is_some() || self.arbiter_traces()
    }

    #[inline]
    pub fn arbiter_traces(&self) -> bool {
        self.page.has(Flag::Traced)
    }

    /// Says in the job's trace who this client is, with the job's present attributes.
    pub fn introduce(&self) {
        let (name, job) = (self.process.settings.program.clone(), self.process.settings.job.key.clone());
        let attributes = lock(&self.process.attributes).clone();
        self.for_job(Record::Client { client: self.client, name, job, attributes, gpu: self.gpu.clone() });
    }

    pub fn for_job(&self, mut record: Record) {
        if let Some(trace) = &self.process.trace {
            record.client_mut().into_iter().for_each(|client| *client = self.client);
            trace.write(record);
        }
    }

    /// The report to send, if the arbiter keeps a trace.
    pub fn for_arbiter(&self, record: &Record) -> Option<Report> {
        self.arbiter_traces().then(|| Report::Trace(Box::new(record.clone())))
    }

    /// Writes to the job's trace, and gives the report for the arbiter's.
    pub fn for_both(&self, record: Record) -> Option<Report> {
        let report = self.for_arbiter(&record);
        self.for_job(record);
        report
    }

    /// Traces the reports that a timeline shows. That is done here, since a scheduler hears of them later than the
    /// launches around them were issued.
    pub fn along(&self, reports: impl Iterator<Item = Report>) -> impl Iterator<Item = Report> {
        reports.flat_map(|report| {
            let traced = self.record_of(&report).and_then(|record| self.for_both(record));
            [report].into_iter().chain(traced)
        })
    }

    fn record_of(&self, report: &Report) -> Option<Record> {
        let client = self.client;
        Some(match report {
            Report::Hint { key, value } | Report::EarlierHint { key, value } => {
                Record::Hint { client, at: now(), key: key.clone(), value: value.clone(), from_operator: false }
            }
            Report::RequestBegan(opening) => Record::RequestBegan { client, at: now(), opening: opening.clone() },
            &Report::RequestEnded(number) => Record::RequestEnded { client, at: now(), number },
            &Report::Memory(bytes) => Record::Memory { client, at: now(), bytes },
            _ => return None,
        })
    }
}
