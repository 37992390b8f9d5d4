//! The inputs that still hold, which tell a fresh instance the live state.
//!
//! They are gathered from the hooks and not asked of the scheduler, so a briefing can be had between any two of those.

use std::collections::BTreeMap;

use cugate_core::*;

use crate::input::{Answer, Input, Outcome};

/// In the order in which a job's are told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Job,
    Client(ClientId),
    Queue(QueueId),
    Gpus,
    Memory,
    Residency,
    Move,
    Room,
    Request(RequestId),
    QueueBusy(QueueId),
    JobBusy,
    Pending(QueueId),
    Running(QueueId, LaunchId),
}

#[derive(Default)]
pub struct Briefing {
    card: Option<Input>,
    jobs: BTreeMap<JobId, (BTreeMap<Topic, Input>, Hints)>,
    held: BTreeMap<LaunchId, Launch>,
}

impl Briefing {
    pub fn inputs(&self) -> Vec<Input> {
        let mut inputs = Vec::from_iter(self.card.clone());
        for (&job, (topics, hints)) in &self.jobs {
            inputs.extend(topics.range(..=Topic::Room).map(|(_, input)| input.clone()));
            inputs.extend(hints.iter().map(|(key, value)| Input::Hint { job, key: key.clone(), value: value.clone() }));
            inputs.extend(topics.range(Topic::Request(0)..).map(|(_, input)| input.clone()));
        }
        inputs.extend(self.held.values().map(|launch| Input::Launch { launch: launch.clone() }));
        inputs
    }

    #[inline]
    pub fn follow(&mut self, input: Input, Answer { outcome, actions, .. }: &Answer) {
        match input {
            Input::JobJoined { job } | Input::JobChanged { job } => {
                self.jobs.entry(job.id).or_default().0.insert(Topic::Job, Input::JobJoined { job });
            }
            Input::JobLeft { job } => _ = self.jobs.remove(&job),
            Input::ClientJoined { ref client } => self.set(client.job, Topic::Client(client.id), input),
            Input::ClientLeft { job, client } => self.clear(job, Topic::Client(client)),
            Input::QueueOpened { queue } => self.set(queue.job, Topic::Queue(queue.id), input),
            Input::QueueClosed { job, queue } => {
                self.clear(job, Topic::Queue(queue));
                self.clear(job, Topic::Pending(queue));
                self.finish(job, queue, LaunchId::MAX);
                self.held.retain(|_, launch| launch.queue != queue);
            }
            Input::JobBusy { job } => self.set(job, Topic::JobBusy, input),
            Input::JobIdle { job } => self.clear(job, Topic::JobBusy),
            Input::QueueBusy { job, queue } => self.set(job, Topic::QueueBusy(queue), input),
            Input::QueueIdle { job, queue } => {
                self.clear(job, Topic::QueueBusy(queue));
                self.finish(job, queue, LaunchId::MAX);
            }
            Input::Launch { launch } if *outcome == Outcome::Returned(false) => _ = self.held.insert(launch.id, launch),
            Input::Launch { launch } | Input::LaunchStarted { launch } => self.run(launch),
            Input::Completed { work } => self.finish(work.job, work.queue, work.through),
            Input::Hint { job, key, value } => {
                if let Some((_, hints)) = self.jobs.get_mut(&job) {
                    hints.keep(key, value);
                }
            }
            Input::MemoryChanged { job, .. } => self.set(job, Topic::Memory, input),
            Input::CardChanged { .. } => self.card = Some(input),
            Input::ResidencyChanged { job, .. } => self.set(job, Topic::Residency, input),
            Input::RoomWanted { job, bytes: 0 } => self.clear(job, Topic::Room),
            Input::RoomWanted { job, .. } => self.set(job, Topic::Room, input),
            Input::MoveBegan { job, .. } => self.set(job, Topic::Move, input),
            Input::MoveEnded { job, .. } => self.clear(job, Topic::Move),
            Input::RequestBegan { ref request } => self.set(request.job, Topic::Request(request.id), input),
            Input::RequestEnded { job, request } => self.clear(job, Topic::Request(request)),
            Input::PendingChanged { job, queue, pending: Pending { launches: 0, time: 0 } } => {
                self.clear(job, Topic::Pending(queue));
            }
            Input::PendingChanged { job, queue, .. } => self.set(job, Topic::Pending(queue), input),
            Input::GpusChanged { job, .. } => self.set(job, Topic::Gpus, input),
            Input::Configure
            | Input::Save
            | Input::Restore { .. }
            | Input::QueueWaits { .. }
            | Input::Synchronized { .. }
            | Input::Timer { .. }
            | Input::AllowAllocation { .. } => {}
        }
        for action in actions {
            if let Action::Release(id) = action
                && let Some(launch) = self.held.remove(id)
            {
                self.run(launch);
            }
        }
    }

    fn set(&mut self, job: JobId, topic: Topic, input: Input) {
        if let Some((topics, _)) = self.jobs.get_mut(&job) {
            topics.insert(topic, input);
        }
    }

    fn clear(&mut self, job: JobId, topic: Topic) {
        if let Some((topics, _)) = self.jobs.get_mut(&job) {
            topics.remove(&topic);
        }
    }

    fn run(&mut self, launch: Launch) {
        self.held.remove(&launch.id);
        self.set(launch.job, Topic::Running(launch.queue, launch.id), Input::LaunchStarted { launch });
    }

    fn finish(&mut self, job: JobId, queue: QueueId, through: LaunchId) {
        if let Some((topics, _)) = self.jobs.get_mut(&job) {
            topics.extract_if(Topic::Running(queue, 0)..=Topic::Running(queue, through), |_, _| true).for_each(drop);
        }
    }
}
