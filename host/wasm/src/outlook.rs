//! The WIT's interfaces that only answer questions: `sharing`, `pending`, `gpus` and `tenants`.
//!
//! Every answer follows from the instance's setup and the hooks that it has been given, so those alone replay it.

use std::collections::{BTreeMap, BTreeSet};

use cugate_core::{ClientId, Hook, JobId, Pending, QueueId};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use crate::bindings::Backlog;
use crate::host::{Context, Host, charge};

#[derive(Default)]
struct KnownJob {
    tenant: String,
    other_gpus: Vec<String>,
    /// Wide enough for any sum of its queues'.
    launches: u64,
    time: u128,
}

#[derive(Default)]
pub struct Outlook {
    pub gpu: String,
    under_mps: BTreeSet<ClientId>,
    time_sliced: BTreeSet<ClientId>,
    jobs: BTreeMap<JobId, KnownJob>,
    /// It is known until the next hook, so that `job-left` can still ask about it.
    departed: Option<(JobId, KnownJob)>,
    pending: BTreeMap<QueueId, Pending>,
}

impl Outlook {
    #[inline]
    pub fn follow(&mut self, hook: Hook) {
        self.departed = None;
        match hook {
            Hook::ClientJoined(client) if client.mps => _ = self.under_mps.insert(client.id),
            Hook::ClientJoined(client) => _ = self.time_sliced.insert(client.id),
            Hook::ClientLeft(_, client) => _ = self.under_mps.remove(&client) || self.time_sliced.remove(&client),
            Hook::JobJoined(job) | Hook::JobChanged(job) => {
                self.jobs.entry(job.id).or_default().tenant.clone_from(&job.tenant);
            }
            Hook::JobLeft(job) => self.departed = self.jobs.remove_entry(&job),
            Hook::GpusChanged(job, others) => self.jobs.entry(job).or_default().other_gpus = others.into(),
            Hook::PendingChanged { job, queue, pending } => {
                let was = self.pending.insert(queue, pending).unwrap_or_default();
                let job = self.jobs.entry(job).or_default();
                job.launches = (job.launches + u64::from(pending.launches)).saturating_sub(was.launches.into());
                job.time = (job.time + u128::from(pending.time)).saturating_sub(was.time.into());
            }
            Hook::QueueClosed(_, queue) => _ = self.pending.remove(&queue),
            _ => {}
        }
    }

    fn job(&self, id: JobId) -> Option<&KnownJob> {
        self.jobs.get(&id).or(self.departed.as_ref().filter(|(departed, _)| *departed == id).map(|(_, job)| job))
    }
}

pub fn define_sharing(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("under-mps", |mut context: Context, (): ()| {
        let Outlook { under_mps, time_sliced, .. } = &charge(&mut context, 0)?.outlook;
        Ok((!under_mps.is_empty() && time_sliced.is_empty(),))
    })
}

pub fn define_pending(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("of-queue", |mut context: Context, (queue,): (QueueId,)| {
        Ok((Backlog::from(charge(&mut context, 0)?.outlook.pending.get(&queue).copied().unwrap_or_default()),))
    })?;
    linker.func_wrap("of-job", |mut context: Context, (job,): (JobId,)| {
        let (launches, time) = charge(&mut context, 0)?.outlook.job(job).map_or((0, 0), |job| (job.launches, job.time));
        Ok((Backlog { launches: launches.try_into().unwrap_or(u32::MAX), time: time.try_into().unwrap_or(u64::MAX) },))
    })
}

pub fn define_gpus(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("current", |mut context: Context, (): ()| {
        let gpu = context.data().outlook.gpu.clone();
        charge(&mut context, gpu.len()).map(|_| (gpu,))
    })?;
    linker.func_wrap("others", |mut context: Context, (job,): (JobId,)| {
        let others = context.data().outlook.job(job).map(|job| job.other_gpus.clone()).unwrap_or_default();
        charge(&mut context, others.iter().map(String::len).sum()).map(|_| (others,))
    })
}

pub fn define_tenants(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("of-job", |mut context: Context, (job,): (JobId,)| {
        let tenant = context.data().outlook.job(job).map(|job| job.tenant.clone()).unwrap_or_default();
        charge(&mut context, tenant.len()).map(|_| (tenant,))
    })
}
