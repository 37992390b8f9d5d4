//! The application's side: threads that take requests, launch their work and wait for it.

use cugate_core::pacer::Wait;
use cugate_core::*;

use super::queues::Admission;
use super::{Due, Machine};
use crate::scenario::{Arrivals, Program, Round};

/// From the end of the work to the return of the wait for it.
const WAKE: Nanos = 5 * MICROSECOND;

/// What a thread does when it next runs, or waits for.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    BeginRound,
    Admit,
    /// Blocked until the driver has room, or its memory is back.
    Room,
    Throttle,
    /// Blocked until its queue is shallow.
    Throttled,
    Submit,
    /// Blocked until its work has finished.
    Drain,
    EndRound,
}

pub struct Thread<'a> {
    program: &'a Program,
    process: usize,
    tally: usize,
    random: fastrand::Rng,
    origin: Nanos,
    next: Next,
    /// How many rounds it has finished, and how many steps of this one it has launched.
    rounds: u64,
    steps: usize,
    unfinished: usize,
    /// The number of the request that it has marked.
    request: u64,
    arrived: Nanos,
    began: Nanos,
    issued: Nanos,
    /// When it last got work or finished some.
    moved: Nanos,
}

impl<'a> Thread<'a> {
    pub fn new(program: &'a Program, process: usize, tally: usize, origin: Nanos, seed: u64) -> Self {
        let (random, next, arrived) = (fastrand::Rng::with_seed(seed), Next::BeginRound, origin);
        let (rounds, steps, unfinished, request, began, issued, moved) = Default::default();
        Self {
            program,
            process,
            tally,
            random,
            origin,
            next,
            rounds,
            steps,
            unfinished,
            request,
            arrived,
            began,
            issued,
            moved,
        }
    }

    fn round(&self) -> &'a Round {
        &self.program.rounds[(self.rounds % self.program.rounds.len() as u64) as usize]
    }

    fn between_requests(&self) -> bool {
        self.rounds.is_multiple_of(self.program.rounds_per_request.into())
    }

    /// Moves on to the next request, which arrives whether or not the last is done.
    fn arrive(&mut self, free: Nanos) {
        self.arrived = match self.program.arrivals {
            Arrivals::BackToBack => free,
            Arrivals::Poisson { mean } => self.arrived + (-mean * (1.0 - self.random.f64()).ln()) as Nanos,
            Arrivals::Periodic(period) => self.arrived + if self.rounds == 0 { 0 } else { period },
            Arrivals::Recorded { span } => {
                self.origin + self.rounds / self.program.rounds.len() as u64 * span + self.round().at
            }
        };
    }
}

impl<'a> Machine<'a, '_> {
    /// The thread is free for another request after `delay`.
    pub(super) fn next_request(&mut self, index: usize, delay: Nanos) {
        let free = self.now() + delay;
        self.threads[index].arrive(free);
        self.schedule(self.threads[index].arrived.max(free), Due::Thread(index));
    }

    pub(super) fn resume(&mut self, index: usize) {
        let now = self.now();
        let thread = &mut self.threads[index];
        let process = &self.processes[thread.process];
        let (round, first_queue) = (thread.round(), process.queues.start);
        match thread.next {
            _ if process.gone => {}
            Next::BeginRound => {
                (thread.next, thread.steps, thread.began, thread.moved) = (Next::Admit, 0, now, now);
                let (program, owner, waited) = (thread.program, thread.process, now - thread.arrived);
                if thread.between_requests() {
                    self.threads[index].request = self.mark_beginning(owner, index, program, waited);
                }
                if let Some(other) = program.waits_for {
                    self.wait_for(first_queue + round.steps[0].queue, first_queue + other);
                }
                self.schedule(now + round.steps[0].cpu, Due::Thread(index));
            }
            Next::Admit => {
                let owner = thread.process;
                if !self.is_resident(owner) {
                    self.threads[index].next = Next::Room;
                    return;
                }
                let thread = &mut self.threads[index];
                let step = &round.steps[thread.steps];
                (thread.next, thread.issued) = (Next::Submit, now);
                match self.admit(first_queue + step.queue, index, step) {
                    Admission::Full => self.threads[index].next = Next::Room,
                    Admission::Planned(Wait::No) => self.resume(index),
                    Admission::Planned(Wait::Throttle) => self.proceed(index, Next::Throttle),
                    Admission::Planned(Wait::Ask) => {}
                }
            }
            Next::Throttle => {
                let queue = first_queue + round.steps[thread.steps].queue;
                let next = if self.is_throttled(queue, index) { Next::Throttled } else { Next::Submit };
                self.proceed(index, next);
            }
            Next::Submit => {
                let (step, issued, next) =
                    (round.steps[thread.steps], thread.issued, round.steps.get(thread.steps + 1));
                thread.steps += 1;
                thread.unfinished += 1;
                thread.next = if next.is_some() { Next::Admit } else { Next::Drain };
                let gate_cpu = self.submit(first_queue + step.queue, step, issued);
                if let Some(next) = next {
                    self.schedule(now + gate_cpu + next.cpu, Due::Thread(index));
                }
            }
            Next::EndRound => self.end_round(index),
            Next::Room | Next::Throttled | Next::Drain => {}
        }
    }

    fn proceed(&mut self, index: usize, next: Next) {
        self.threads[index].next = next;
        self.resume(index);
    }

    fn end_round(&mut self, index: usize) {
        let now = self.now();
        self.synchronized(self.threads[index].process, index);
        let thread = &mut self.threads[index];
        let tally = &mut self.tallies[thread.tally];
        tally.rounds += now - thread.began;
        (thread.next, thread.rounds) = (Next::BeginRound, thread.rounds + 1);
        let pause = thread.round().pause;
        if !thread.between_requests() {
            return self.schedule(now + pause, Due::Thread(index));
        }
        tally.responses += now - thread.arrived;
        if thread.program.deadline.is_some_and(|deadline| now - thread.arrived > deadline) {
            tally.missed();
        }
        let (program, owner, number) = (thread.program, thread.process, thread.request);
        self.mark_end(owner, program, number);
        self.next_request(index, pause);
    }

    /// One of the thread's launches has finished.
    pub(super) fn progressed(&mut self, index: usize, gpu_time: Nanos) {
        let now = self.now();
        let thread = &mut self.threads[index];
        let tally = &mut self.tallies[thread.tally];
        tally.gpu_time += gpu_time;
        tally.stalled((now - std::mem::replace(&mut thread.moved, now)).saturating_sub(gpu_time));
        thread.unfinished -= 1;
        if thread.next == Next::Drain && thread.unfinished == 0 {
            thread.next = Next::EndRound;
            self.schedule(now + WAKE, Due::Thread(index));
        }
        self.retry(index);
        self.copy_if_drained(self.threads[index].process);
    }

    fn threads_of(&mut self, process: usize) -> &mut [Thread<'a>] {
        &mut self.threads[self.processes[process].threads.clone()]
    }

    /// Whether none of the process's threads has work on the GPU, or is in the middle of a launch.
    pub(super) fn is_at_rest(&mut self, process: usize) -> bool {
        let is_launching = |thread: &Thread| matches!(thread.next, Next::Throttle | Next::Throttled | Next::Submit);
        self.threads_of(process).iter().all(|thread| thread.unfinished == 0 && !is_launching(thread))
    }

    /// Time off the card has a limit of its own, and is no stall.
    pub(super) fn forgive_stalls(&mut self, process: usize) {
        let now = self.now();
        self.threads_of(process).iter_mut().for_each(|thread| thread.moved = now);
    }

    pub(super) fn note_out_of_memory(&mut self, process: usize) {
        for thread in self.processes[process].threads.clone() {
            self.tallies[self.threads[thread].tally].outcome.out_of_memory = true;
        }
    }

    /// Lets a thread that found no room, or is throttled, look again.
    pub(super) fn retry(&mut self, index: usize) {
        self.threads[index].next = match self.threads[index].next {
            Next::Room => Next::Admit,
            Next::Throttled => Next::Throttle,
            _ => return,
        };
        self.schedule(self.now(), Due::Thread(index));
    }

    /// Counts what the thread leaves undone when its job or the run ends.
    pub(super) fn abandon(&mut self, index: usize) {
        let now = self.now();
        let thread = &mut self.threads[index];
        let tally = &mut self.tallies[thread.tally];
        if self.processes[thread.process].gone || now <= thread.origin {
            return;
        } else if thread.next != Next::BeginRound && !self.processes[thread.process].memory.holds_threads() {
            tally.stalled(now - thread.moved);
        }
        while thread.program.deadline.is_some_and(|deadline| thread.arrived + deadline < now) {
            tally.missed();
            tally.outcome.overdue += 1;
            thread.rounds += 1;
            thread.arrive(now);
        }
    }
}
