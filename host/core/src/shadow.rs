//! A second scheduler that hears what a live one does, and whose decisions are compared and dropped.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::event::{Decision, Event};
use crate::policy::{Policy, StartError};
use crate::scheduler::Scheduler;
use crate::status::{GpuStatus, PolicyStatus};
use crate::types::*;

/// Past this many, further jobs' differences are not kept.
const MOST_DIFFERENCES: usize = 1024;

/// Something that a live scheduler heard or decided.
#[derive(Clone, Debug)]
pub enum Step {
    Event(Event),
    Allocation(ClientId, u64),
    Decision(Decision),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Otherwise {
    /// A queue with work had the one mode, and would have had the other.
    Mode { live: Mode, shadow: Mode },
    /// A launch that was let go would have been held.
    Hold,
    /// A launch that was held would have been let go.
    Release,
    /// An allocation would have been refused.
    Refuse,
}

/// One way in which the shadow would have treated one job otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub job: JobId,
    pub name: String,
    pub otherwise: Otherwise,
    pub times: u64,
    /// For how long in all, if it is one of modes.
    pub lasted: Nanos,
    /// When it first happened, from the shadow's start.
    pub first: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub gpu: String,
    pub policy: PolicyStatus,
    pub differences: Vec<Difference>,
}

type Key = (JobId, Otherwise);

pub struct Shadow {
    scheduler: Scheduler,
    began: Nanos,
    now: Nanos,
    /// The live scheduler's modes.
    clients: FxHashMap<ClientId, Mode>,
    queues: FxHashMap<QueueId, Mode>,
    /// The launches that the shadow let go at once, until the live scheduler lets them go.
    unheld: FxHashSet<(QueueId, Ticket)>,
    /// The differences of mode that hold at present, and since when.
    open: BTreeMap<Key, Nanos>,
    /// Whether a mode, or a queue's having work, has changed since they were found.
    stale: bool,
    differences: BTreeMap<Key, Difference>,
}

impl Shadow {
    /// `briefing` is the live scheduler's at this time.
    pub fn new(
        now: Nanos,
        mut scheduler: Scheduler,
        briefing: Vec<Step>,
        policy: Box<dyn Policy>,
        settings: &Pairs,
    ) -> Result<Self, StartError> {
        scheduler.stop_oversight();
        let (clients, queues, unheld, open, differences) = Default::default();
        let mut shadow = Self { scheduler, began: now, now, clients, queues, unheld, open, stale: true, differences };
        briefing.into_iter().for_each(|step| shadow.follow(now, step));
        shadow.scheduler.install(now, policy, settings)?;
        shadow.take_decisions();
        Ok(shadow)
    }

    /// Runs one round of the timers that are due by `until`. False means that there are none, and that time has come.
    pub fn catch_up(&mut self, until: Nanos) -> bool {
        let due = self.scheduler.next_wake().filter(|at| *at <= until);
        self.set_clock(due.unwrap_or(until));
        if due.is_some() {
            self.scheduler.advance(self.now);
            self.take_decisions();
        }
        due.is_some()
    }

    pub fn follow(&mut self, now: Nanos, step: Step) {
        self.set_clock(now);
        match step {
            Step::Event(event) => {
                self.stale |=
                    !matches!(event, Event::Completed { .. } | Event::Pending(..) | Event::Synchronized { .. });
                self.scheduler.handle(self.now, event);
            }
            Step::Allocation(client, bytes) => {
                if !self.scheduler.allow_allocation(self.now, client, bytes)
                    && let Some(state) = self.scheduler.world().clients.get(&client)
                {
                    self.count((state.client.job, Otherwise::Refuse));
                }
            }
            Step::Decision(Decision::ClientMode { client, mode, .. }) => {
                self.clients.insert(client, mode);
                self.stale = true;
            }
            Step::Decision(Decision::QueueMode { queue, mode, .. }) => {
                _ = match mode {
                    Some(mode) => self.queues.insert(queue, mode),
                    None => self.queues.remove(&queue),
                };
                self.stale = true;
            }
            Step::Decision(Decision::Release { queue, ticket, waited, .. }) => {
                self.follow_release(queue, ticket, waited)
            }
            Step::Decision(Decision::Terms { .. } | Decision::Notice(_)) => {}
        }
        self.take_decisions();
    }

    /// A launch runs when the live scheduler says, so the shadow must let it go too. They differ if one held it at all
    /// and the other did not.
    fn follow_release(&mut self, queue: QueueId, ticket: Ticket, waited: Nanos) {
        let was_unheld = self.unheld.remove(&(queue, ticket));
        let Some(job) = self.scheduler.world().queues.get(&queue).map(|state| state.queue.job) else { return };
        let is_held = self.scheduler.force_release(self.now, queue, ticket);
        self.take_decisions();
        self.unheld.remove(&(queue, ticket));
        if is_held && waited == 0 {
            self.count((job, Otherwise::Hold));
        } else if was_unheld && waited > 0 {
            self.count((job, Otherwise::Release));
        }
    }

    fn take_decisions(&mut self) {
        let mut decisions = Vec::new();
        self.scheduler.take_decisions(&mut decisions);
        for decision in decisions {
            match decision {
                Decision::Release { queue, ticket, waited: 0, .. } => drop(self.unheld.insert((queue, ticket))),
                Decision::ClientMode { .. } | Decision::QueueMode { .. } => self.stale = true,
                _ => {}
            }
        }
    }

    /// The two sides are compared only once all that happens at one time has been heard.
    fn set_clock(&mut self, now: Nanos) {
        if now > self.now && std::mem::take(&mut self.stale) {
            self.compare();
        }
        self.now = self.now.max(now);
    }

    fn compare(&mut self) {
        let world = self.scheduler.world();
        self.queues.retain(|queue, _| world.queues.contains_key(queue));
        self.clients.retain(|client, _| world.clients.contains_key(client));
        self.unheld.retain(|(queue, _)| world.queues.contains_key(queue));
        let differs = |Queue { id, client, job, .. }| {
            let live = self.queues.get(&id).or(self.clients.get(&client)).copied().unwrap_or_default();
            let shadow = world.mode_of(id);
            (live != shadow).then_some((job, Otherwise::Mode { live, shadow }))
        };
        let busy = world.queues.values().filter(|state| state.busy);
        let present: BTreeSet<_> = busy.filter_map(|state| differs(state.queue)).collect();
        let mut earlier = std::mem::take(&mut self.open);
        for key in present {
            let since = earlier.remove(&key).unwrap_or_else(|| {
                self.count(key);
                self.now
            });
            self.open.insert(key, since);
        }
        for (key, since) in earlier {
            self.differences.entry(key).and_modify(|difference| difference.lasted += self.now - since);
        }
    }

    fn count(&mut self, key @ (job, otherwise): Key) {
        if let Some(difference) = self.differences.get_mut(&key) {
            difference.times += 1;
        } else if self.differences.len() < MOST_DIFFERENCES && self.scheduler.term().is_some() {
            let (name, first) = (self.scheduler.world().jobs[&job].job.attributes.name.clone(), self.now - self.began);
            self.differences.insert(key, Difference { job, name, otherwise, times: 1, lasted: 0, first });
        }
    }

    pub fn is_ejected(&self) -> bool {
        self.scheduler.term().is_none()
    }

    pub fn findings(&self) -> Findings {
        let so_far = |(key, difference): (&Key, &Difference)| Difference {
            lasted: difference.lasted + self.open.get(key).map_or(0, |since| self.now - since),
            ..difference.clone()
        };
        let GpuStatus { device, policy, .. } = self.scheduler.status(self.now);
        Findings { gpu: device.uuid, policy, differences: self.differences.iter().map(so_far).collect() }
    }
}
