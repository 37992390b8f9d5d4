//! One stream: its work in flight, and what its scheduler has been told.

mod admission;
mod completion;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cugate_core::{Nanos, Ticket};
use cugate_cuda::Handle;
use cugate_ipc::message::Report;
use cugate_trace::Record;

pub use admission::Wait;

use crate::context::{Context, Event};
use crate::guard::lock;
use crate::kernel::Kernel;
use crate::link::{Generation, Link};
use crate::local;

/// Counts a queue's launches. Position `n` is reached when the first `n` have finished.
pub type Position = u64;

/// A launch that has not been seen to finish.
pub struct Pending {
    /// Absent if the driver refused the launch.
    pub kernel: Option<Arc<Kernel>>,
    pub estimate: Nanos,
    /// Zero unless the scheduler was asked.
    pub ticket: Ticket,
    /// Zero unless it is traced.
    pub issued: Nanos,
    pub bytes: u64,
    /// The part of the interval between the events in which the work had not reached the GPU.
    pub lead_in: Nanos,
    pub start: Option<Event>,
    pub end: Option<Event>,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Pending>,
    /// The events among them, with the position that each shows to be reached.
    markers: VecDeque<(Position, Event)>,
    finished: Position,
    /// The sum of the pending estimates.
    in_flight: Nanos,
    /// Threads in the middle of launching, or of accounting for finished work.
    callers: u32,
    busy: bool,
    /// Whether the monitor has it on its list.
    watched: bool,
    closed: bool,
    /// The connection that knows of this queue.
    announced: Generation,
    /// Whether the application itself waited for the end of the last burst.
    waits_itself: bool,
    last_asked: Position,
    /// The end of the queue at the monitor's last look, and at the last synchronization.
    looked: Position,
    synchronized: Position,
    since_gate: Nanos,
    since_marker: Nanos,
    /// When work was last seen to begin or finish, and when the oldest was last seen unfinished.
    progressed_at: Nanos,
    unfinished_at: Nanos,
}

impl State {
    fn end(&self) -> Position {
        self.finished + self.pending.len() as Position
    }
}

pub struct Queue {
    pub number: u32,
    pub stream: Handle,
    pub context: Arc<Context>,
    thread: u32,
    cuda_priority: i32,
    /// The stream is gone. The queue closes when its work has finished.
    retired: AtomicBool,
    /// It is busy and no event is due, so that a launch in open mode has nothing to do beforehand.
    flowing: AtomicBool,
    /// Held while the stream is queried, so that it is not destroyed meanwhile.
    querying: Mutex<()>,
    state: Mutex<State>,
    /// Where the trace has got to on this queue's track.
    traced_until: Mutex<Nanos>,
}

impl Queue {
    /// Gives nothing if the link has all the queues that it can hold.
    pub fn open(context: Arc<Context>, stream: Handle, cuda_priority: i32) -> Option<Arc<Self>> {
        let link = context.link;
        let queue = link.add_queue(|number| Self {
            number,
            stream,
            context,
            thread: local::thread(),
            cuda_priority,
            retired: AtomicBool::new(false),
            flowing: AtomicBool::new(false),
            querying: Mutex::new(()),
            state: Mutex::default(),
            traced_until: Mutex::new(0),
        })?;
        link.trace_locally(queue.introduction());
        link.session.profile.iter().for_each(|profile| profile.follow(&queue));
        queue.announce();
        Some(queue)
    }

    fn link(&self) -> &'static Link {
        self.context.link
    }

    fn introduction(&self) -> Record {
        Record::Queue { client: self.link().trace_id, queue: self.number, cuda_priority: self.cuda_priority }
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// The position after everything launched so far, unless all of it is known to have finished.
    pub fn outstanding(&self) -> Option<Position> {
        let state = lock(&self.state);
        (!state.pending.is_empty()).then(|| state.end())
    }

    pub fn has_reached(&self, position: Position) -> bool {
        lock(&self.state).finished >= position
    }

    pub fn end(&self) -> Position {
        lock(&self.state).end()
    }

    /// Makes sure that the present scheduler knows of this queue.
    pub fn announce(&self) {
        self.report(&mut lock(&self.state), []);
    }

    pub fn report_wait(&self, other: &Self) {
        self.report(&mut lock(&self.state), [Report::Waits { queue: self.number, other: other.number }]);
    }

    /// Reports go out under the state's lock, so that they arrive in the order of the changes.
    fn report(&self, state: &mut State, reports: impl IntoIterator<Item = Report>) -> Generation {
        let (link, queue) = (self.link(), self.number);
        let generation = if state.closed { 0 } else { link.generation() };
        if generation != 0 && std::mem::replace(&mut state.announced, generation) != generation {
            let opened = Report::QueueOpened { queue, thread: self.thread, cuda_priority: self.cuda_priority };
            let traced = link.for_arbiter_trace(|| self.introduction());
            link.send(generation, [opened].into_iter().chain(traced).chain(state.busy.then_some(Report::Busy(queue))));
        }
        link.send(generation, reports);
        generation
    }

    /// The stream is about to be destroyed. `last` follows all of its work.
    pub fn retire(&self, last: Option<Event>) {
        self.retired.store(true, Relaxed);
        drop(lock(&self.querying));
        let mut state = lock(&self.state);
        let end = state.end();
        match (last, state.pending.back_mut()) {
            (Some(event), Some(Pending { end: slot @ None, start: None, .. })) => {
                *slot = Some(event);
                state.markers.push_back((end, event));
            }
            _ => self.context.recycle(last),
        }
        if !state.busy {
            self.close(&mut state);
        }
    }

    /// The context is about to be destroyed, and our events with it.
    pub fn discard(&self) {
        self.retired.store(true, Relaxed);
        let mut state = lock(&self.state);
        state.finished = state.end();
        state.pending.clear();
        state.markers.clear();
        if std::mem::take(&mut state.busy) {
            self.link().queue_became_idle();
        }
        self.close(&mut state);
    }

    fn close(&self, state: &mut State) {
        if !state.closed {
            self.report(state, [Report::QueueClosed(self.number)]);
            state.closed = true;
            self.link().remove_queue(self.number);
        }
    }
}
