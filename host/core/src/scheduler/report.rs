//! Builds the status snapshot.

use super::Scheduler;
use crate::status::{ClientStatus, GpuStatus, JobStatus, State};
use crate::types::{ClientId, Nanos};
use crate::world::{ClientState, JobState, sorted};

impl Scheduler {
    pub fn status(&self, now: Nanos) -> GpuStatus {
        let now = now.max(self.world.now);
        let jobs = sorted(&self.world.jobs).iter().map(|id| self.job_status(now, &self.world.jobs[id])).collect();
        let clients = &self.world.clients;
        let mps = !clients.is_empty() && clients.values().all(|state| state.client.mps);
        GpuStatus { device: self.device.clone(), mps, policy: self.record.clone(), jobs }
    }

    pub fn is_busy(&self, client: ClientId) -> bool {
        self.world.clients.get(&client).is_some_and(|state| state.busy_queues > 0)
    }

    fn job_status(&self, now: Nanos, job: &JobState) -> JobStatus {
        let clients: Vec<_> = job.clients.iter().map(|id| client_status(now, job, &self.world.clients[id])).collect();
        let attributes = job.job.attributes.clone();
        JobStatus {
            id: job.job.id,
            name: attributes.name,
            user: job.job.user,
            priority: attributes.priority,
            weight: attributes.weight,
            labels: attributes.labels,
            mode: job.mode,
            state: clients.iter().map(|client| client.state).max().unwrap_or(State::Idle),
            usage: job.meter.usage(now, job.memory),
            clients,
            memory_cap_bytes: None,
            memory_strict: false,
            memory_refusals: 0,
        }
    }
}

fn client_status(now: Nanos, job: &JobState, client: &ClientState) -> ClientStatus {
    let state = match client.busy_queues {
        _ if job.exempt => State::Exempt,
        0 => State::Idle,
        _ if client.stopped || client.held > 0 => State::Waiting,
        _ => State::Running,
    };
    ClientStatus {
        id: client.client.id,
        name: client.client.name.clone(),
        pid: client.client.pid,
        queues: client.queues.len(),
        mps: client.client.mps,
        state,
        usage: client.meter.usage(now, client.memory),
    }
}
