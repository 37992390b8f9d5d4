//! Ranks queues by their job's priority and then their CUDA stream priority.

use std::collections::BTreeSet;
use std::mem::take;

use cugate_sdk::*;
use policy_common::{Map, Rank, Ranks};

#[derive(Default)]
struct Owner {
    priority: i32,
    /// CUDA priority and id, so the most urgent is first.
    queues: BTreeSet<(i32, QueueId)>,
    /// The queue that its open request is taken to be on.
    requesting: Option<QueueId>,
}

struct Stream {
    cuda_priority: i32,
    busy: bool,
    /// The lower queues that its present or next work waits for.
    waits_for: Vec<QueueId>,
    /// How many busy higher queues wait for it.
    awaited: i32,
}

#[derive(Default)]
pub struct Streams {
    owners: Map<JobId, Owner>,
    streams: Map<QueueId, Stream>,
}

fn rank(priority: i32, cuda_priority: i32) -> Rank {
    (Rank::from(priority) << 32).saturating_sub(cuda_priority.into())
}

impl Streams {
    pub fn put_job(&mut self, job: &Job, ranks: &mut Ranks) {
        let owner = self.owners.entry(job.id).or_default();
        owner.priority = job.priority;
        for &(cuda_priority, queue) in &owner.queues {
            ranks.set_rank(queue, rank(job.priority, cuda_priority));
        }
    }

    pub fn remove_job(&mut self, job: JobId) {
        self.owners.remove(&job);
    }

    pub fn open(&mut self, queue: &Queue, ranks: &mut Ranks) {
        let (owner, cuda_priority) = (self.owners.entry(queue.job).or_default(), queue.cuda_priority);
        owner.queues.insert((cuda_priority, queue.id));
        self.streams.insert(queue.id, Stream { cuda_priority, busy: false, waits_for: Vec::new(), awaited: 0 });
        ranks.put(queue.id, rank(owner.priority, cuda_priority), 1);
    }

    pub fn close(&mut self, job: JobId, queue: QueueId, ranks: &mut Ranks) {
        if let (Some(owner), Some(stream)) = (self.owners.get_mut(&job), self.streams.remove(&queue)) {
            owner.queues.remove(&(stream.cuda_priority, queue));
        }
        ranks.remove(queue);
    }

    pub fn set_busy(&mut self, queue: QueueId, busy: bool, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue).filter(|stream| stream.busy != busy) else { return };
        stream.busy = busy;
        let (others, step) = if busy { (stream.waits_for.clone(), 1) } else { (take(&mut stream.waits_for), -1) };
        for other in others {
            self.count_waiter(other, step, ranks);
        }
        ranks.set_busy(queue, busy);
    }

    /// A lower queue is not kept back while a busy higher one needs it.
    pub fn waits(&mut self, queue: QueueId, other: QueueId, ranks: &mut Ranks) {
        let Some(stream) = self.streams.get_mut(&queue) else { return };
        if ranks.rank(other) < ranks.rank(queue) && !stream.waits_for.contains(&other) {
            stream.waits_for.push(other);
            if stream.busy {
                self.count_waiter(other, 1, ranks);
            }
        }
    }

    /// A hint names no queue, so a request is taken to be on the job's most urgent one.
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
            ranks.spare(queue, stream.awaited > 0);
        }
    }
}
