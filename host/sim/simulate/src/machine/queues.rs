//! What the library does for a queue: gates, holds, and telling the scheduler what has finished.

use std::collections::VecDeque;

use cugate_core::pacing::{GATE_SPACING, THROTTLE_DEPTH, weight};
use cugate_core::*;
use cugate_sim_gpu::{Finished, Op, StreamId};
use cugate_trace::{Record, Timing};

use super::{Due, Machine, id};
use crate::scenario::Step;

/// What a gate adds to the GPU's timeline and to its thread.
const GATE_GPU: Nanos = 3_500;
const GATE_CPU: Nanos = 2 * MICROSECOND;
/// The driver blocks a thread whose stream has this many operations pending.
const DRIVER_QUEUE: usize = 1024;
const REPORT_PERIOD: Nanos = MILLISECOND;
/// In `ask` mode, a report goes out for each this much GPU time.
const ASK_REPORT: Nanos = 50 * MICROSECOND;
/// Unless its thread waits for it, a queue is noticed to be idle this long after its work ends.
const IDLE_NOTICE: Nanos = 1_500 * MICROSECOND;

struct InFlight {
    step: Step,
    issued: Nanos,
    estimate: Nanos,
    ticket: Ticket,
}

#[derive(Default)]
struct Unreported {
    launches: u32,
    gpu_time: Nanos,
    through: Ticket,
}

pub struct QueueState {
    process: usize,
    stream: StreamId,
    pub thread: Option<usize>,
    mode: Option<Mode>,
    /// As the scheduler was last told.
    busy: bool,
    in_flight: VecDeque<InFlight>,
    in_flight_estimate: Nanos,
    since_gate: Nanos,
    tickets: Ticket,
    /// Its thread waits for a release.
    asking: bool,
    unreported: Unreported,
    reported_at: Nanos,
    finished_at: Nanos,
    polling: bool,
}

/// What must happen before a launch.
pub enum Admission {
    Go,
    /// Wait for earlier work to finish, or for another mode.
    Full,
    Asked,
}

impl QueueState {
    pub fn new(process: usize, stream: StreamId) -> Self {
        let (thread, mode, busy, in_flight, in_flight_estimate, since_gate) = Default::default();
        let (tickets, asking, unreported, reported_at, finished_at, polling) = Default::default();
        Self {
            process,
            stream,
            thread,
            mode,
            busy,
            in_flight,
            in_flight_estimate,
            since_gate,
            tickets,
            asking,
            unreported,
            reported_at,
            finished_at,
            polling,
        }
    }
}

impl Machine<'_, '_> {
    fn mode(&self, index: usize) -> Mode {
        let queue = &self.queues[index];
        queue.mode.unwrap_or(self.processes[queue.process].mode)
    }

    pub(super) fn set_queue_mode(&mut self, index: usize, mode: Option<Mode>) {
        self.queues[index].mode = mode;
        let (client, at, mode) = (id(self.queues[index].process), self.now(), self.mode(index));
        self.record(|_| Record::Mode { client, queue: Some(id(index)), at, mode, stopped: false });
        if let Some(thread) = self.queues[index].thread {
            self.retry(thread);
        }
    }

    fn set_busy(&mut self, index: usize, busy: bool) {
        let now = self.now();
        let queue = &mut self.queues[index];
        if std::mem::replace(&mut queue.busy, busy) != busy {
            (queue.reported_at, queue.since_gate) = (now, GATE_SPACING);
            self.busy_queues = if busy { self.busy_queues + 1 } else { self.busy_queues - 1 };
            self.tell(if busy { Event::Busy(id(index)) } else { Event::Idle(id(index)) });
        }
    }

    pub(super) fn admit(&mut self, index: usize, thread: usize, step: &Step) -> Admission {
        self.set_busy(index, true);
        let (mode, has_gates) = (self.mode(index), self.has_gates());
        let queue = &mut self.queues[index];
        let process = &self.processes[queue.process];
        let windowed = mode == Mode::Gated && !has_gates && queue.in_flight.len() >= 2;
        if self.gpu.pending(queue.stream) >= DRIVER_QUEUE || windowed && queue.in_flight_estimate > THROTTLE_DEPTH {
            return Admission::Full;
        } else if mode.runs() || process.stopped {
            return Admission::Go;
        }
        (queue.tickets, queue.asking) = (queue.tickets + 1, true);
        let (shape, estimate) = (process.plan.shapes[step.shape].0.clone(), process.estimates[step.shape]);
        let ticket = queue.tickets;
        self.tell(Event::Ask { queue: id(index), ticket, thread: id(thread), shape, estimate });
        Admission::Asked
    }

    pub(super) fn released(&mut self, index: usize, waited: Nanos) {
        let (client, start) = (id(self.queues[index].process), self.now() - waited);
        if waited > 0 {
            self.outcome.held += 1;
            self.record(|_| Record::Held { client, queue: id(index), start, duration: waited });
        }
        if let Some(thread) = self.queues[index].thread {
            self.schedule(self.now(), Due::Thread(thread));
        }
    }

    /// Makes later work of one queue wait for what another has been given.
    pub(super) fn wait_for(&mut self, index: usize, other: usize) {
        if !self.queues[other].in_flight.is_empty() {
            let position = self.gpu.tail(self.queues[other].stream);
            self.gpu.submit(self.queues[index].stream, Op::After(position), 0);
            self.tell(Event::Waits { queue: id(index), other: id(other) });
        }
    }

    /// Hands a launch to the GPU, and returns the CPU time that a gate added.
    pub(super) fn submit(&mut self, index: usize, step: Step, issued: Nanos) -> Nanos {
        let stoppable = self.has_gates() && matches!(self.mode(index), Mode::Gated | Mode::Closed);
        let queue = &mut self.queues[index];
        let process = &self.processes[queue.process];
        let estimate = weight(process.estimates[step.shape]);
        let gated = stoppable && queue.since_gate + estimate > GATE_SPACING;
        if gated {
            self.gpu.submit(queue.stream, Op::Gate, 0);
            queue.since_gate = 0;
        }
        queue.since_gate += estimate;
        queue.in_flight_estimate += estimate;
        let ticket = if std::mem::take(&mut queue.asking) { queue.tickets } else { 0 };
        queue.in_flight.push_back(InFlight { step, issued, estimate, ticket });
        let (duration, occupancy) = (step.duration + u64::from(gated) * GATE_GPU, process.plan.shapes[step.shape].1);
        self.gpu.submit(queue.stream, Op::Run { duration, occupancy }, index as u64);
        u64::from(gated) * GATE_CPU
    }

    pub(super) fn finished(&mut self, finished: &Finished) {
        let (index, now) = (finished.tag as usize, finished.end);
        let mode = self.mode(index);
        let queue = &mut self.queues[index];
        let (Some(launch), Some(thread)) = (queue.in_flight.pop_front(), queue.thread) else { return };
        let InFlight { step, issued, estimate, ticket } = launch;
        (queue.in_flight_estimate, queue.finished_at) = (queue.in_flight_estimate - estimate, now);
        queue.unreported.launches += 1;
        queue.unreported.gpu_time += step.duration;
        queue.unreported.through = queue.unreported.through.max(ticket);
        let prompt = mode == Mode::Ask && (queue.unreported.gpu_time >= ASK_REPORT || queue.in_flight.is_empty());
        let (process, due) = (queue.process, now.max(queue.reported_at + REPORT_PERIOD));
        self.processes[process].estimates[step.shape] = step.duration;
        self.jobs[self.processes[process].job].gpu_time += step.duration;
        self.outcome.launches += 1;
        self.record(|machine| {
            let shape = machine.processes[process].plan.shapes[step.shape].0.clone();
            // The span on the GPU can include other processes' slices; the work is drawn at its end.
            let (start, duration, timing) = (now - step.duration, step.duration, Timing::Exact);
            Record::Work { client: id(process), queue: id(index), shape, issued, start, duration, timing }
        });
        if prompt {
            self.report(index);
        }
        self.poll_at(index, due);
        self.progressed(thread, step.duration);
    }

    fn poll_at(&mut self, index: usize, at: Nanos) {
        if !std::mem::replace(&mut self.queues[index].polling, true) {
            self.schedule(at, Due::Report(index));
        }
    }

    /// The library's helper thread looks at the queue.
    pub(super) fn poll(&mut self, index: usize) {
        self.queues[index].polling = false;
        self.report(index);
        let queue = &self.queues[index];
        if queue.busy && queue.in_flight.is_empty() && !queue.asking {
            match queue.finished_at + IDLE_NOTICE {
                noticed if noticed <= self.now() => self.set_busy(index, false),
                noticed => self.poll_at(index, noticed),
            }
        }
    }

    fn report(&mut self, index: usize) {
        let Unreported { launches, gpu_time, through } = std::mem::take(&mut self.queues[index].unreported);
        if launches > 0 {
            self.queues[index].reported_at = self.now();
            self.tell(Event::Completed { queue: id(index), launches, gpu_time, through });
        }
    }

    /// A thread's wait for its queues has returned.
    pub(super) fn synchronized(&mut self, process: usize, thread: usize) {
        let (queues, client, at) = (self.processes[process].queues.clone(), id(process), self.now());
        let own: Vec<_> = queues.filter(|&queue| self.queues[queue].thread == Some(thread)).collect();
        own.iter().for_each(|&queue| self.report(queue));
        self.record(|_| Record::Synchronized { client, at });
        self.tell(Event::Synchronized { client, thread: id(thread) });
        own.iter().for_each(|&queue| self.set_busy(queue, false));
    }

    pub(super) fn drop_queue(&mut self, index: usize) {
        let queue = &mut self.queues[index];
        self.gpu.remove_stream(queue.stream);
        self.busy_queues -= usize::from(queue.busy);
        *queue = QueueState::new(queue.process, queue.stream);
    }
}
