//! The scheduler: the live state, a policy, and the rules between them.

mod actions;
mod briefing;
mod events;
mod moves;
mod oversight;
mod report;
mod requests;
mod room;
mod succession;

use std::collections::VecDeque;

pub use self::report::Metrics;
pub use self::succession::Candidate;
use crate::cause::Cause;
use crate::event::{Decision, Event, Notice};
use crate::policy::{Action, Fault, Hook, Policy};
use crate::status::PolicyStatus;
use crate::tenure::{Appointment, Health, Stint, Tenure, TermId};
use crate::timers::Timers;
use crate::types::*;
use crate::world::{Asked, World};

/// The policy in charge, and what is needed to restart it.
struct Seat {
    term: TermId,
    policy: Box<dyn Policy>,
    setup: Setup,
    since: Nanos,
    /// When it last faulted, oldest first.
    faults: VecDeque<Nanos>,
    /// When it last faulted or was overruled.
    troubled_at: Option<Nanos>,
    worked: bool,
    /// Its mistakes that a [`Tenure`] has told of.
    told: Health,
}

/// Schedules one GPU. After any call, collect the decisions and note [`Self::next_wake`].
pub struct Scheduler {
    device: Device,
    placement: Placement,
    rules: Rules,
    world: World,
    /// Empty before the first policy and after an ejection.
    seat: Option<Seat>,
    standby: Option<Appointment>,
    /// Until the owner takes them.
    ejections: Vec<Tenure>,
    /// The last jobs to have left under the present policy.
    departed: VecDeque<Stint>,
    /// What each job had under the previous policy.
    last_stints: Vec<Stint>,
    /// Off in a shadow, whose decisions keep nobody waiting.
    oversees: bool,
    has_several_users: bool,
    /// A fault that `settle` has yet to recover from. No hook is called until it has.
    fault: Option<Fault>,
    actions: Vec<Action>,
    /// The hooks that made those, each with the index of its first.
    authors: VecDeque<(usize, Cause)>,
    timers: Timers,
    /// When each exempt job returns to the policy.
    exemptions: Timers,
    last_launch: LaunchId,
    last_request: RequestId,
    record: PolicyStatus,
    /// How often a metric has been set, and when last.
    metrics_set: (u64, Nanos),
}

impl Scheduler {
    pub fn new(device: Device, placement: Placement, rules: Rules) -> Self {
        Self {
            device,
            placement,
            rules,
            world: World::default(),
            seat: None,
            standby: None,
            ejections: Vec::new(),
            departed: VecDeque::new(),
            last_stints: Vec::new(),
            oversees: true,
            has_several_users: false,
            fault: None,
            actions: Vec::new(),
            authors: VecDeque::new(),
            timers: Timers::default(),
            exemptions: Timers::default(),
            last_launch: 0,
            last_request: 0,
            record: PolicyStatus::default(),
            metrics_set: (0, 0),
        }
    }

    pub fn handle(&mut self, now: Nanos, event: Event) {
        self.set_clock(now);
        self.on_event(event);
        self.settle();
    }

    /// Whether the client may allocate this much more. Always so unless the operator lets the policy refuse.
    pub fn allow_allocation(&mut self, now: Nanos, client: ClientId, bytes: u64) -> bool {
        self.set_clock(now);
        let job = self.world.clients.get(&client).map(|state| state.client.job);
        let allowed = match job {
            Some(job) if self.rules.refuse_allocations => self.tell(Hook::AllowAllocation(job, bytes)) != Some(false),
            _ => true,
        };
        self.settle();
        allowed
    }

    /// Fires the timers that are due, and runs the watchdog.
    pub fn advance(&mut self, now: Nanos) {
        self.set_clock(now);
        while let Some(token) = self.timers.pop_due(self.world.now) {
            self.tell(Hook::Timer(token));
            self.settle();
        }
        if self.oversees {
            self.oversee();
        }
    }

    /// When [`Self::advance`] next has something to do.
    pub fn next_wake(&self) -> Option<Nanos> {
        self.timers.first().map(|(at, _)| at).into_iter().chain(self.next_oversight().filter(|_| self.oversees)).min()
    }

    /// Says whether the policy has jobs of several users, on this GPU or others. One user's then cannot eject it.
    pub fn set_several_users(&mut self, several: bool) {
        self.has_several_users = several;
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn stop_oversight(&mut self) {
        self.oversees = false;
    }

    pub(crate) fn world(&self) -> &World {
        &self.world
    }

    /// Releases a launch, and says whether it was held.
    pub(crate) fn force_release(&mut self, now: Nanos, queue: QueueId, ticket: Ticket) -> bool {
        self.set_clock(now);
        let held = self.world.queues.get(&queue).and_then(|state| state.held.iter().find(|it| it.ticket == ticket));
        let Some(id) = held.map(|asked| asked.launch.id) else { return false };
        while let Some(asked) = self.world.unhold(queue, id) {
            self.start_unasked(asked, "");
        }
        self.settle();
        true
    }

    /// Appends the decisions so far, which must be carried out in order.
    pub fn take_decisions(&mut self, decisions: &mut Vec<Decision>) {
        decisions.append(&mut self.world.decisions);
    }

    fn set_clock(&mut self, now: Nanos) {
        self.world.now = self.world.now.max(now);
    }

    fn notify(&mut self, notice: Notice) {
        self.world.decisions.push(Decision::Notice(notice));
    }

    /// Calls a hook and gives its answer, or nothing if there is no policy or it faults. `settle` applies its actions.
    fn tell(&mut self, hook: Hook<'_>) -> Option<bool> {
        let seat = self.seat.as_mut().filter(|_| self.fault.is_none())?;
        let earlier = self.actions.len();
        match seat.policy.call(self.world.now, hook, &mut self.actions) {
            Ok(answer) => {
                if self.actions.len() > earlier {
                    self.authors.push_back((earlier, Cause { by: hook.name(), job: hook.job(), at: self.world.now }));
                }
                Some(answer)
            }
            Err(fault) => {
                self.actions.truncate(earlier);
                self.fault = Some(fault);
                None
            }
        }
    }

    /// Applies actions, recovers from faults and reviews held launches, until nothing is left to do. It terminates
    /// because each instance hears of a launch at most twice, and repeated faults eject the policy.
    fn settle(&mut self) {
        loop {
            if !self.actions.is_empty() {
                self.apply_actions();
            } else if let Some(fault) = self.fault.take() {
                self.recover(fault);
            } else if std::mem::take(&mut self.world.card.changed) && self.world.card.in_use {
                self.review_card();
            } else {
                self.world.publish();
                let Some(queue) = self.world.unsettled.pop_front() else { return };
                self.review_held(queue);
            }
        }
    }

    /// Releases a queue's held launches if its mode now lets them run, or in `ask` mode puts the next to the policy.
    fn review_held(&mut self, id: QueueId) {
        let Some(state) = self.world.queues.get(&id).filter(|state| !state.held.is_empty()) else { return };
        let untold = state.held.iter().position(|asked| !asked.told);
        match (self.world.mode_of(id), untold) {
            (Mode::Open | Mode::Gated, _) => self.release_through(id, LaunchId::MAX, self.world.cause_of(id).by),
            (Mode::Ask, Some(index)) => {
                let asked = &mut self.world.queue(id).held[index];
                asked.told = true;
                let launch = asked.launch.clone();
                let hook = Hook::Launch(&launch);
                if self.tell(hook) == Some(true) {
                    self.release_through(id, launch.id, hook.name());
                }
                self.world.unsettled.push_back(id);
            }
            _ => {}
        }
    }

    /// Releases a queue's held launches up to `through`. The policy gets `launch-started` for the others that it knows.
    fn release_through(&mut self, queue: QueueId, through: LaunchId, by: &'static str) {
        while let Some(asked) = self.world.unhold(queue, through) {
            if asked.launch.id == through { self.world.release(asked, by) } else { self.start_unasked(asked, by) }
        }
    }

    fn start_unasked(&mut self, asked: Asked, by: &'static str) {
        if asked.told {
            self.tell(Hook::LaunchStarted(&asked.launch));
        }
        self.world.release(asked, by);
    }
}
