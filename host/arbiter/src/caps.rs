//! What the arbiter knows of a job's cap on memory. The job's own processes enforce it.

use std::collections::BTreeMap;

use cugate_core::JobId;
use cugate_core::cap::Cap;
use cugate_core::status::GpuStatus;

#[derive(Default)]
pub struct CapRecord {
    pub cap: Cap,
    /// The latest revision that some process has put in the job's ledger, where all of them read it.
    taken: u32,
    /// By GPU.
    refusals: BTreeMap<String, u64>,
}

impl CapRecord {
    /// The first process with a cap brings it, which after a restart of the arbiter is the one last set.
    pub fn claim(&mut self, claimed: Cap) {
        if self.cap.size.is_none() && self.cap.revision == 0 {
            self.cap = claimed;
        }
        self.note_taken(claimed.revision);
    }

    pub fn note_taken(&mut self, revision: u32) {
        self.taken = self.taken.max(revision);
    }

    pub fn is_taken(&self) -> bool {
        self.taken >= self.cap.revision
    }

    pub fn note_refusals(&mut self, gpu: &str, total: u64) {
        let known = self.refusals.entry(gpu.into()).or_default();
        *known = total.max(*known);
    }
}

/// Adds each job's cap and refusals to what an engine says.
pub fn fill_in<'a>(mut gpu: GpuStatus, record_of: impl Fn(JobId) -> Option<&'a CapRecord>) -> GpuStatus {
    for job in &mut gpu.jobs {
        let Some(CapRecord { cap, refusals, .. }) = record_of(job.id) else { continue };
        job.memory_cap_bytes = cap.size.map(|size| size.bytes(gpu.device.memory));
        job.memory_strict = cap.strict && cap.size.is_some();
        job.memory_refusals = refusals.get(&gpu.device.uuid).copied().unwrap_or(0);
    }
    gpu
}
