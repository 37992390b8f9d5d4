//! The fake host's state.

use std::collections::{BTreeMap, VecDeque};

use super::{JobSpec, LaunchSpec, Machine};
use crate::*;

/// An action of [`residency`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// [`residency::evict`].
    Evict(JobId),
    /// [`residency::restore`].
    Restore(JobId),
    /// [`residency::refuse`].
    Refuse(JobId),
}

#[derive(Clone)]
pub enum Action {
    JobMode(JobId, Mode),
    QueueMode(QueueId, Option<Mode>),
    Release(LaunchId),
    SetTimer(u32, Nanos),
    CancelTimer(u32),
    Log(String),
    Metric(String, f64),
    Manage,
    Move(Move),
}

#[derive(Clone)]
pub struct JobState {
    pub spec: JobSpec,
    pub client: Client,
    pub mode: Mode,
    pub other_gpus: Vec<String>,
    pub memory: u64,
    pub hints: BTreeMap<String, String>,
    /// What the last `deadline` hint said, until a `request` hint.
    pub bare_deadline: Option<Nanos>,
    pub gpu_time: Nanos,
    /// For how long all of its work has been kept back.
    pub wait: Nanos,
    pub longest_wait: Nanos,
}

#[derive(Clone)]
pub struct Asked {
    pub spec: LaunchSpec,
    /// Whether the policy knows of it.
    pub told: bool,
}

pub const NO_BACKLOG: Backlog = Backlog { launches: 0, time: 0 };

#[derive(Clone)]
pub struct QueueState {
    pub queue: Queue,
    pub mode: Option<Mode>,
    pub busy: bool,
    pub pending: Backlog,
    pub held: VecDeque<Asked>,
    pub running: VecDeque<Asked>,
}

#[derive(Clone, Default)]
pub struct World {
    pub machine: Machine,
    pub now: Nanos,
    pub under_mps: bool,
    pub jobs: BTreeMap<JobId, JobState>,
    pub queues: BTreeMap<QueueId, QueueState>,
    pub requests: BTreeMap<RequestId, Request>,
    pub last_job: JobId,
    pub last_queue: QueueId,
    pub last_launch: LaunchId,
    pub last_request: RequestId,
    /// Of the launch whose hook is running.
    pub launch_name: String,
    pub actions: VecDeque<Action>,
    pub timers: BTreeMap<u32, Nanos>,
    pub log: Vec<String>,
    pub metrics: BTreeMap<String, f64>,
    pub manages: bool,
    pub moves: Vec<Move>,
    pub released: Vec<LaunchId>,
    pub ignored: usize,
    pub calls: usize,
}

impl World {
    pub fn new(machine: Machine) -> Self {
        // Ids of different kinds differ, so that a policy that mixes them up fails.
        Self { machine, now: SECOND, last_queue: 2_000_000, ..Self::default() }
    }

    #[track_caller]
    pub fn job(&self, id: JobId) -> &JobState {
        self.jobs.get(&id).expect("there is no such job; use an id from `join`, until it leaves")
    }

    #[track_caller]
    pub fn job_mut(&mut self, id: JobId) -> &mut JobState {
        self.job(id);
        self.jobs.get_mut(&id).unwrap()
    }

    #[track_caller]
    pub fn queue(&self, id: QueueId) -> &QueueState {
        self.queues.get(&id).expect("there is no such queue; use an id from `queue` or `open_queue`, until it closes")
    }

    #[track_caller]
    pub fn queue_mut(&mut self, id: QueueId) -> &mut QueueState {
        self.queue(id);
        self.queues.get_mut(&id).unwrap()
    }

    pub fn queues_of(&self, job: JobId) -> impl Iterator<Item = &QueueState> {
        self.queues.values().filter(move |state| state.queue.job == job)
    }

    pub fn queue_ids(&self, job: JobId) -> Vec<QueueId> {
        self.queues_of(job).map(|state| state.queue.id).collect()
    }

    pub fn mode_of(&self, state: &QueueState) -> Mode {
        state.mode.unwrap_or(self.job(state.queue.job).mode)
    }

    pub fn holder_of(&self, launch: LaunchId) -> Option<QueueId> {
        let holds = |state: &&QueueState| state.held.iter().any(|asked| asked.spec.launch.id == launch);
        self.queues.values().find(holds).map(|state| state.queue.id)
    }

    /// Whether it has work that may use the GPU.
    pub fn runs(&self, state: &QueueState) -> bool {
        match self.mode_of(state) {
            Mode::Closed => false,
            Mode::Ask if state.running.is_empty() && !state.held.is_empty() => false,
            _ => state.busy,
        }
    }

    pub fn first_timer(&self) -> Option<(Nanos, u32)> {
        self.timers.iter().map(|(&token, &due)| (due, token)).min()
    }

    /// Moves the clock, and keeps each job's wait in step.
    pub fn pass_to(&mut self, time: Nanos) {
        let elapsed = time - std::mem::replace(&mut self.now, time);
        let mut waiting = BTreeMap::new();
        for state in self.queues.values().filter(|state| state.busy) {
            *waiting.entry(state.queue.job).or_insert(true) &= !self.runs(state);
        }
        for (id, job) in &mut self.jobs {
            job.wait = if waiting.get(id) == Some(&true) { job.wait + elapsed } else { 0 };
            job.longest_wait = job.longest_wait.max(job.wait);
        }
    }
}
