//! Jobs and queues come, change and go.

use std::collections::{BTreeMap, VecDeque};

use super::world::{JobState, NO_BACKLOG, QueueState};
use super::{FakeHost, JobSpec};
use crate::*;

/// A job's client has its id plus this.
const CLIENTS: ClientId = 1_000_000;

/// Jobs and queues.
impl<P: Policy> FakeHost<P> {
    /// A job joins, with one client and one idle [queue](Self::queue). Jobs are numbered from 1.
    pub fn join(&mut self, mut spec: JobSpec) -> JobId {
        self.world.last_job += 1;
        let id = self.world.last_job;
        spec.job.id = id;
        let (job, client) = (spec.job.clone(), Client { id: CLIENTS + id, job: id, name: spec.job.name.clone() });
        let state = JobState {
            spec,
            client: client.clone(),
            mode: Mode::Open,
            other_gpus: Vec::new(),
            memory: 0,
            hints: BTreeMap::new(),
            bare_deadline: None,
            gpu_time: 0,
            wait: 0,
            longest_wait: 0,
        };
        self.world.jobs.insert(id, state);
        self.tell(|policy| policy.job_joined(&job));
        self.world.under_mps = self.world.machine.mps;
        self.call(|policy| policy.client_joined(&client));
        self.open_queue(id, 0);
        id
    }

    /// Changes a job, as in `host.change(train, |job| job.priority(10))`.
    #[track_caller]
    pub fn change(&mut self, job: JobId, change: impl FnOnce(JobSpec) -> JobSpec) {
        let spec = &mut self.world.job_mut(job).spec;
        *spec = change(spec.clone());
        spec.job.id = job;
        let job = spec.job.clone();
        self.call(|policy| policy.job_changed(&job));
    }

    /// Closes its queues, frees its memory and ends its requests. Then its client leaves, and the job.
    #[track_caller]
    pub fn leave(&mut self, job: JobId) {
        let client = self.world.job(job).client.id;
        for queue in self.world.queue_ids(job) {
            self.close_queue(queue);
        }
        self.set_memory(job, 0);
        self.end_requests(job, client);
        self.world.under_mps &= self.world.jobs.len() > 1;
        self.tell(|policy| policy.client_left(job, client));
        self.end_requests(job, 0);
        self.tell(|policy| policy.job_left(job));
        self.world.jobs.remove(&job);
        self.settle();
    }

    /// The job's first queue.
    #[track_caller]
    pub fn queue(&self, job: JobId) -> QueueId {
        self.world.job(job);
        self.world.queues_of(job).next().expect("the job has closed all its queues; use `open_queue`").queue.id
    }

    /// Opens another queue, on a thread of its own. As in CUDA, a lower priority goes first.
    #[track_caller]
    pub fn open_queue(&mut self, job: JobId, cuda_priority: i32) -> QueueId {
        let client = self.world.job(job).client.id;
        self.world.last_queue += 1;
        let id = self.world.last_queue;
        let queue = Queue { id, client, job, thread: id + CLIENTS, cuda_priority };
        let (held, running) = (VecDeque::new(), VecDeque::new());
        self.world.queues.insert(id, QueueState { queue, mode: None, busy: false, pending: NO_BACKLOG, held, running });
        self.call(|policy| policy.queue_opened(&queue));
        id
    }

    /// Its held launches run, it goes idle, and it closes.
    #[track_caller]
    pub fn close_queue(&mut self, queue: QueueId) {
        let job = self.world.queue(queue).queue.job;
        self.release(queue, LaunchId::MAX, false);
        self.become_idle(queue);
        self.apply_actions();
        self.tell(|policy| policy.queue_closed(job, queue));
        self.world.queues.remove(&queue);
        self.settle();
    }

    /// The job now has clients on these other GPUs.
    #[track_caller]
    pub fn set_other_gpus(&mut self, job: JobId, gpus: &[&str]) {
        let mut gpus: Vec<_> = gpus.iter().map(|gpu| gpu.to_string()).collect();
        gpus.sort();
        if std::mem::replace(&mut self.world.job_mut(job).other_gpus, gpus.clone()) != gpus {
            self.call(|policy| policy.gpus_changed(job));
        }
    }

    /// The job now holds this much device memory.
    #[track_caller]
    pub fn set_memory(&mut self, job: JobId, bytes: u64) {
        if std::mem::replace(&mut self.world.job_mut(job).memory, bytes) != bytes {
            self.call(|policy| policy.memory_changed(job, bytes));
        }
    }
}
