//! What is known of each job, for a [`Ranking`](super::Ranking).

use std::collections::BTreeMap;
use std::ops::Deref;

use crate::*;

/// A request that has begun. It has the fields of its [`Request`] too.
#[derive(Clone, Debug)]
pub struct OpenRequest {
    request: Request,
    /// The GPU time that it has had. A queue's work counts for the oldest request of the thread that opened the queue,
    /// or else for the job's oldest.
    pub served: Nanos,
}

impl Deref for OpenRequest {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

/// A job as it is now. It has the fields of its [`Job`] too.
#[derive(Clone, Debug)]
pub struct JobState {
    job: Job,
    /// It has work, running or waiting.
    pub busy: bool,
    /// All that it has had under this instance of the policy.
    pub gpu_time: Nanos,
    /// Those that are open, in the order in which they began.
    pub requests: Vec<OpenRequest>,
}

impl Deref for JobState {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl JobState {
    /// The earliest among its open requests.
    pub fn deadline(&self) -> Option<Nanos> {
        self.requests.iter().filter_map(|request| request.deadline).min()
    }

    /// Its unfinished work. This asks the host.
    pub fn pending(&self) -> Backlog {
        pending::of_job(self.id)
    }

    /// Whose it is, or empty. This asks the host.
    pub fn tenant(&self) -> String {
        tenants::of_job(self.id)
    }
}

/// All jobs on this GPU.
#[derive(Default)]
pub struct Jobs {
    jobs: BTreeMap<JobId, JobState>,
    threads: BTreeMap<QueueId, (ClientId, u32)>,
    busy: usize,
}

impl Jobs {
    /// Nothing if it is not here.
    pub fn get(&self, job: JobId) -> Option<&JobState> {
        self.jobs.get(&job)
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &JobState> {
        self.jobs.values()
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// How many have work.
    pub fn count_busy(&self) -> usize {
        self.busy
    }

    pub(super) fn put(&mut self, job: &Job) {
        let new = || JobState { job: job.clone(), busy: false, gpu_time: 0, requests: Vec::new() };
        self.jobs.entry(job.id).and_modify(|state| state.job = job.clone()).or_insert_with(new);
    }

    pub(super) fn remove(&mut self, job: JobId) {
        self.set_busy(job, false);
        self.jobs.remove(&job);
    }

    pub(super) fn open_queue(&mut self, queue: &Queue) {
        self.threads.insert(queue.id, (queue.client, queue.thread));
    }

    pub(super) fn close_queue(&mut self, queue: QueueId) {
        self.threads.remove(&queue);
    }

    pub(super) fn set_busy(&mut self, job: JobId, busy: bool) {
        if let Some(state) = self.jobs.get_mut(&job) {
            self.busy = self.busy + usize::from(busy) - usize::from(std::mem::replace(&mut state.busy, busy));
        }
    }

    pub(super) fn charge(&mut self, work: &Work) {
        let Some(state) = self.jobs.get_mut(&work.job) else { return };
        state.gpu_time = state.gpu_time.saturating_add(work.gpu_time);
        if !state.requests.is_empty() {
            let thread = self.threads.get(&work.queue);
            let own = state.requests.iter().position(|request| Some(&(request.client, request.thread)) == thread);
            let served = &mut state.requests[own.unwrap_or(0)].served;
            *served = served.saturating_add(work.gpu_time);
        }
    }

    pub(super) fn begin(&mut self, request: &Request) {
        if let Some(state) = self.jobs.get_mut(&request.job) {
            state.requests.push(OpenRequest { request: request.clone(), served: 0 });
        }
    }

    pub(super) fn end(&mut self, job: JobId, request: RequestId) -> Option<OpenRequest> {
        let requests = &mut self.jobs.get_mut(&job)?.requests;
        requests.iter().position(|open| open.id == request).map(|place| requests.remove(place))
    }
}
