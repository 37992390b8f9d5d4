//! The device: time slices between contexts.

use std::collections::VecDeque;

use crate::streams::{Context, Head, Stream};
use crate::{ContextId, Finished, Nanos, Op, Position, Spec, StreamId};

/// Calls that change it act at [`Gpu::now`], so [`Gpu::step`] up to their time first.
#[derive(Debug)]
pub struct Gpu {
    spec: Spec,
    pub(crate) now: Nanos,
    pub(crate) contexts: Vec<Context>,
    pub(crate) streams: Vec<Stream>,
    free_contexts: Vec<ContextId>,
    free_streams: Vec<StreamId>,
    line: VecDeque<ContextId>,
    current: Option<ContextId>,
    last: Option<ContextId>,
    /// The current context runs from here; before it the switch is under way.
    slice_start: Nanos,
    slice_end: Nanos,
    idle_since: Nanos,
    pub(crate) turns: u64,
    /// Nothing has changed since `step` last found nothing to do.
    pub(crate) settled: bool,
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
        self.streams.push(Stream::new(context, owner, priority));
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
            (stream.turn, stream.since) = (self.turns, self.turns);
            let context = stream.context;
            self.file(id);
            self.wake(context);
        }
        self.tail(id)
    }

    pub fn set_gate(&mut self, context: ContextId, open: bool) {
        if std::mem::replace(&mut self.contexts[context.0].gate_closed, !open) == open {
            self.refile_gated(context);
        }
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
            self.file(stream);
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
    pub(crate) fn wake(&mut self, context: ContextId) {
        self.settled = false;
        if self.contexts[context.0].scheduled || !self.runnable(context) {
            return;
        }
        // A context that was alone has been starting slice after slice.
        self.slice_end += self.now.saturating_sub(self.slice_end).next_multiple_of(self.spec.slice);
        self.contexts[context.0].scheduled = true;
        self.line.push_back(context);
    }

    fn runnable(&self, context: ContextId) -> bool {
        self.contexts[context.0].is_runnable()
    }
}
