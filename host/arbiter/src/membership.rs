//! What the arbiter knows of a client that it has admitted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{Attributes, JobId, Nanos};
use cugate_ipc::page::{PULSE_PERIOD, PULSE_TIMEOUT, SharedPage};
use cugate_trace::Record;

use crate::ids::ConnectionId;

pub struct Membership {
    pub job: JobId,
    /// The GPU's UUID.
    pub gpu: String,
    pub name: String,
    pub page: Arc<SharedPage>,
    /// A client that rejoins brings the same page, which this identifies.
    pub page_inode: u64,
    /// Whether the client writes a trace, and so wants the decisions about it.
    pub traced: bool,
    pub pulse: Pulse,
}

/// The client's pulse as last seen, and for how long it has stood still while the client had work.
#[derive(Default)]
pub struct Pulse {
    count: u32,
    silent: Nanos,
}

impl Membership {
    /// The record that names this client in a trace.
    pub fn introduction(&self, client: ConnectionId, attributes: &Attributes) -> Record {
        let (name, job, gpu) = (self.name.clone(), self.job.to_string(), self.gpu.clone());
        Record::Client { client, name, job, attributes: attributes.clone(), gpu }
    }

    /// Advances our pulse and reads the client's; call it once in each period. False means that the client has stopped.
    pub fn exchange_pulses(&mut self, busy: bool) -> bool {
        self.page.arbiter_pulse.fetch_add(1, Relaxed);
        let count = self.page.client_pulse.load(Relaxed);
        let silent = if busy && count == self.pulse.count { self.pulse.silent + PULSE_PERIOD } else { 0 };
        self.pulse = Pulse { count, silent };
        silent < PULSE_TIMEOUT
    }
}
