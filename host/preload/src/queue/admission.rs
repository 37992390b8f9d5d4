//! Lets launches into a queue, as its mode says.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use cugate_core::pacing::{THROTTLE_DEPTH, weight};
use cugate_core::{MICROSECOND, MILLISECOND, Mode, Nanos, Shape, Ticket};
use cugate_cuda::STREAM_PER_THREAD;
use cugate_ipc::message::Report;
use cugate_ipc::now;

use super::{Pending, Queue, State};
use crate::guard::{self, lock};
use crate::kernel::Kernel;
use crate::local;

/// The estimated GPU time between two completion events: on an open queue, and where somebody may be waiting.
const MARKER_SPACING: Nanos = MILLISECOND;
const CLOSE_MARKER_SPACING: Nanos = 100 * MICROSECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    No,
    /// Until the queue is shallow.
    Throttle,
    /// Until the scheduler releases the launch.
    Ask,
}

pub struct Plan {
    pub wait: Wait,
    /// Put a gate before the launch.
    pub gate: bool,
    /// Put an event after it.
    pub marker: bool,
}

impl State {
    fn is_deep(&self) -> bool {
        self.pending.len() >= 2 && self.in_flight > THROTTLE_DEPTH && !self.markers.is_empty()
    }
}

impl Queue {
    /// Whether a launch can go straight to the driver, and then to [`Self::commit_free`].
    #[inline]
    pub fn is_free(&self) -> bool {
        let link = self.link();
        self.flowing.load(Relaxed) && link.mode(self.number).0 == Mode::Open && !link.is_traced()
    }

    #[inline]
    pub fn commit_free(self: &Arc<Self>, kernel: &Arc<Kernel>, bytes: u64) {
        let (kernel, estimate) = (Some(kernel.clone()), kernel.estimate());
        let mut state = lock(&self.state);
        // It may have been found idle since `is_free`.
        self.become_busy(&mut state);
        state.since_gate = Nanos::MAX;
        state.since_marker += weight(estimate);
        self.push(state, Pending { kernel, estimate, ticket: 0, issued: 0, bytes, lead_in: 0, start: None, end: None });
    }

    #[inline]
    fn become_busy(&self, state: &mut State) {
        if !state.busy && !state.closed {
            self.begin_burst(state);
        }
    }

    #[cold]
    fn begin_burst(&self, state: &mut State) {
        self.report(state, [Report::Busy(self.number)]);
        (state.busy, state.since_gate, state.progressed_at) = (true, Nanos::MAX, now());
        self.link().queue_became_busy();
    }

    /// Starts a launch, which [`Self::commit`] must end.
    pub fn begin(&self, estimate: Nanos, has_gate: bool) -> Plan {
        let link = self.link();
        let mut state = lock(&self.state);
        state.callers += 1;
        self.become_busy(&mut state);
        let (stoppable, wait) = match link.mode(self.number) {
            (Mode::Open, _) => (false, Wait::No),
            (Mode::Gated, _) | (Mode::Closed, true) if has_gate => (true, Wait::No),
            (Mode::Gated, _) => (true, if state.is_deep() { Wait::Throttle } else { Wait::No }),
            (Mode::Closed | Mode::Ask, _) => (false, Wait::Ask),
        };
        let weight = weight(estimate);
        state.since_gate = state.since_gate.saturating_add(weight);
        let gate = stoppable && has_gate && state.since_gate > link.session.settings.gate_spacing;
        if gate {
            state.since_gate = weight;
        }
        state.since_marker += weight;
        let closely = wait == Wait::Ask || (stoppable && !has_gate);
        // No other thread can query a per-thread stream, so any launch on one may be the last we hear of.
        let marker = self.stream == STREAM_PER_THREAD
            || (wait == Wait::Ask && link.is_awaited(true))
            || state.since_marker >= if closely { CLOSE_MARKER_SPACING } else { MARKER_SPACING };
        if marker {
            state.since_marker = 0;
        }
        Plan { wait, gate, marker }
    }

    /// Waits for the scheduler's word, and gives the launch's ticket.
    pub fn ask(&self, shape: Arc<Shape>, estimate: Nanos) -> Ticket {
        let (link, queue) = (self.link(), self.number);
        let mut state = lock(&self.state);
        let ticket = link.next_ticket();
        let generation =
            self.report(&mut state, [Report::Ask { queue, ticket, thread: local::thread(), shape, estimate }]);
        drop(state);
        link.await_answer(generation, || link.page.is_released(queue, ticket) || self.is_retired());
        ticket
    }

    /// Gives up when the work in flight is well overdue: it may be waiting for this very launch.
    pub fn throttle(&self) {
        let link = self.link();
        let patience = (lock(&self.state).in_flight * 4 + 10 * MILLISECOND).min(link.max_hold());
        let deadline = now() + patience;
        loop {
            self.look(false);
            if !lock(&self.state).is_deep() || link.mode(self.number).0 == Mode::Open || now() > deadline {
                return;
            }
            guard::sleep(10 * MICROSECOND);
        }
    }

    pub fn commit(self: &Arc<Self>, launch: Pending) {
        let mut state = lock(&self.state);
        state.callers -= 1;
        self.push(state, launch);
    }

    #[inline]
    fn push(self: &Arc<Self>, mut state: MutexGuard<'_, State>, launch: Pending) {
        if state.closed {
            return;
        }
        let position = state.end() + 1;
        state.in_flight += weight(launch.estimate);
        state.markers.extend(launch.end.map(|event| (position, event)));
        if launch.ticket != 0 {
            state.last_asked = position;
        }
        let awaited = state.pending.is_empty() && self.link().is_awaited(launch.ticket != 0);
        state.pending.push_back(launch);
        self.flowing.store(state.since_marker < MARKER_SPACING && self.stream != STREAM_PER_THREAD, Relaxed);
        let watched = std::mem::replace(&mut state.watched, true);
        drop(state);
        let monitor = &self.link().session.monitor;
        if !watched {
            monitor.watch(self.clone());
        }
        if awaited {
            monitor.hurry();
        }
    }
}
