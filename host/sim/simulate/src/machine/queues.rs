//! The library's part in a queue: it drives the same pacer, with the GPU model in place of the driver.

use std::collections::VecDeque;

use cugate_core::pacer::*;
use cugate_core::*;
use cugate_sim_gpu::{Op, StreamId};
use cugate_trace::{Record, Timing};

use super::{Due, Machine, id};
use crate::scenario::{Piece, Round, Step};

/// What a gate adds to the GPU's timeline and to its thread.
const GATE_GPU: Nanos = 3_500;
const GATE_CPU: Nanos = 2 * MICROSECOND;
/// The driver blocks a thread whose stream has this many operations pending.
const DRIVER_QUEUE: usize = 1024;
/// The tag of each node of a graph but its last.
pub const WITHIN_GRAPH: u64 = u64::MAX;

/// A launch between its plan and its submission.
struct Planned {
    plan: Plan,
    estimate: Nanos,
    ticket: Ticket,
    /// Its thread waits for a release.
    held: bool,
    /// When its throttled thread has arranged to look again.
    retry_at: Option<Nanos>,
}

pub struct QueueState {
    process: usize,
    stream: StreamId,
    pub thread: Option<usize>,
    mode: Option<Mode>,
    /// A launch's detail is its true length, and a marker is its own position.
    pacer: Pacer<Nanos, Position>,
    planned: Option<Planned>,
    /// What the GPU has yet to finish, with the time at which each was issued.
    in_flight: VecDeque<(Step, Nanos)>,
    /// How many launches the GPU has finished.
    run: Position,
    tickets: Ticket,
}

/// What must happen before a launch.
pub enum Admission {
    /// The driver has no room until earlier work finishes.
    Full,
    Planned(Wait),
}

impl QueueState {
    pub fn new(process: usize, stream: StreamId, under_mps: bool) -> Self {
        let (thread, mode, planned, in_flight, run, tickets) = Default::default();
        Self {
            process,
            stream,
            thread,
            mode,
            pacer: Pacer::new(None, under_mps, true),
            planned,
            in_flight,
            run,
            tickets,
        }
    }
}

impl Machine<'_, '_> {
    fn orders(&self, index: usize) -> Orders {
        let queue = &self.queues[index];
        let (process, has_gate) = (&self.processes[queue.process], self.has_gates());
        let awaited = match process.held_threads {
            _ if has_gate => Awaited::IfAsked,
            0 => Awaited::No,
            _ => Awaited::Yes,
        };
        let mode = queue.mode.unwrap_or(process.mode);
        Orders { mode, stopped: process.stopped, openings: process.openings, has_gate, awaited }
    }

    pub(super) fn set_queue_mode(&mut self, index: usize, mode: Option<Mode>, cause: Cause) {
        self.queues[index].mode = mode;
        let (client, at, mode) = (id(self.queues[index].process), self.now(), self.orders(index).mode);
        let queue = Some(id(index));
        self.record(|it| Record::Mode { client, queue, at, mode, stopped: false, reason: it.reason(cause) });
        if let Some(thread) = self.queues[index].thread {
            self.retry(thread);
        }
    }

    pub(super) fn admit(&mut self, index: usize, thread: usize, step: &Step) -> Admission {
        let now = self.now();
        if self.gpu.pending(self.queues[index].stream) >= DRIVER_QUEUE {
            return Admission::Full;
        }
        if self.queues[index].pacer.begin(|| now) {
            self.set_busy(index, true);
            self.tell(Event::Busy(id(index)));
        }
        let orders = self.orders(index);
        let queue = &mut self.queues[index];
        let process = &self.processes[queue.process];
        let estimate = process.estimates[step.shape];
        let sample = if estimate == 0 { Sample::Needed } else { Sample::No };
        let plan = queue.pacer.plan(orders, estimate, sample, step.chained);
        let asks = plan.wait == Wait::Ask;
        queue.tickets += Ticket::from(asks);
        let ticket = if asks { queue.tickets } else { 0 };
        queue.planned = Some(Planned { plan, estimate, ticket, held: asks, retry_at: None });
        if asks {
            let shape = process.plan.shapes[step.shape].0.clone();
            self.ask(index, Event::Ask { queue: id(index), ticket, thread: id(thread), shape, estimate });
        }
        Admission::Planned(plan.wait)
    }

    fn ask(&mut self, index: usize, event: Event) {
        let process = self.queues[index].process;
        self.processes[process].held_threads += 1;
        self.tell(event);
        let held = self.queues[index].planned.as_ref().is_some_and(|planned| planned.held);
        if held && !self.has_gates() && self.processes[process].held_threads == 1 {
            self.schedule(self.now(), Due::Hurry(process));
        }
    }

    pub(super) fn released(&mut self, index: usize, waited: Nanos, held_by: Cause, released_by: &str) {
        let (process, start) = (self.queues[index].process, self.now() - waited);
        if waited > 0 {
            self.outcome.held += 1;
            self.record(|it| {
                let (reason, released_by) = (it.reason(held_by), released_by.into());
                Record::Held { client: id(process), queue: id(index), start, duration: waited, reason, released_by }
            });
        }
        let queue = &mut self.queues[index];
        if let (Some(thread), Some(planned)) = (queue.thread, &mut queue.planned) {
            planned.held = false;
            self.processes[process].held_threads -= 1;
            self.schedule(self.now(), Due::Thread(thread));
        }
    }

    /// Whether the queue's throttled launch must go on waiting.
    pub(super) fn is_throttled(&mut self, index: usize, thread: usize) -> bool {
        self.look(index, false);
        let (now, mode) = (self.now(), self.orders(index).mode);
        let queue = &mut self.queues[index];
        let Some(until) = queue.pacer.throttle(now, mode, self.max_hold) else { return false };
        if queue.planned.as_mut().is_some_and(|planned| planned.retry_at.replace(until) != Some(until)) {
            self.schedule(until, Due::Retry(thread));
        }
        true
    }

    /// Makes later work of one queue wait for what another has been given.
    pub(super) fn wait_for(&mut self, index: usize, other: usize) {
        if !self.queues[other].in_flight.is_empty() {
            let position = self.gpu.tail(self.queues[other].stream);
            self.gpu.submit(self.queues[index].stream, Op::After(position), 0);
            self.tell(Event::Waits { queue: id(index), other: id(other) });
        }
    }

    /// Hands the planned launch to the GPU, and returns the CPU time that gates added.
    pub(super) fn submit(&mut self, index: usize, step: Step, issued: Nanos) -> Nanos {
        let (now, orders) = (self.now(), self.orders(index));
        let queue = &mut self.queues[index];
        let Some(Planned { plan, estimate, ticket, .. }) = queue.planned.take() else { return 0 };
        let (process, slowdown) = (self.processes[queue.process].plan, self.processes[queue.process].memory.slowdown());
        let whole = [Piece { gate: false, duration: step.duration, occupancy: process.shapes[step.shape].1 }];
        // A graph's nodes matter only where a gate or another process's kernel can come between them.
        let nodes = process.graphs.get(&step.shape).filter(|_| plan.gated || self.mps_server.is_some());
        let (pieces, mut gates) = (nodes.map_or(&whole[..], Vec::as_slice), 0);
        for (place, &Piece { gate, duration, occupancy }) in pieces.iter().enumerate() {
            let gate = if place == 0 { plan.gate } else { gate && plan.gated };
            if gate {
                self.gpu.submit(queue.stream, Op::Gate, 0);
                gates += 1;
            }
            let tag = if place + 1 == pieces.len() { index as u64 } else { WITHIN_GRAPH };
            self.gpu.submit(
                queue.stream,
                Op::Run { duration: duration * slowdown + u64::from(gate) * GATE_GPU, occupancy },
                tag,
            );
        }
        queue.in_flight.push_back((step, issued));
        let launched = Launched { accepted: true, estimate, ticket, detail: Some(step.duration * slowdown) };
        let Committed { watch, hurry } = queue.pacer.commit(|| now, orders, launched);
        if plan.marker {
            let position = queue.pacer.checkpoint();
            queue.pacer.mark(position, position);
        }
        if watch || hurry {
            self.visit(index, hurry);
        }
        gates * GATE_CPU
    }

    pub(super) fn finished(&mut self, finished: &cugate_sim_gpu::Finished) {
        let (index, now) = (finished.tag as usize, finished.end);
        let queue = &mut self.queues[index];
        let (Some((step, issued)), Some(thread)) = (queue.in_flight.pop_front(), queue.thread) else { return };
        queue.run += 1;
        let process = queue.process;
        self.processes[process].estimates[step.shape] = step.duration;
        self.jobs[self.processes[process].job].gpu_time += step.duration;
        self.outcome.launches += 1;
        self.record(|machine| {
            let shape = machine.processes[process].plan.shapes[step.shape].0.clone();
            // The span on the GPU can include other processes' slices; the work is drawn at its end.
            let (start, duration, timing) = (now - step.duration, step.duration, Timing::Exact);
            let (client, queue, thread) = (id(process), id(index), id(thread));
            Record::Work { client, queue, thread, shape, issued, start, duration, timing }
        });
        self.progressed(thread, step.duration);
    }

    /// The monitor's visit. One that an earlier visit has replaced is not due.
    pub(super) fn visit(&mut self, index: usize, hurried: bool) {
        let (now, orders) = (self.now(), self.orders(index));
        match self.queues[index].pacer.visit(now, orders, hurried) {
            Visit::NotDue | Visit::Leave => return,
            Visit::Rest => {}
            Visit::Look { tail, .. } => self.look(index, tail),
        }
        let orders = self.orders(index);
        let next = self.queues[index].pacer.plan_visit(now, orders);
        self.schedule(next, Due::Visit(index));
    }

    fn look(&mut self, index: usize, tail: bool) {
        let (now, orders) = (self.now(), self.orders(index));
        let QueueState { pacer, run, in_flight, .. } = &mut self.queues[index];
        let reached = pacer.look(now, orders, tail).reached(|marker| marker <= *run, || Some(in_flight.is_empty()));
        if self.finish_up_to(index, reached, false) {
            self.report_idle(index);
        }
    }

    /// Reports the finished work, and says whether the queue is now idle.
    fn finish_up_to(&mut self, index: usize, position: Position, waited: bool) -> bool {
        let now = self.now();
        let pacer = &mut self.queues[index].pacer;
        let mut finished = pacer.take_finished(now, position);
        finished.batches.iter_mut().for_each(|batch| batch.gpu_time = batch.detail.unwrap_or(batch.gpu_time));
        let progress = pacer.settle(now, &finished, waited.then_some(position));
        if let Some(pending) = progress.pending {
            self.tell(Event::Pending(id(index), pending));
        }
        if let Some(Completed { launches, gpu_time, through }) = progress.completed {
            self.tell(Event::Completed { queue: id(index), launches, gpu_time, through });
        }
        progress.idle
    }

    fn set_busy(&mut self, index: usize, busy: bool) {
        self.busy_queues = if busy { self.busy_queues + 1 } else { self.busy_queues - 1 };
        if !self.has_gates() {
            let queues = &mut self.processes[self.queues[index].process].busy;
            _ = if busy { queues.insert(index) } else { queues.remove(&index) };
        }
    }

    fn report_idle(&mut self, index: usize) {
        self.set_busy(index, false);
        self.tell(Event::Idle(id(index)));
    }

    /// A thread's wait for the queues of a round has returned.
    pub(super) fn synchronized(&mut self, process: usize, thread: usize, round: &Round) {
        let (first_queue, client, at) = (self.processes[process].queues.start, id(process), self.now());
        let mut idle: Vec<_> = round.queues.iter().map(|queue| first_queue + queue).collect();
        idle.retain(|&queue| self.finish_up_to(queue, self.queues[queue].run, true));
        self.record(|_| Record::Synchronized { client, thread: id(thread), at });
        self.tell(Event::Synchronized { client, thread: id(thread) });
        idle.into_iter().for_each(|queue| self.report_idle(queue));
    }

    pub(super) fn drop_queue(&mut self, index: usize) {
        let queue = &mut self.queues[index];
        self.gpu.remove_stream(queue.stream);
        self.busy_queues -= usize::from(queue.pacer.is_busy());
        *queue = QueueState::new(queue.process, queue.stream, self.scenario.mps);
    }
}
