//! Dispatch within a context. Each stream is filed by the state of its first operation, so that no step looks at all.

use std::collections::{BTreeSet, VecDeque};

use crate::{ContextId, Finished, Gpu, Nanos, Occupancy, Op, StreamId};

/// The state of a stream's first operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Head {
    /// There is none, or it has not begun.
    #[default]
    Waiting,
    /// `end` is on the context's clock.
    Running {
        start: Nanos,
        end: Nanos,
        occupancy: u32,
    },
    Paused,
}

/// Copies go first, and then kernels by priority and turn.
type Rank = (bool, i32, u64);

#[derive(Debug)]
pub struct Stream {
    /// The context that it runs in, and the one whose gate it obeys. They differ under MPS.
    pub context: ContextId,
    pub owner: ContextId,
    pub priority: i32,
    pub ops: VecDeque<(Op, u64)>,
    pub head: Head,
    /// When its first operation became first, for arrival order among equal priorities.
    pub turn: u64,
    /// The turn at which it last ceased to be empty.
    pub since: u64,
    pub done: u64,
    /// Streams that wait for this one to have done so many.
    watchers: BTreeSet<(u64, StreamId)>,
}

impl Stream {
    pub fn new(context: ContextId, owner: ContextId, priority: i32) -> Self {
        let (ops, head, turn, since, done, watchers) = Default::default();
        Self { context, owner, priority, ops, head, turn, since, done, watchers }
    }

    fn rank(&self, occupancy: Occupancy) -> Rank {
        (occupancy != Occupancy::NONE, self.priority, self.turn)
    }
}

#[derive(Debug, Default)]
pub struct Context {
    /// Its streams whose first operation takes no time and is not blocked, by their `since`.
    instant: BTreeSet<(u64, StreamId)>,
    /// Those with a kernel that has yet to start.
    ready: BTreeSet<(Rank, StreamId)>,
    /// Those with one that has, by its end.
    running: BTreeSet<(Nanos, StreamId)>,
    /// The streams that have come to its gate, open or not.
    at_gate: BTreeSet<StreamId>,
    /// Runs only while the context has the GPU.
    pub clock: Nanos,
    occupied: u32,
    pub gate_closed: bool,
    /// The context in which its streams run, if that is another.
    pub server: Option<ContextId>,
    /// It has the GPU or is in line for it.
    pub scheduled: bool,
}

impl Context {
    pub fn is_runnable(&self) -> bool {
        !(self.instant.is_empty() && self.ready.is_empty() && self.running.is_empty())
    }
}

impl Gpu {
    /// Files the stream's first operation as waiting, if there is one.
    pub(crate) fn file(&mut self, id: StreamId) {
        self.streams[id.0].head = Head::Waiting;
        let stream = &self.streams[id.0];
        let (context, since) = (stream.context.0, stream.since);
        let is_instant = match stream.ops.front() {
            None => false,
            Some(&(Op::Run { occupancy, .. }, _)) => {
                self.contexts[context].ready.insert((stream.rank(occupancy), id));
                false
            }
            Some((Op::Gate, _)) => {
                let owner = &mut self.contexts[stream.owner.0];
                owner.at_gate.insert(id);
                !owner.gate_closed
            }
            Some(&(Op::After(position), _)) if !self.reached(position) => {
                self.streams[position.stream.0].watchers.insert((position.count, id));
                false
            }
            Some(_) => true,
        };
        if is_instant {
            self.contexts[context].instant.insert((since, id));
        }
    }

    /// Takes the stream from wherever it is filed. It must have an operation.
    fn unfile(&mut self, id: StreamId) {
        let stream = &self.streams[id.0];
        let context = &mut self.contexts[stream.context.0];
        context.instant.remove(&(stream.since, id));
        match (stream.head, stream.ops[0].0) {
            (Head::Running { end, occupancy, .. }, _) => {
                context.running.remove(&(end, id));
                context.occupied -= occupancy;
            }
            (_, Op::Run { occupancy, .. }) => drop(context.ready.remove(&(stream.rank(occupancy), id))),
            (_, Op::Gate) => drop(self.contexts[stream.owner.0].at_gate.remove(&id)),
            (_, Op::After(position)) => drop(self.streams[position.stream.0].watchers.remove(&(position.count, id))),
            (_, Op::Mark | Op::Pause) => {}
        }
    }

    /// The owner's gate has opened or closed.
    pub(crate) fn refile_gated(&mut self, owner: ContextId) {
        for id in self.contexts[owner.0].at_gate.clone() {
            self.unfile(id);
            self.file(id);
        }
    }

    /// Finishes one operation that takes no time, or else starts every kernel that may start. A
    /// kernel that does not fit keeps back those behind it, so that none starves.
    pub(crate) fn dispatch(&mut self, context: ContextId) -> Option<Finished> {
        let context = &mut self.contexts[context.0];
        if let Some(&(_, id)) = context.instant.first() {
            return Some(self.finish(id));
        }
        while let Some(&(_, id)) = context.ready.first() {
            let stream = &mut self.streams[id.0];
            let Op::Run { duration, occupancy } = stream.ops[0].0 else { unreachable!("only kernels are ready") };
            let occupancy = occupancy.min(Occupancy::FULL).0;
            if context.occupied + occupancy > Occupancy::FULL.0 {
                break;
            }
            let end = context.clock.saturating_add(duration);
            context.occupied += occupancy;
            context.ready.pop_first();
            context.running.insert((end, id));
            stream.head = Head::Running { start: self.now, end, occupancy };
        }
        None
    }

    /// The running operation that ends first, and when it would if the context kept the GPU.
    pub(crate) fn first_end(&self, context: ContextId) -> Option<(Nanos, StreamId)> {
        let context = &self.contexts[context.0];
        context.running.first().map(|&(end, id)| (self.now.saturating_add(end - context.clock), id))
    }

    pub(crate) fn finish(&mut self, id: StreamId) -> Finished {
        let stream = &self.streams[id.0];
        let (op, tag) = stream.ops[0];
        let start = if let Head::Running { start, .. } = stream.head { start } else { self.now };
        self.settled = false;
        if op == Op::Pause {
            self.unfile(id);
            self.streams[id.0].head = Head::Paused;
        } else {
            self.retire(id);
        }
        Finished { stream: id, op, tag, start, end: self.now }
    }

    pub(crate) fn retire(&mut self, id: StreamId) {
        self.unfile(id);
        let stream = &mut self.streams[id.0];
        stream.ops.pop_front();
        stream.done += 1;
        self.turns += 1;
        stream.turn = self.turns;
        self.settled = false;
        let done = stream.done;
        self.file(id);
        while let Some(&(_, watcher)) = self.streams[id.0].watchers.first().filter(|(count, _)| *count <= done) {
            self.streams[id.0].watchers.pop_first();
            self.file(watcher);
            self.wake(self.streams[watcher.0].context);
        }
    }
}
