//! Ranks the queues of jobs.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use super::{Alarms, Map, Rank, Ranks};
use crate::{Job, JobId, Nanos, Queue, QueueId, host};

#[derive(Default)]
struct Owner {
    priority: i32,
    /// CUDA priority and id, so the most urgent is first.
    queues: BTreeSet<(i32, QueueId)>,
    /// The queue that its open request is taken to be on.
    requesting: Option<QueueId>,
    /// Those of `queues` that have work.
    busy: BTreeSet<(i32, QueueId)>,
    /// How many of its queues are stuck.
    stuck: usize,
    /// Whether its alarm is set.
    watched: bool,
}

impl Owner {
    /// Its busy queues that outrank another busy one.
    fn outranking(&self) -> impl Iterator<Item = QueueId> {
        let lowest = self.busy.last().map(|&(cuda_priority, _)| cuda_priority);
        self.busy.iter().take_while(move |(cuda_priority, _)| Some(*cuda_priority) != lowest).map(|&(_, queue)| queue)
    }
}

#[derive(Default)]
struct Stream {
    job: JobId,
    cuda_priority: i32,
    busy: bool,
    /// The lower queues that its present or next work waits for.
    waits_for: Vec<QueueId>,
    /// How many busy higher queues wait for it.
    awaited: i32,
    /// When it last got work or finished some, by [`Ranks::open_clock`].
    moved: Nanos,
    stuck: bool,
}

/// Ranks queues by their job's priority and then their CUDA stream priority, in a [`Ranks`] of queues.
///
/// A higher queue may be waiting for a lower one in a way that no event shows. So a queue that may run, and finishes
/// nothing for `patience` while a lower one of its job has work, is *stuck* until it next does. No queue of a job with
/// a stuck queue is closed.
pub struct Streams {
    patience: Nanos,
    /// For each job that keeps a queue of its own back, when to look for stuck ones.
    alarms: Alarms,
    owners: Map<JobId, Owner>,
    streams: Map<QueueId, Stream>,
}

fn rank(priority: i32, cuda_priority: i32) -> Rank {
    (Rank::from(priority) << 32).saturating_sub(cuda_priority.into())
}

impl Streams {
    /// Keep `patience` to at most half of `max_hold`, so that a stuck queue is found before the watchdog acts.
    pub fn new(patience: Nanos) -> Self {
        Self { patience, alarms: Alarms::default(), owners: Map::default(), streams: Map::default() }
    }

    /// Call it in `job_joined` and `job_changed`.
    pub fn put_job(&mut self, job: &Job, ranks: &mut Ranks) {
        let owner = self.owners.entry(job.id).or_default();
        if replace(&mut owner.priority, job.priority) == job.priority {
            return;
        }
        for &(cuda_priority, queue) in &owner.queues {
            ranks.set_rank(queue, rank(job.priority, cuda_priority));
            self.streams.entry(queue).and_modify(|stream| stream.moved = ranks.open_clock(queue));
        }
    }

    /// Call it in `job_left`.
    pub fn remove_job(&mut self, job: JobId) {
        self.owners.remove(&job);
    }

    /// Call it in `queue_opened`.
    pub fn open(&mut self, queue: &Queue, ranks: &mut Ranks) {
        let (owner, cuda_priority) = (self.owners.entry(queue.job).or_default(), queue.cuda_priority);
        owner.queues.insert((cuda_priority, queue.id));
        self.streams.insert(queue.id, Stream { job: queue.job, cuda_priority, ..Stream::default() });
        ranks.put(queue.id, rank(owner.priority, cuda_priority), 1);
        self.spare(queue.id, ranks);
    }

    /// Call it in `queue_closed`.
    pub fn close(&mut self, job: JobId, queue: QueueId, ranks: &mut Ranks) {
        if let (Some(owner), Some(stream)) = (self.owners.get_mut(&job), self.streams.remove(&queue)) {
            owner.queues.remove(&(stream.cuda_priority, queue));
        }
        ranks.remove(queue);
    }

    /// Call it in `queue_busy` and `queue_idle`.
    pub fn set_busy(&mut self, queue: QueueId, busy: bool, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue).filter(|stream| stream.busy != busy) else { return };
        stream.busy = busy;
        if let Some(owner) = self.owners.get_mut(&stream.job) {
            match busy {
                true => owner.busy.insert((stream.cuda_priority, queue)),
                false => owner.busy.remove(&(stream.cuda_priority, queue)),
            };
        }
        let (others, step) = if busy { (stream.waits_for.clone(), 1) } else { (take(&mut stream.waits_for), -1) };
        for other in others {
            self.count_waiter(other, step, ranks);
        }
        ranks.set_busy(queue, busy);
        self.moved(queue, ranks);
    }

    /// The queue finished some work. Call it in `completed`, after [`Ranks::charge`].
    pub fn moved(&mut self, queue: QueueId, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue) else { return };
        stream.moved = ranks.open_clock(queue);
        let job = stream.job;
        self.set_stuck(queue, false, ranks);
        self.watch(job, self.patience);
    }

    /// Call it in the `timer` hook with every token, after [`Ranks::timer`].
    pub fn timer(&mut self, token: u32, ranks: &mut Ranks) {
        for job in self.alarms.take(token) {
            let Some(owner) = self.owners.get_mut(&job) else { continue };
            owner.watched = false;
            let (mut stuck, mut soonest) = (Vec::new(), self.patience);
            for queue in owner.outranking() {
                let quiet = ranks.open_clock(queue).saturating_sub(self.streams[&queue].moved);
                match self.patience.saturating_sub(quiet) {
                    0 => stuck.push(queue),
                    left => soonest = soonest.min(left),
                }
            }
            for queue in stuck {
                self.set_stuck(queue, true, ranks);
            }
            // A closed queue's clock stands still, so without a floor a short wait would repeat until it opens.
            self.watch(job, soonest.max(self.patience / 8));
        }
    }

    /// Call it in `queue_waits`. A lower queue is not kept back while a busy higher one needs it.
    pub fn waits(&mut self, queue: QueueId, other: QueueId, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue) else { return };
        if ranks.rank(other) < ranks.rank(queue) && !stream.waits_for.contains(&other) {
            stream.waits_for.push(other);
            if stream.busy {
                self.count_waiter(other, 1, ranks);
            }
        }
    }

    /// Call it in `hint`. A hint names no queue, so a request is taken to be on the job's most urgent one.
    pub fn hint(&mut self, job: JobId, key: &str, value: &str, ranks: &mut Ranks) {
        let Some(owner) = self.owners.get_mut(&job).filter(|_| key == "request") else { return };
        let queue = owner.requesting.take().or(owner.queues.first().map(|&(_, queue)| queue));
        owner.requesting = queue.filter(|_| value == "begin");
        if let Some(queue) = queue {
            ranks.hint(queue, key, value);
        }
    }

    fn count_waiter(&mut self, queue: QueueId, step: i32, ranks: &mut Ranks) {
        if let Some(stream) = self.streams.get_mut(&queue) {
            stream.awaited += step;
            self.spare(queue, ranks);
        }
    }

    fn spare(&self, queue: QueueId, ranks: &mut Ranks) {
        if let Some(stream) = self.streams.get(&queue) {
            ranks.spare(queue, stream.awaited > 0 || self.owners.get(&stream.job).is_some_and(|owner| owner.stuck > 0));
        }
    }

    fn set_stuck(&mut self, queue: QueueId, stuck: bool, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue).filter(|stream| stream.stuck != stuck) else { return };
        stream.stuck = stuck;
        let (job, Some(owner)) = (stream.job, self.owners.get_mut(&stream.job)) else { return };
        owner.stuck = if stuck { owner.stuck + 1 } else { owner.stuck - 1 };
        if owner.stuck == usize::from(stuck) {
            self.owners[&job].queues.iter().for_each(|&(_, queue)| self.spare(queue, ranks));
        }
    }

    /// Keeps a job's alarm set exactly while it keeps a queue of its own back. One that is set is not moved.
    fn watch(&mut self, job: JobId, delay: Nanos) {
        let Some(owner) = self.owners.get_mut(&job) else { return };
        let keeps_back = owner.stuck == 0 && owner.outranking().next().is_some();
        if replace(&mut owner.watched, keeps_back) != keeps_back {
            self.alarms.set(job, keeps_back.then(|| host::now().saturating_add(delay)));
        }
    }
}
