//! A policy made from a closure, a scheduler with a clock, and random steps and policies for it.

use std::sync::Arc;

use cugate_core::*;
use proptest::prelude::*;

pub const MAX_HOLD: Nanos = 100 * MILLISECOND;

type Behaviour = Box<dyn FnMut(Hook<'_>, &mut Vec<Action>) -> Result<bool, Fault> + Send>;

pub struct Scripted {
    pub description: Description,
    pub saved: Vec<u8>,
    behaviour: Behaviour,
}

pub fn policy(
    name: &str,
    behaviour: impl FnMut(Hook<'_>, &mut Vec<Action>) -> Result<bool, Fault> + Send + 'static,
) -> Box<Scripted> {
    let description = Description { name: name.into(), ..Description::default() };
    Box::new(Scripted { description, saved: Vec::new(), behaviour: Box::new(behaviour) })
}

/// Puts the chosen jobs in one mode, and holds every launch that it is asked about.
pub fn stubborn(mode: Mode, chosen: fn(JobId) -> bool) -> Box<Scripted> {
    policy("stubborn", move |hook, actions| {
        if let Hook::JobJoined(job) = hook {
            actions.extend(chosen(job.id).then_some(Action::SetJobMode(job.id, mode)));
        }
        Ok(!matches!(hook, Hook::Launch(_)))
    })
}

impl Policy for Scripted {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sha256(&self) -> &str {
        &self.description.name
    }

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        Ok(())
    }

    fn call(&mut self, _: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        (self.behaviour)(hook, actions)
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(self.saved.clone())
    }
}

const CLIENTS: u32 = 4;
const JOBS: u32 = 3;
const QUEUES: u32 = 8;

/// One thing that happens to a scheduler. Its ids may be unknown or in use already.
#[derive(Clone, Debug)]
pub enum Step {
    Join(ClientId),
    Leave(ClientId),
    Open(QueueId),
    Close(QueueId),
    Busy(QueueId),
    Idle(QueueId),
    Ask(QueueId),
    Complete(QueueId, Ticket),
    Waits(QueueId, QueueId),
    Synchronize(ClientId),
    Memory(ClientId, u64),
    Allocate(ClientId),
    Change(JobId, i32),
    Hint(JobId, u8, u8),
    Begin(ClientId, u64),
    End(ClientId, u64),
    Pending(QueueId, u32),
    OtherGpus(JobId, usize),
    Swap(u64),
    Wait(Nanos),
}

pub fn client_of(queue: QueueId) -> ClientId {
    queue % CLIENTS + 1
}

/// Each step is drawn from one seed, which is many times faster than `prop_oneof` in an unoptimised proptest.
pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(any::<u64>().no_shrink().prop_map(random_step), 0..400)
}

fn random_step(seed: u64) -> Step {
    let mut random = fastrand::Rng::with_seed(seed);
    let (job, client, queue) = (random.u32(1..=JOBS), random.u32(1..=CLIENTS), random.u32(1..=QUEUES));
    match random.u8(..59) {
        0..16 => Step::Ask(queue),
        16..24 => Step::Open(queue),
        24..28 => Step::Join(client),
        28..32 => Step::Busy(queue),
        32..36 => Step::Idle(queue),
        36..40 => Step::Complete(queue, random.u64(..200)),
        40..44 => Step::Wait(random.u64(..MAX_HOLD / 2)),
        44 => Step::Leave(client),
        45 => Step::Close(queue),
        46 => Step::Waits(queue, random.u32(1..=QUEUES)),
        47 => Step::Synchronize(client),
        48 => Step::Memory(client, random.u64(..3)),
        49 => Step::Allocate(client),
        50 => Step::Change(job, random.i32(-3..3)),
        51 => Step::Hint(job, random.u8(..2), random.u8(..9)),
        52 | 53 => Step::Begin(client, random.u64(..3)),
        54 => Step::End(client, random.u64(..3)),
        55 | 56 => Step::Pending(queue, random.u32(..3)),
        57 => Step::OtherGpus(job, random.usize(..3)),
        _ => Step::Swap(random.u64(..)),
    }
}

/// Acts on ids that may be unknown, stale or already released, and sets absurd timers.
pub fn random_policy(seed: u64) -> Box<Scripted> {
    let (mut random, mut last) = (fastrand::Rng::with_seed(seed), 0);
    let traps_one_in = [u32::MAX, u32::MAX, 400, 30][random.usize(..4)];
    policy("random", move |hook, actions| {
        if let Hook::Launch(launch) = hook {
            last = launch.id;
        }
        while random.u8(..5) < 2 {
            let mode = [Mode::Open, Mode::Gated, Mode::Closed, Mode::Closed, Mode::Ask, Mode::Ask][random.usize(..6)];
            actions.push(match random.u8(..6) {
                0 | 1 => Action::SetJobMode(random.u32(..5), mode),
                2 => Action::SetQueueMode(random.u32(..=QUEUES + 1), random.bool().then_some(mode)),
                3 => Action::Release((last + 1).saturating_sub(random.u64(..8))),
                4 => {
                    Action::SetTimer { token: random.u32(..3), delay: [0, MAX_HOLD / 3, Nanos::MAX][random.usize(..3)] }
                }
                _ => Action::CancelTimer(random.u32(..3)),
            });
        }
        if random.u32(..traps_one_in) == 0 { Err(Fault("on purpose".into())) } else { Ok(random.u8(..3) == 0) }
    })
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub now: Nanos,
    /// Every decision so far, with its time.
    pub decisions: Vec<(Nanos, Decision)>,
    /// The ticket of the next [`Step::Ask`].
    pub next_ticket: Ticket,
}

impl Rig {
    pub fn new(policy: Box<dyn Policy>) -> Self {
        Self::under(Rules { max_hold: MAX_HOLD, refuse_allocations: true, ..Rules::default() }, policy)
    }

    pub fn under(rules: Rules, policy: Box<dyn Policy>) -> Self {
        let mut rig = Self {
            scheduler: Scheduler::new(Device::default(), Placement::Shared, rules),
            now: 0,
            decisions: Vec::new(),
            next_ticket: 1,
        };
        rig.install(policy).unwrap();
        rig
    }

    fn collect(&mut self) {
        let mut decisions = Vec::new();
        self.scheduler.take_decisions(&mut decisions);
        self.decisions.extend(decisions.into_iter().map(|decision| (self.now, decision)));
    }

    pub fn install(&mut self, policy: Box<dyn Policy>) -> Result<(), StartError> {
        let installed = self.scheduler.install(self.now, policy, &Vec::new());
        self.collect();
        installed
    }

    pub fn send(&mut self, event: Event) {
        self.scheduler.handle(self.now, event);
        self.collect();
    }

    /// Lets time pass, waking the scheduler only when it asks.
    pub fn wait(&mut self, time: Nanos) {
        let until = self.now + time;
        while let Some(at) = self.scheduler.next_wake().filter(|at| *at <= until) {
            self.now = self.now.max(at);
            self.scheduler.advance(self.now);
            self.collect();
        }
        self.now = until;
    }

    pub fn join(&mut self, job: JobId, client: ClientId, user: u32) {
        let client = Client { id: client, job, name: "client".into(), pid: 0, mps: false };
        self.send(Event::ClientJoined { job: Job { id: job, user, ..Job::default() }, client });
    }

    pub fn open(&mut self, client: ClientId, queue: QueueId) {
        self.send(Event::QueueOpened { queue, client, thread: 1, cuda_priority: 0 });
    }

    /// A job with one client and one queue, all with this id.
    pub fn simple_job(&mut self, id: u32, user: u32) {
        self.join(id, id, user);
        self.open(id, id);
    }

    /// The launch's estimate is its ticket, so that a test can match a hook to a decision.
    pub fn ask(&mut self, queue: QueueId, ticket: Ticket) {
        self.send(Event::Ask { queue, ticket, thread: 1, shape: Arc::default(), estimate: ticket });
    }

    /// `successor` makes the policy for a swap from its seed. A successor that fails to start is passed over.
    pub fn take(&mut self, step: Step, successor: impl FnOnce(u64) -> Box<dyn Policy>) {
        match step {
            Step::Join(client) => self.join(client.min(JOBS), client, client.min(JOBS) % 2),
            Step::Leave(client) => self.send(Event::ClientLeft(client)),
            Step::Open(queue) => self.open(client_of(queue), queue),
            Step::Close(queue) => self.send(Event::QueueClosed(queue)),
            Step::Busy(queue) => self.send(Event::Busy(queue)),
            Step::Idle(queue) => self.send(Event::Idle(queue)),
            Step::Ask(queue) => {
                self.ask(queue, self.next_ticket);
                self.next_ticket += 1;
            }
            Step::Complete(queue, through) => self.send(Event::Completed { queue, launches: 1, gpu_time: 5, through }),
            Step::Waits(queue, other) => self.send(Event::Waits { queue, other }),
            Step::Synchronize(client) => self.send(Event::Synchronized { client, thread: 1 }),
            Step::Memory(client, bytes) => self.send(Event::Memory { client, bytes }),
            Step::Allocate(client) => {
                self.scheduler.allow_allocation(self.now, client, 1);
                self.collect();
            }
            Step::Change(job, priority) => {
                self.send(Event::JobChanged(job, Attributes { priority, ..Attributes::default() }));
            }
            Step::Hint(job, key, value) => {
                self.send(Event::Hint { job, key: key.to_string(), value: value.to_string() });
            }
            Step::Begin(client, number) => {
                self.send(Event::RequestBegan(client, Opening { number, allowed: Some(number), ..Opening::default() }));
            }
            Step::End(client, number) => self.send(Event::RequestEnded(client, number)),
            Step::Pending(queue, launches) => self.send(Event::Pending(queue, Pending { launches, time: 7 })),
            Step::OtherGpus(job, count) => self.send(Event::OtherGpus(job, vec!["GPU".into(); count])),
            Step::Swap(seed) => drop(self.install(successor(seed))),
            Step::Wait(time) => self.wait(time),
        }
    }

    /// The times and tickets of a queue's releases.
    pub fn releases(&self, of: QueueId) -> Vec<(Nanos, Ticket)> {
        let release = |(at, decision): &(Nanos, Decision)| match decision {
            Decision::Release { queue, ticket, .. } if *queue == of => Some((*at, *ticket)),
            _ => None,
        };
        self.decisions.iter().filter_map(release).collect()
    }

    pub fn mode(&self, of: ClientId) -> Mode {
        let mode = |(_, decision): &(Nanos, Decision)| match decision {
            Decision::ClientMode { client, mode, .. } if *client == of => Some(*mode),
            _ => None,
        };
        self.decisions.iter().rev().find_map(mode).unwrap_or(Mode::Open)
    }

    pub fn record(&self) -> status::PolicyStatus {
        self.scheduler.status(self.now).policy
    }
}
