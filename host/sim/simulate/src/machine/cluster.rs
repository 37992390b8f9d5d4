//! Keeps the machines of a scenario's GPUs in step, and carries what passes between them.

use std::mem::swap;

use cugate_core::*;
use cugate_trace::Record;
use rustc_hash::FxHashMap;

use super::{Due, Machine, results};
use crate::messages::Messages;
use crate::outcome::{Cost, Outcome};
use crate::scenario::Scenario;

/// How long a signal takes. So no machine misses one while it is less than this ahead of the others.
const CROSSING: Nanos = 5 * MICROSECOND;

/// What a job on several GPUs does on one, and when.
pub enum Signal {
    /// A thread, by its place in the job, has finished its part of a round.
    Finished {
        job: usize,
        thread: usize,
        at: Nanos,
    },
    Failed {
        job: usize,
        at: Nanos,
    },
}

pub struct Cluster<'a, 't> {
    scenario: &'a Scenario,
    machines: Vec<Machine<'a, 't>>,
    /// For a job's thread, on how many GPUs its round has finished, and when it last did.
    finished: FxHashMap<(usize, usize), (usize, Nanos)>,
    messages: Messages,
    timeline: Option<&'t mut dyn FnMut(Record)>,
}

impl<'a, 't> Cluster<'a, 't> {
    pub fn new(scenario: &'a Scenario, rules: Rules, timeline: Option<&'t mut dyn FnMut(Record)>, timed: bool) -> Self {
        let mut clients = 0;
        let machine = |place| {
            let mut machine = Machine::new(scenario, rules, place, clients);
            machine.outcome.cost = timed.then(Cost::default);
            clients += machine.processes.len() as u32;
            machine
        };
        let machines = (0..scenario.gpus).map(machine).collect();
        Self { scenario, machines, finished: FxHashMap::default(), messages: Messages::default(), timeline }
    }

    /// Runs until `at`, and puts a fresh policy in charge of each GPU.
    pub fn install(
        &mut self,
        at: Nanos,
        policy: &dyn Fn() -> Box<dyn Policy>,
        settings: &Pairs,
    ) -> Result<(), StartError> {
        self.run_until(at);
        (0..self.machines.len()).try_for_each(|place| {
            self.lend(place, |machine| {
                machine.keep_status();
                machine.scheduler.install(at, policy(), settings).map(|()| machine.collect())
            })
        })
    }

    pub fn finish(mut self) -> Outcome {
        self.run_until(self.scenario.duration);
        let mut outcome = results::of(self.scenario, self.machines);
        self.messages.put_in(&mut outcome);
        outcome
    }

    fn lend<T>(&mut self, place: usize, work: impl FnOnce(&mut Machine<'a, 't>) -> T) -> T {
        let machine = &mut self.machines[place];
        swap(&mut machine.timeline, &mut self.timeline);
        swap(&mut machine.messages, &mut self.messages);
        let result = work(machine);
        swap(&mut machine.timeline, &mut self.timeline);
        swap(&mut machine.messages, &mut self.messages);
        result
    }

    fn run_until(&mut self, end: Nanos) {
        while self.machines.len() > 1
            && let Some(next) = self.machines.iter().map(Machine::next_event).min().filter(|next| *next < end)
        {
            self.step(|machine| machine.next_event() < next + CROSSING, end.min(next + CROSSING));
        }
        self.step(|_| true, end);
    }

    fn step(&mut self, is_due: impl Fn(&Machine) -> bool, end: Nanos) {
        for place in 0..self.machines.len() {
            if is_due(&self.machines[place]) {
                self.lend(place, |machine| machine.run_until(end));
                std::mem::take(&mut self.machines[place].signals).into_iter().for_each(|signal| self.carry(signal));
            }
        }
    }

    fn carry(&mut self, signal: Signal) {
        match signal {
            Signal::Failed { job, at } => {
                self.machines.iter_mut().for_each(|machine| machine.schedule(at + CROSSING, Due::Fail(job)));
            }
            Signal::Finished { job, thread, at } => {
                let gpus = &self.machines[0].jobs[job].plan.gpus;
                let (count, last) = self.finished.entry((job, thread)).or_default();
                (*count, *last) = ((*count + 1) % gpus.len(), at.max(*last));
                for &place in gpus.iter().filter(|_| *count == 0) {
                    let machine = &mut self.machines[place];
                    machine.schedule(*last + CROSSING, Due::Thread(machine.jobs[job].first_thread + thread));
                }
            }
        }
    }
}
