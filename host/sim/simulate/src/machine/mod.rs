//! The loop that moves virtual time, and the scheduler's side of it.

mod jobs;
mod marks;
mod memory;
mod queues;
mod threads;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use cugate_core::*;
use cugate_sim_gpu::{ContextId, Gpu, Op};
use cugate_trace::Record;

use crate::messages::Messages;
use crate::outcome::{Cost, Digest, Outcome, StreamOutcome, Tally, jain};
use crate::scenario::{JobPlan, ProcessPlan, Scenario};

/// From a client's event to the effect of the arbiter's answer. Embedded, it takes no time.
const REACTION: Nanos = 40 * MICROSECOND;

/// One run of one policy.
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub rules: Rules,
    /// Makes the policy: at the start, and again for each of the scenario's reloads.
    pub policy: &'a dyn Fn() -> Box<dyn Policy>,
    pub settings: &'a Pairs,
    /// Is told everything that happens.
    pub timeline: Option<&'a mut dyn FnMut(Record)>,
    /// Whether to fill in [`Outcome::cost`].
    pub timed: bool,
}

impl Run<'_> {
    pub fn run(self) -> Result<Outcome, StartError> {
        let began = Instant::now();
        let mut machine = Machine::new(self.scenario, self.rules, self.timeline);
        machine.outcome.cost = self.timed.then(Cost::default);
        let mut installs: Vec<_> = self.scenario.reloads.iter().copied().chain([0]).collect();
        installs.sort_unstable();
        for at in installs.into_iter().filter(|at| *at < self.scenario.duration) {
            machine.run_until(at);
            machine.keep_last_fault();
            machine.scheduler.install(at, (self.policy)(), self.settings)?;
            machine.collect();
        }
        let mut outcome = machine.finish();
        outcome.cost = outcome.cost.map(|cost| Cost { elapsed_ns: began.elapsed().as_nanos() as Nanos, ..cost });
        Ok(outcome)
    }
}

/// What each stream achieves with the GPU to itself and no policy, in the order of [`Outcome::streams`].
pub fn alone(scenario: &Scenario) -> Vec<StreamOutcome> {
    let mut outcomes = Vec::new();
    for job in &scenario.jobs {
        for name in job.rows().names {
            let only = |process: &Arc<ProcessPlan>| {
                let threads = process.threads.iter().filter(|program| program.name == name).cloned().collect();
                let (queues, shapes, graphs) = (process.queues.clone(), process.shapes.clone(), process.graphs.clone());
                Arc::new(ProcessPlan { queues, shapes, graphs, threads })
            };
            let job = JobPlan { copies: 1, processes: job.processes.iter().map(only).collect(), ..job.clone() };
            let solo = Scenario {
                about: String::new(),
                reloads: Vec::new(),
                jobs: vec![job],
                settings: Vec::new(),
                expected: Vec::new(),
                ..*scenario
            };
            outcomes.extend(Machine::new(&solo, Rules::default(), None).finish().streams);
        }
    }
    outcomes
}

/// Something that is due at a time. The numbers are indices in the machine's tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// The oldest decision reaches its client.
    Decision,
    Join(usize),
    Change(usize, usize),
    Leave(usize),
    Thread(usize),
    /// A throttled thread has waited long enough.
    Retry(usize),
    /// The monitor visits a queue.
    Visit(usize),
    /// A process has begun to hold a thread, so its monitor visits every queue.
    Hurry(usize),
    /// A process takes its memory.
    Allocate(usize),
    /// Its memory has been copied.
    Moved(usize),
}

struct Machine<'a, 't> {
    scenario: &'a Scenario,
    gpu: Gpu,
    /// Under MPS, the one context in which all processes run.
    mps_server: Option<ContextId>,
    scheduler: Scheduler,
    max_hold: Nanos,
    agenda: BinaryHeap<Reverse<(Nanos, Due)>>,
    /// The scheduler's next wake, as of its last call.
    wake: Nanos,
    fresh: Vec<Decision>,
    underway: VecDeque<Decision>,
    /// An id that the scheduler sees is the index in these, plus one.
    jobs: Vec<jobs::JobState<'a>>,
    processes: Vec<jobs::Process<'a>>,
    queues: Vec<queues::QueueState>,
    threads: Vec<threads::Thread<'a>>,
    busy_queues: usize,
    tallies: Vec<Tally>,
    digest: Digest,
    messages: Messages,
    outcome: Outcome,
    timeline: Option<&'t mut dyn FnMut(Record)>,
}

fn id(index: usize) -> u32 {
    index as u32 + 1
}

impl<'a, 't> Machine<'a, 't> {
    fn new(scenario: &'a Scenario, rules: Rules, timeline: Option<&'t mut dyn FnMut(Record)>) -> Self {
        let spec = scenario.gpu;
        let device = Device {
            uuid: "GPU-00000000-0000-0000-0000-000000000000".into(),
            name: "Simulated H100".into(),
            multiprocessors: spec.multiprocessors,
            threads_per_multiprocessor: spec.threads_per_multiprocessor,
            blocks_per_multiprocessor: spec.blocks_per_multiprocessor,
            registers_per_multiprocessor: spec.registers_per_multiprocessor,
            shared_memory_per_multiprocessor: spec.shared_memory_per_multiprocessor,
            memory: spec.memory,
        };
        let mut gpu = Gpu::new(spec);
        let mut machine = Self {
            scenario,
            mps_server: scenario.mps.then(|| gpu.add_context()),
            gpu,
            scheduler: Scheduler::new(device, scenario.placement, rules),
            max_hold: rules.max_hold,
            agenda: BinaryHeap::new(),
            wake: Nanos::MAX,
            fresh: Vec::new(),
            underway: VecDeque::new(),
            jobs: Vec::new(),
            processes: Vec::new(),
            queues: Vec::new(),
            threads: Vec::new(),
            busy_queues: 0,
            tallies: Vec::new(),
            digest: Digest::default(),
            messages: Messages::default(),
            outcome: Outcome::default(),
            timeline,
        };
        scenario.jobs.iter().for_each(|job| machine.plan(job));
        machine
    }

    fn now(&self) -> Nanos {
        self.gpu.now()
    }

    fn has_gates(&self) -> bool {
        self.scenario.placement == Placement::Shared
    }

    fn schedule(&mut self, at: Nanos, due: Due) {
        self.agenda.push(Reverse((at, due)));
    }

    fn record(&mut self, record: impl FnOnce(&Self) -> Record) {
        if let Some(timeline) = self.timeline.take() {
            timeline(record(self));
            self.timeline = Some(timeline);
        }
    }

    /// Does all that is due before `end`.
    fn run_until(&mut self, end: Nanos) {
        loop {
            let next = self.agenda.peek().map_or(Nanos::MAX, |Reverse((at, _))| *at);
            if let Some(finished) = self.gpu.step(next.min(self.wake).min(end)) {
                if matches!(finished.op, Op::Run { .. }) && finished.tag != queues::WITHIN_GRAPH {
                    self.finished(&finished);
                }
            } else if self.now() >= end {
                return;
            } else if self.wake < next {
                self.outcome.idle_wakes += u64::from(self.busy_queues == 0);
                self.decide(Scheduler::advance);
            } else if let Some(Reverse((_, due))) = self.agenda.pop() {
                match due {
                    Due::Decision => self.deliver(),
                    Due::Join(job) => self.join(job),
                    Due::Change(job, change) => self.change(job, change),
                    Due::Leave(job) => self.leave(job),
                    Due::Thread(thread) => self.resume(thread),
                    Due::Retry(thread) => self.retry(thread),
                    Due::Allocate(process) => self.allocate(process, true),
                    Due::Moved(process) => self.end_move(process),
                    Due::Visit(queue) => self.visit(queue, false),
                    Due::Hurry(process) => {
                        self.processes[process].queues.clone().for_each(|queue| self.visit(queue, true))
                    }
                }
            }
        }
    }

    fn tell(&mut self, event: Event) {
        self.decide(|scheduler, now| scheduler.handle(now, event));
    }

    fn decide(&mut self, call: impl FnOnce(&mut Scheduler, Nanos)) {
        let began = self.outcome.cost.map(|_| Instant::now());
        call(&mut self.scheduler, self.gpu.now());
        if let (Some(cost), Some(began)) = (&mut self.outcome.cost, began) {
            cost.decisions += 1;
            cost.deciding_ns += began.elapsed().as_nanos() as Nanos;
        }
        self.collect();
    }

    /// Sends the scheduler's decisions on their way.
    fn collect(&mut self) {
        let (now, mut decisions) = (self.now(), std::mem::take(&mut self.fresh));
        self.wake = self.scheduler.next_wake().unwrap_or(Nanos::MAX);
        self.scheduler.take_decisions(&mut decisions);
        for decision in decisions.drain(..) {
            self.digest.add(now, &decision);
            let Decision::Notice(notice) = decision else {
                self.underway.push_back(decision);
                if self.has_gates() {
                    self.schedule(now + REACTION, Due::Decision);
                } else {
                    self.deliver();
                }
                continue;
            };
            self.record(|_| Record::Policy { at: now, kind: notice.kind().into(), text: notice.to_string() });
            self.messages.notice(now, &notice);
        }
        self.fresh = decisions;
    }

    fn deliver(&mut self) {
        match self.underway.pop_front() {
            Some(Decision::ClientMode { client, mode, stopped }) => self.set_mode(client as usize - 1, mode, stopped),
            Some(Decision::QueueMode { queue, mode }) => self.set_queue_mode(queue as usize - 1, mode),
            Some(Decision::Release { queue, waited, .. }) => self.released(queue as usize - 1, waited),
            Some(Decision::Terms { client, terms }) => self.set_terms(client as usize - 1, terms),
            Some(Decision::Notice(_)) | None => {}
        }
    }

    /// The scheduler forgets it when another policy takes over.
    fn keep_last_fault(&mut self) {
        let last = self.scheduler.status(self.now()).policy.last_fault;
        self.outcome.last_fault = last.or(self.outcome.last_fault.take());
    }

    fn finish(mut self) -> Outcome {
        let duration = self.scenario.duration;
        self.run_until(duration);
        (0..self.threads.len()).for_each(|thread| self.abandon(thread));
        self.messages.put_in(&mut self.outcome);
        let policy = self.scheduler.status(duration).policy;
        let streams: Vec<_> = self.tallies.into_iter().map(|tally| tally.finish(duration)).collect();
        let contexts = self.processes.iter().map(|process| process.context).chain(self.mps_server);
        let gpu_time: Nanos = contexts.map(|context| self.gpu.gpu_time(context)).sum();
        Outcome {
            streams,
            gpu_busy: gpu_time as f64 / duration as f64,
            fairness: jain(&self.jobs.iter().filter_map(|job| job.service(duration)).collect::<Vec<_>>()),
            faults: policy.faults,
            watchdog_hits: policy.watchdog_hits,
            ignored_actions: policy.ignored_actions,
            last_fault: policy.last_fault.or(self.outcome.last_fault),
            digest: self.digest.finish(),
            ..self.outcome
        }
    }
}
