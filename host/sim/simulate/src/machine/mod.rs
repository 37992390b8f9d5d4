//! One GPU with its scheduler and its clients: the loop that moves virtual time, and the scheduler's side of it.

mod application;
mod cluster;
mod jobs;
mod marks;
mod memory;
mod queues;
mod results;
mod thread;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

use cugate_core::*;
use cugate_sim_gpu::{ContextId, Gpu, Op};
use cugate_trace::{Gauges, Reason, Record};
use rustc_hash::FxHashMap;

pub use self::cluster::Cluster;
use self::cluster::Signal;
use crate::messages::Messages;
use crate::outcome::{Digest, Outcome};
use crate::scenario::Scenario;
use crate::tally::Tally;

/// From a client's event to the effect of the arbiter's answer. Embedded, it takes no time.
const REACTION: Nanos = 40 * MICROSECOND;

/// Something that is due at a time. The numbers are indices in the machine's tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// The oldest decision reaches its client.
    Decision,
    Join(usize),
    Change(usize, usize),
    Leave(usize),
    /// A job has run out of memory on another GPU.
    Fail(usize),
    Thread(usize),
    /// A throttled thread has waited long enough.
    Retry(usize),
    /// The monitor visits a queue.
    Visit(usize),
    /// A process has begun to hold a thread, so its monitor visits every busy queue.
    Hurry(usize),
    /// A process takes its memory.
    Allocate(usize),
    /// Its memory has been copied.
    Moved(usize),
}

struct Machine<'a, 't> {
    scenario: &'a Scenario,
    /// Which of its GPUs this is.
    place: usize,
    /// What names the GPU in a trace, and before a message.
    name: String,
    prefix: String,
    /// How many clients the GPUs before it have.
    earlier_clients: u32,
    /// For the other GPUs.
    signals: Vec<Signal>,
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
    threads: Vec<thread::Thread<'a>>,
    busy_queues: usize,
    /// The bytes of the card that are taken.
    taken: u64,
    /// How many jobs each user has, on any GPU.
    users: FxHashMap<u32, usize>,
    tallies: Vec<Tally>,
    digest: Digest,
    outcome: Outcome,
    /// The cluster lends it these two while it runs.
    messages: Messages,
    timeline: Option<&'t mut dyn FnMut(Record)>,
    gauges: Gauges,
}

fn id(index: usize) -> u32 {
    index as u32 + 1
}

fn uuid(place: usize) -> String {
    format!("GPU-00000000-0000-0000-0000-{place:012x}")
}

impl<'a> Machine<'a, '_> {
    fn new(scenario: &'a Scenario, rules: Rules, place: usize, earlier_clients: u32) -> Self {
        let spec = scenario.gpu;
        let device = Device {
            uuid: uuid(place),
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
            place,
            name: if scenario.gpus > 1 { format!("simulated {place}") } else { "simulated".into() },
            prefix: if scenario.gpus > 1 { format!("GPU {place}: ") } else { String::new() },
            earlier_clients,
            signals: Vec::new(),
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
            taken: 0,
            users: FxHashMap::default(),
            tallies: Vec::new(),
            digest: Digest::default(),
            messages: Messages::default(),
            outcome: Outcome::default(),
            timeline: None,
            gauges: Gauges::default(),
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
            let mut record = record(self);
            record.client_mut().into_iter().for_each(|client| *client += self.earlier_clients);
            timeline(record);
            self.timeline = Some(timeline);
        }
    }

    fn reason(&self, cause: Cause) -> Reason {
        Reason::of(cause, &self.scheduler)
    }

    /// Nothing happens before this time.
    fn next_event(&self) -> Nanos {
        let next = self.agenda.peek().map_or(Nanos::MAX, |Reverse((at, _))| *at);
        next.min(self.wake).min(self.gpu.next_event().unwrap_or(Nanos::MAX)).max(self.now())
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
                    Due::Fail(job) => self.fail(job),
                    Due::Thread(thread) => self.resume(thread),
                    Due::Retry(thread) => self.retry(thread),
                    Due::Allocate(process) => self.allocate(process, true),
                    Due::Moved(process) => self.end_move(process),
                    Due::Visit(queue) => self.visit(queue, false),
                    Due::Hurry(process) => {
                        self.processes[process].busy.clone().into_iter().for_each(|queue| self.visit(queue, true))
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
            self.record(|it| Record::Policy {
                at: now,
                kind: notice.kind().into(),
                text: format!("{}{notice}", it.prefix),
            });
            self.messages.notice(now, &self.prefix, &notice);
        }
        self.fresh = decisions;
        if let Some(timeline) = &mut self.timeline {
            self.gauges.sample(now, &self.scheduler, &self.name).into_iter().for_each(timeline);
        }
    }

    fn deliver(&mut self) {
        match self.underway.pop_front() {
            Some(Decision::ClientMode { client, mode, stopped, cause }) => {
                self.set_mode(client as usize - 1, mode, stopped, cause)
            }
            Some(Decision::QueueMode { queue, mode, cause }) => self.set_queue_mode(queue as usize - 1, mode, cause),
            Some(Decision::Release { queue, waited, held_by, released_by, .. }) => {
                self.released(queue as usize - 1, waited, held_by, released_by)
            }
            Some(Decision::Terms { client, terms }) => self.set_terms(client as usize - 1, terms),
            Some(Decision::Notice(_)) | None => {}
        }
    }
}
