//! A policy made from a closure, and a scheduler with a clock.

use std::sync::Arc;

use cugate_core::*;

pub const MAX_HOLD: Nanos = 100 * MILLISECOND;

type Behaviour = Box<dyn FnMut(Hook<'_>, &mut Vec<Request>) -> Result<bool, Fault> + Send>;

pub struct Scripted {
    pub description: Description,
    pub saved: Vec<u8>,
    behaviour: Behaviour,
}

pub fn policy(
    name: &str,
    behaviour: impl FnMut(Hook<'_>, &mut Vec<Request>) -> Result<bool, Fault> + Send + 'static,
) -> Box<Scripted> {
    let description = Description { name: name.into(), ..Description::default() };
    Box::new(Scripted { description, saved: Vec::new(), behaviour: Box::new(behaviour) })
}

/// Puts the chosen jobs in one mode, and holds every launch that it is asked about.
pub fn stubborn(mode: Mode, chosen: fn(JobId) -> bool) -> Box<Scripted> {
    policy("stubborn", move |hook, requests| {
        if let Hook::JobJoined(job) = hook {
            requests.extend(chosen(job.id).then_some(Request::SetJobMode(job.id, mode)));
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

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Request>) -> Result<(), StartError> {
        Ok(())
    }

    fn call(&mut self, _: Nanos, hook: Hook<'_>, requests: &mut Vec<Request>) -> Result<bool, Fault> {
        (self.behaviour)(hook, requests)
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(self.saved.clone())
    }
}

pub struct Rig {
    pub scheduler: Scheduler,
    pub now: Nanos,
    /// Every action so far, with its time.
    pub actions: Vec<(Nanos, Action)>,
}

impl Rig {
    pub fn new(policy: Box<Scripted>) -> Self {
        let rules = Rules { max_hold: MAX_HOLD, ..Rules::default() };
        let mut rig = Self {
            scheduler: Scheduler::new(Device::default(), Placement::Shared, rules),
            now: 0,
            actions: Vec::new(),
        };
        rig.install(policy).unwrap();
        rig
    }

    fn collect(&mut self) {
        let mut actions = Vec::new();
        self.scheduler.take_actions(&mut actions);
        self.actions.extend(actions.into_iter().map(|action| (self.now, action)));
    }

    pub fn install(&mut self, policy: Box<Scripted>) -> Result<(), StartError> {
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
        let client = Client { id: client, job, name: "client".into(), pid: 0 };
        self.send(Event::ClientJoined { job: Job { id: job, user, attributes: Attributes::default() }, client });
    }

    pub fn open(&mut self, client: ClientId, queue: QueueId) {
        self.send(Event::QueueOpened { queue, client, thread: 1, cuda_priority: 0 });
    }

    /// A job with one client and one queue, all with this id.
    pub fn simple_job(&mut self, id: u32, user: u32) {
        self.join(id, id, user);
        self.open(id, id);
    }

    pub fn ask(&mut self, queue: QueueId, ticket: Ticket) {
        self.send(Event::Ask { queue, ticket, thread: 1, shape: Arc::default(), estimate: 0 });
    }

    /// The times and tickets of a queue's releases.
    pub fn releases(&self, of: QueueId) -> Vec<(Nanos, Ticket)> {
        let release = |(at, action): &(Nanos, Action)| match action {
            Action::Release { queue, ticket, .. } if *queue == of => Some((*at, *ticket)),
            _ => None,
        };
        self.actions.iter().filter_map(release).collect()
    }

    pub fn mode(&self, of: ClientId) -> Mode {
        let mode = |(_, action): &(Nanos, Action)| match action {
            Action::ClientMode { client, mode, .. } if *client == of => Some(*mode),
            _ => None,
        };
        self.actions.iter().rev().find_map(mode).unwrap_or(Mode::Open)
    }

    pub fn record(&self) -> status::PolicyStatus {
        self.scheduler.status(self.now).policy
    }
}
