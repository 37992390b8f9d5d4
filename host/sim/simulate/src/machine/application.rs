//! The application's side: threads that take requests, launch their work and wait for it.

use cugate_core::pacer::Wait;
use cugate_core::*;

use super::queues::Admission;
use super::thread::{Next, Thread};
use super::{Due, Machine, Signal};

/// From the end of the work to the return of the wait for it.
const WAKE: Nanos = 5 * MICROSECOND;

impl<'a> Machine<'a, '_> {
    /// The thread is free for another request after `delay`.
    pub(super) fn next_request(&mut self, index: usize, delay: Nanos) {
        let (now, thread) = (self.now(), &mut self.threads[index]);
        thread.arriving.advance(thread.program, thread.rounds, now + delay);
        thread.ready = thread.arriving.at.max(now + delay);
        let (next, at) =
            if thread.program.script.cues.is_empty() { (Next::BeginRound, thread.ready) } else { (Next::Cues, now) };
        thread.next = next;
        self.schedule(at, Due::Thread(index));
    }

    pub(super) fn resume(&mut self, index: usize) {
        let now = self.now();
        let thread = &mut self.threads[index];
        let process = &self.processes[thread.process];
        let (round, first_queue) = (thread.round(), process.queues.start);
        match thread.next {
            _ if process.gone => {}
            Next::Cues => {
                let begin = (Next::BeginRound, thread.ready.max(now));
                let (next, at) = self.play(index, 0).map_or(begin, |due| (Next::Cues, due));
                self.threads[index].next = next;
                self.schedule(at, Due::Thread(index));
            }
            Next::BeginRound => {
                (thread.next, thread.steps, thread.began, thread.moved) = (Next::Admit, 0, now, now);
                let (program, owner, waited) = (thread.program, thread.process, now - thread.arriving.at);
                if thread.rounds_left == 0 {
                    thread.rounds_left = program.rounds_per_request.draw(&mut thread.random);
                    self.threads[index].request = self.mark_beginning(owner, index, program, waited);
                }
                if let Some(other) = program.waits_for {
                    self.wait_for(first_queue + round.steps[0].queue, first_queue + other);
                }
                self.schedule(now + round.steps[0].cpu, Due::Thread(index));
            }
            Next::Admit => {
                let (owner, steps) = (thread.process, thread.steps);
                if !thread.program.script.cues.is_empty() {
                    self.play(index, steps);
                }
                if !self.is_resident(owner) {
                    return self.block(index, Next::Room);
                }
                let thread = &mut self.threads[index];
                let step = &round.steps[thread.steps];
                (thread.next, thread.issued) = (Next::Submit, now);
                match self.admit(first_queue + step.queue, index, step) {
                    Admission::Full => self.block(index, Next::Room),
                    Admission::Planned(Wait::No) => self.resume(index),
                    Admission::Planned(Wait::Throttle) => self.proceed(index, Next::Throttle),
                    Admission::Planned(Wait::Ask) => {}
                }
            }
            Next::Throttle => {
                let queue = first_queue + round.steps[thread.steps].queue;
                if self.is_throttled(queue, index) {
                    self.block(index, Next::Throttled);
                } else {
                    self.proceed(index, Next::Submit);
                }
            }
            Next::Submit => {
                let (mut step, issued, next) =
                    (round.steps[thread.steps], thread.issued, round.steps.get(thread.steps + 1));
                if let Some(time) = process.plan.times.get(&step.shape) {
                    step.duration = time.draw(&mut thread.random);
                }
                self.processes[thread.process].unfinished += 1;
                thread.steps += 1;
                thread.unfinished += 1;
                thread.next = if next.is_some() { Next::Admit } else { Next::Drain };
                let gate_cpu = self.submit(first_queue + step.queue, step, issued);
                if let Some(next) = next {
                    self.schedule(now + gate_cpu + next.cpu, Due::Thread(index));
                }
            }
            Next::Drained => self.drained(index),
            Next::EndRound => self.end_round(index),
            Next::Room | Next::Throttled | Next::Drain => {}
        }
    }

    fn proceed(&mut self, index: usize, next: Next) {
        self.threads[index].next = next;
        self.resume(index);
    }

    fn block(&mut self, index: usize, next: Next) {
        self.threads[index].next = next;
        self.processes[self.threads[index].process].blocked.insert(index);
    }

    /// Its wait has returned on this GPU. The round ends when it has on all of the job's.
    fn drained(&mut self, index: usize) {
        let thread = &self.threads[index];
        let (process, job) = (thread.process, self.processes[thread.process].job);
        self.synchronized(process, index, thread.round());
        if self.jobs[job].plan.gpus.len() == 1 {
            return self.end_round(index);
        }
        self.threads[index].next = Next::EndRound;
        self.signals.push(Signal::Finished { job, thread: index - self.jobs[job].first_thread, at: self.now() });
    }

    fn end_round(&mut self, index: usize) {
        let (now, thread) = (self.now(), &mut self.threads[index]);
        let (tally, program) = (&mut self.tallies[thread.tally], thread.program);
        tally.rounds.add(now - thread.began);
        (thread.next, thread.rested) = (Next::BeginRound, now);
        (thread.rounds, thread.rounds_left) = (thread.rounds + 1, thread.rounds_left - 1);
        let (pause, owner, number) = (thread.round().pause, thread.process, thread.request);
        if thread.rounds_left > 0 {
            return self.schedule(now + pause, Due::Thread(index));
        }
        if !program.script.counts {
            let time = now - thread.arriving.at;
            tally.served(time, program.deadline.is_some_and(|deadline| time > deadline));
        }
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
        self.processes[thread.process].unfinished -= 1;
        if thread.next == Next::Drain && thread.unfinished == 0 {
            thread.next = Next::Drained;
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
        self.processes[process].unfinished == 0 && !self.threads_of(process).iter().any(is_launching)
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
        self.processes[self.threads[index].process].blocked.remove(&index);
        self.schedule(self.now(), Due::Thread(index));
    }

    pub(super) fn retry_all(&mut self, process: usize) {
        std::mem::take(&mut self.processes[process].blocked).into_iter().for_each(|thread| self.retry(thread));
    }

    /// Counts what the thread leaves undone when its job or the run ends.
    pub(super) fn abandon(&mut self, index: usize) {
        let now = self.now();
        let thread = &mut self.threads[index];
        let tally = &mut self.tallies[thread.tally];
        let (process, origin) = (&self.processes[thread.process], thread.arriving.origin);
        if process.gone || now <= origin {
            return;
        }
        if !matches!(thread.next, Next::Cues | Next::BeginRound | Next::EndRound) && !process.memory.holds_threads() {
            tally.stalled(now - thread.moved);
        }
        tally.overdue(thread.arriving.skip_overdue(thread.program, now));
        tally.overdue(thread.program.script.overdue(thread.played, now - origin));
    }
}
