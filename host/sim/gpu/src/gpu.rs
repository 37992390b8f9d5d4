//! The device: time slices between contexts, and dispatch within one.

use std::collections::VecDeque;

use crate::{ContextId, Finished, Nanos, Occupancy, Op, Position, Spec, StreamId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Head {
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

#[derive(Debug)]
struct Stream {
    /// The context that it runs in, and the one whose gate it obeys. They differ under MPS.
    context: ContextId,
    owner: ContextId,
    priority: i32,
    ops: VecDeque<(Op, u64)>,
    head: Head,
    /// When its first operation became first, for arrival order among equal priorities.
    turn: u64,
    done: u64,
    /// Contexts that wait for this stream to move.
    watchers: Vec<ContextId>,
}

#[derive(Debug, Default)]
struct Context {
    /// Its streams that have operations.
    busy: Vec<StreamId>,
    /// Runs only while the context has the GPU.
    clock: Nanos,
    occupied: u32,
    gate_closed: bool,
    /// The context in which its streams run, if that is another.
    server: Option<ContextId>,
    /// It has the GPU or is in line for it.
    scheduled: bool,
}

/// Calls that change it act at [`Gpu::now`], so [`Gpu::step`] up to their time first.
#[derive(Debug)]
pub struct Gpu {
    spec: Spec,
    now: Nanos,
    contexts: Vec<Context>,
    streams: Vec<Stream>,
    free_contexts: Vec<ContextId>,
    free_streams: Vec<StreamId>,
    line: VecDeque<ContextId>,
    current: Option<ContextId>,
    last: Option<ContextId>,
    /// The current context runs from here; before it the switch is under way.
    slice_start: Nanos,
    slice_end: Nanos,
    idle_since: Nanos,
    turns: u64,
    /// Nothing has changed since `step` last found nothing to do.
    settled: bool,
}

impl Gpu {
    pub fn new(spec: Spec) -> Self {
        Self {
            spec,
            now: 0,
            contexts: Vec::new(),
            streams: Vec::new(),
            free_contexts: Vec::new(),
            free_streams: Vec::new(),
            line: VecDeque::new(),
            current: None,
            last: None,
            slice_start: 0,
            slice_end: 0,
            idle_since: 0,
            turns: 0,
            settled: true,
        }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    /// Its gate starts open.
    pub fn add_context(&mut self) -> ContextId {
        self.free_contexts.pop().unwrap_or_else(|| {
            self.contexts.push(Context::default());
            ContextId(self.contexts.len() - 1)
        })
    }

    /// A client of MPS. Its streams run in the server's context, which is charged their time, behind a gate of its own.
    pub fn add_client_of(&mut self, server: ContextId) -> ContextId {
        let client = self.add_context();
        self.contexts[client.0].server = Some(server);
        client
    }

    /// Remove its streams first.
    pub fn remove_context(&mut self, context: ContextId) {
        self.line.retain(|&other| other != context);
        if self.current == Some(context) {
            self.yield_gpu(context);
        }
        self.contexts[context.0] = Context::default();
        self.free_contexts.push(context);
    }

    /// As in CUDA, a lower priority goes first.
    pub fn add_stream(&mut self, owner: ContextId, priority: i32) -> StreamId {
        let context = self.contexts[owner.0].server.unwrap_or(owner);
        if let Some(id) = self.free_streams.pop() {
            let stream = &mut self.streams[id.0];
            (stream.context, stream.owner, stream.priority) = (context, owner, priority);
            return id;
        }
        let (ops, watchers) = Default::default();
        self.streams.push(Stream { context, owner, priority, ops, head: Head::Waiting, turn: 0, done: 0, watchers });
        StreamId(self.streams.len() - 1)
    }

    /// Drops the stream's operations unreported. They count as reached.
    pub fn clear(&mut self, stream: StreamId) {
        while self.pending(stream) > 0 {
            self.retire(stream);
        }
    }

    /// Clears it first.
    pub fn remove_stream(&mut self, stream: StreamId) {
        self.clear(stream);
        self.free_streams.push(stream);
    }

    /// Returns the position just after the operation. `tag` comes back in [`Finished`].
    pub fn submit(&mut self, id: StreamId, op: Op, tag: u64) -> Position {
        let stream = &mut self.streams[id.0];
        stream.ops.push_back((op, tag));
        if stream.ops.len() == 1 {
            self.turns += 1;
            stream.turn = self.turns;
            let context = stream.context;
            self.contexts[context.0].busy.push(id);
            self.wake(context);
        }
        self.tail(id)
    }

    pub fn set_gate(&mut self, context: ContextId, open: bool) {
        self.contexts[context.0].gate_closed = !open;
        self.wake(self.contexts[context.0].server.unwrap_or(context));
    }

    /// Completes the [`Op::Pause`] at which the stream has halted.
    pub fn resume(&mut self, stream: StreamId) {
        if self.streams[stream.0].head == Head::Paused {
            self.retire(stream);
            self.wake(self.streams[stream.0].context);
        }
    }

    /// Has that pause reported again when its context next has the GPU.
    pub fn retry(&mut self, stream: StreamId) {
        if self.streams[stream.0].head == Head::Paused {
            self.streams[stream.0].head = Head::Waiting;
            self.wake(self.streams[stream.0].context);
        }
    }

    /// The position after everything submitted so far.
    pub fn tail(&self, stream: StreamId) -> Position {
        Position { stream, count: self.streams[stream.0].done + self.pending(stream) as u64 }
    }

    pub fn reached(&self, position: Position) -> bool {
        self.streams[position.stream.0].done >= position.count
    }

    /// How many operations are unfinished.
    pub fn pending(&self, stream: StreamId) -> usize {
        self.streams[stream.0].ops.len()
    }

    /// For how long the context has had something running.
    pub fn gpu_time(&self, context: ContextId) -> Nanos {
        self.contexts[context.0].clock
    }

    /// When the last context yielded, or `None` while one has or wants the GPU.
    pub fn idle_since(&self) -> Option<Nanos> {
        (self.current.is_none() && self.line.is_empty()).then_some(self.idle_since)
    }

    /// Nothing finishes before this time, though nothing need finish at it. `None` when idle.
    pub fn next_event(&self) -> Option<Nanos> {
        match self.current {
            Some(_) if self.now < self.slice_start => Some(self.slice_start),
            Some(context) if self.settled => self.first_end(context).map(|(end, _)| end.min(self.preemption())),
            _ => self.idle_since().is_none().then_some(self.now),
        }
    }

    /// Lets time pass with nothing done, as when something outside the model has the GPU.
    pub fn suspend(&mut self, until: Nanos) {
        let gap = until.saturating_sub(self.now);
        self.now += gap;
        self.slice_start += gap;
        self.slice_end += gap;
    }

    /// Runs until an operation finishes and returns it, with `now` at its end. If none does by
    /// `until`, returns `None` with `now` at `until`. Time never goes back.
    pub fn step(&mut self, until: Nanos) -> Option<Finished> {
        let until = until.max(self.now);
        while let Some(context) = self.current.or_else(|| self.begin_slice()) {
            if until < self.slice_start {
                break;
            }
            self.now = self.now.max(self.slice_start);
            if let Some(finished) = self.dispatch(context) {
                return Some(finished);
            }
            let Some((end, stream)) = self.first_end(context) else {
                self.yield_gpu(context);
                continue;
            };
            let preemption = self.preemption();
            let stop = end.min(preemption).min(until);
            self.contexts[context.0].clock += stop - self.now;
            self.now = stop;
            if stop == end {
                return Some(self.finish(stream));
            }
            if stop < preemption {
                break;
            }
            self.line.push_back(context);
            self.current = None;
        }
        self.now = until;
        self.settled = true;
        None
    }

    fn begin_slice(&mut self) -> Option<ContextId> {
        while let Some(context) = self.line.pop_front() {
            if !self.runnable(context) {
                self.yield_gpu(context);
                continue;
            }
            let switches = self.last.replace(context).is_some_and(|last| last != context);
            self.slice_start = self.now + if switches { self.spec.switch } else { 0 };
            self.slice_end = self.slice_start + self.spec.slice;
            self.current = Some(context);
            break;
        }
        self.current
    }

    fn yield_gpu(&mut self, context: ContextId) {
        self.contexts[context.0].scheduled = false;
        self.current = None;
        self.idle_since = self.now;
    }

    fn preemption(&self) -> Nanos {
        if self.line.is_empty() { Nanos::MAX } else { self.slice_end }
    }

    /// Puts a context in line if it has something to do.
    fn wake(&mut self, context: ContextId) {
        self.settled = false;
        if self.contexts[context.0].scheduled || !self.runnable(context) {
            return;
        }
        // A context that was alone has been starting slice after slice.
        self.slice_end += self.now.saturating_sub(self.slice_end).next_multiple_of(self.spec.slice);
        self.contexts[context.0].scheduled = true;
        self.line.push_back(context);
    }

    fn runnable(&mut self, context: ContextId) -> bool {
        (0..self.contexts[context.0].busy.len()).any(|i| !self.blocked(self.contexts[context.0].busy[i]))
    }

    /// A stream that waits for another has its context woken when that one moves.
    fn blocked(&mut self, id: StreamId) -> bool {
        let stream = &self.streams[id.0];
        let context = stream.context;
        match stream.ops[0].0 {
            Op::Gate => self.contexts[stream.owner.0].gate_closed,
            Op::After(position) if !self.reached(position) => {
                let watchers = &mut self.streams[position.stream.0].watchers;
                if !watchers.contains(&context) {
                    watchers.push(context);
                }
                true
            }
            _ => stream.head == Head::Paused,
        }
    }

    /// Finishes one operation that takes no time, or else starts every kernel that may start. A
    /// kernel that does not fit keeps back those behind it, so that none starves.
    fn dispatch(&mut self, context: ContextId) -> Option<Finished> {
        loop {
            let mut first: Option<(_, StreamId, Nanos, u32)> = None;
            for i in 0..self.contexts[context.0].busy.len() {
                let id = self.contexts[context.0].busy[i];
                if self.streams[id.0].head != Head::Waiting || self.blocked(id) {
                    continue;
                }
                let stream = &self.streams[id.0];
                let Op::Run { duration, occupancy } = stream.ops[0].0 else { return Some(self.finish(id)) };
                let rank = (occupancy != Occupancy::NONE, stream.priority, stream.turn);
                if first.is_none_or(|(best, ..)| rank < best) {
                    first = Some((rank, id, duration, occupancy.min(Occupancy::FULL).0));
                }
            }
            let (_, id, duration, occupancy) = first?;
            let context = &mut self.contexts[context.0];
            if context.occupied + occupancy > Occupancy::FULL.0 {
                return None;
            }
            context.occupied += occupancy;
            let end = context.clock.saturating_add(duration);
            self.streams[id.0].head = Head::Running { start: self.now, end, occupancy };
        }
    }

    /// The running operation that ends first, and when it would if the context kept the GPU.
    fn first_end(&self, context: ContextId) -> Option<(Nanos, StreamId)> {
        let context = &self.contexts[context.0];
        let running = context.busy.iter().filter_map(|&id| match self.streams[id.0].head {
            Head::Running { end, .. } => Some((self.now.saturating_add(end - context.clock), id)),
            _ => None,
        });
        running.min()
    }

    fn finish(&mut self, id: StreamId) -> Finished {
        let stream = &mut self.streams[id.0];
        let (op, tag) = stream.ops[0];
        let start = if let Head::Running { start, .. } = stream.head { start } else { self.now };
        self.settled = false;
        if op == Op::Pause {
            stream.head = Head::Paused;
        } else {
            self.retire(id);
        }
        Finished { stream: id, op, tag, start, end: self.now }
    }

    fn retire(&mut self, id: StreamId) {
        let stream = &mut self.streams[id.0];
        let context = &mut self.contexts[stream.context.0];
        if let Head::Running { occupancy, .. } = std::mem::take(&mut stream.head) {
            context.occupied -= occupancy;
        }
        stream.ops.pop_front();
        stream.done += 1;
        self.turns += 1;
        stream.turn = self.turns;
        if stream.ops.is_empty() {
            context.busy.retain(|&other| other != id);
        }
        self.settled = false;
        for watcher in std::mem::take(&mut stream.watchers) {
            self.wake(watcher);
        }
    }
}
