//! One stream, with its pacer.
//!
//! No CUDA call is made while the state is locked: the driver can block for as long as the GPU is busy, and the
//! thread that would unblock it may need that lock. Reports go out under it, so that they arrive in order.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use cugate_core::pacer::{Committed, Launched, Orders, Pacer, Plan, Position, Sample};
use cugate_core::{Mode, Nanos, Shape, Ticket};
use cugate_cuda::Handle;
use cugate_ipc::message::Report;
use cugate_ipc::now;

use super::estimator::Estimator;
use super::timeline::{Timeline, Traced};
use crate::device::capture;
use crate::device::context::{Context, CudaEvent};
use crate::graphs::twin::Stops;
use crate::link::client::Link;
use crate::process::guard::lock;
use crate::process::threads;

/// What is kept of a launch that is timed, traced, or of unknown length.
pub struct Detail {
    pub estimator: Arc<Estimator>,
    pub interval: Option<Interval>,
    pub traced: Option<Traced>,
    /// For a graph with gates inside.
    pub stops: Option<Stops>,
}

/// The timed events around a launch.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: CudaEvent,
    pub end: CudaEvent,
    /// The part of it in which the work had not reached the GPU.
    pub lead_in: Nanos,
    /// That, and the time from the call's return to the second event. Zero unless the GPU stood idle at the first.
    pub host_time: Nanos,
}

pub struct State {
    pub pacer: Pacer<Box<Detail>, CudaEvent>,
    /// The scheduler has been told that it is gone, and its number may be another's.
    pub closed: bool,
}

pub struct Queue {
    pub number: u32,
    pub stream: Handle,
    pub context: Arc<Context>,
    pub link: &'static Link,
    /// The stream is gone. The queue closes when its work has finished.
    retired: AtomicBool,
    /// Whether the pacer was busy a moment ago, which can be read without the lock.
    pub(super) was_busy: AtomicBool,
    state: Mutex<State>,
    /// Held while the stream is queried, so that it is not destroyed meanwhile.
    pub(super) querying: Mutex<()>,
    pub(super) timeline: Mutex<Timeline>,
}

impl Queue {
    /// Gives nothing if the link has all the queues that it can hold.
    pub fn open(link: &'static Link, context: Arc<Context>, stream: Handle, cuda_priority: i32) -> Option<Arc<Self>> {
        let pacer =
            Pacer::new(link.line.process.settings.gate_spacing, link.line.gpu.under_mps, context.can_query(stream));
        let (number, state) = (link.open_queue(cuda_priority)?, Mutex::new(State { pacer, closed: false }));
        let (retired, was_busy, querying, timeline) = Default::default();
        Some(Arc::new(Self { number, stream, context, link, retired, was_busy, state, querying, timeline }))
    }

    #[inline]
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    #[inline(always)]
    pub(super) fn orders(&self) -> Orders {
        let (mode, stopped) = self.link.line.mode(self.number);
        Orders {
            mode,
            stopped,
            openings: self.link.line.page.openings.load(Relaxed),
            has_gate: self.context.has_gate() && capture::allows_gates(),
            awaited: self.link.awaited(),
        }
    }

    #[inline]
    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// The position after everything launched so far.
    pub fn checkpoint(&self) -> Position {
        self.state().pacer.checkpoint()
    }

    pub fn has_reached(&self, position: Position) -> bool {
        self.state().pacer.finished() >= position
    }

    /// The same as `checkpoint`, unless all of it is known to have finished.
    pub fn outstanding(&self) -> Option<Position> {
        let pacer = &mut self.state().pacer;
        Some(pacer.checkpoint()).filter(|end| *end > pacer.finished())
    }

    /// Starts a launch, which [`Self::commit`] must end.
    #[inline]
    pub fn begin(&self, estimate: Nanos, sample: Sample, chained: bool) -> (Orders, Plan) {
        let mut state = self.state();
        self.enter(&mut state);
        let orders = self.orders();
        (orders, state.pacer.plan(orders, estimate, sample, chained))
    }

    #[inline]
    fn enter(&self, state: &mut State) {
        if state.pacer.begin(now) && !state.closed {
            self.was_busy.store(true, Relaxed);
            self.link.report_busy(self.number);
        }
    }

    /// The orders, if they leave nothing to do before a launch. It can then be made at once, and [`Self::add`] takes
    /// the lock only once.
    #[inline]
    pub fn free_orders(&self) -> Option<Orders> {
        let free = self.was_busy.load(Relaxed) && self.context.can_query(self.stream) && !self.link.line.tracer.is_on();
        Some(self.orders()).filter(|orders| free && orders.mode == Mode::Open)
    }

    /// Plans and commits a launch that has been made under [`Self::free_orders`].
    #[inline(always)]
    pub fn add(&self, orders: Orders, estimate: Nanos, accepted: bool) -> Option<(Plan, Committed)> {
        let mut state = Some(self.state()).filter(|state| !state.closed)?;
        self.enter(&mut state);
        let plan = state.pacer.plan(orders, estimate, Sample::No, false);
        Some((plan, state.pacer.commit(now, orders, Launched { accepted, estimate, ticket: 0, detail: None })))
    }

    /// Waits for the scheduler to release a launch, and gives its ticket.
    pub fn ask(&self, shape: Arc<Shape>, estimate: Nanos) -> Ticket {
        let (link, queue, state) = (self.link, self.number, self.state());
        let ticket = link.next_ticket();
        if !state.closed {
            let generation = link.send([Report::Ask { queue, ticket, thread: threads::id(), shape, estimate }]);
            drop(state);
            link.await_answer(generation, || link.line.page.is_released(queue, ticket) || self.is_retired());
        }
        ticket
    }

    /// Gives nothing if the queue has closed meanwhile. A `marker` that follows the launch is added in the same step.
    #[inline]
    pub fn commit(
        &self,
        orders: Orders,
        launch: Launched<Box<Detail>>,
        marker: Option<(Position, CudaEvent)>,
    ) -> Option<Committed> {
        let mut state = Some(self.state()).filter(|state| !state.closed)?;
        let committed = state.pacer.commit(now, Orders { awaited: self.link.awaited(), ..orders }, launch);
        if let Some((before, marker)) = marker {
            let position = state.pacer.checkpoint_after_own(before);
            self.context.recycle(state.pacer.mark(position, marker));
        }
        Some(committed)
    }

    /// Gives the marker with the position that it is sure to be behind. The stream must not be capturing.
    pub fn record_marker(&self) -> Option<(Position, CudaEvent)> {
        Some((self.checkpoint(), self.context.record(self.stream, false)?))
    }

    /// Puts a marker after everything launched so far.
    pub fn mark(&self) {
        if let Some((checkpoint, marker)) = self.record_marker() {
            let unused = self.state().pacer.mark(checkpoint, marker);
            self.context.recycle(unused);
        }
    }

    pub fn report_wait(&self, other: &Self) {
        let state = self.state();
        if !state.closed {
            self.link.send([Report::Waits { queue: self.number, other: other.number }]);
        }
    }

    /// The stream is about to be destroyed.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
        drop(lock(&self.querying));
        let mut state = self.state();
        if !state.pacer.is_busy() {
            self.close(&mut state);
        }
    }

    /// The context is about to be destroyed, and our events with it.
    pub fn discard(&self) {
        self.retired.store(true, Relaxed);
        let mut state = self.state();
        state.pacer.discard();
        self.close(&mut state);
    }

    pub(super) fn close(&self, state: &mut State) {
        if !std::mem::replace(&mut state.closed, true) {
            self.link.close_queue(self.number);
        }
    }
}
