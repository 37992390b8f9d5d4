//! Sets modes, and lets a member through before the watchdog would.

use super::{Alarms, Id, Map};
use crate::{MICROSECOND, Mode, Nanos, Setup, host};

/// The watchdog counts no opening under 200 µs as progress.
const SHORTEST_OPENING: Nanos = 300 * MICROSECOND;
/// The least opening in each half `max-hold`, as a fraction of that time and of an equal share. Any two `max-hold`s
/// contain three such spans, which clears the watchdog's default floor of 1%.
const FLOOR: f64 = 0.015;

/// What a policy sets the modes of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Members {
    /// Ids are those of jobs.
    Jobs,
    /// Ids are those of queues.
    Queues,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Free {
        since: Nanos,
    },
    Blocked,
    /// Overdue, and let through against the policy's wish until its alarm.
    Forced,
}

struct Member {
    wanted: Mode,
    applied: Mode,
    /// It has work that `closed` or `ask` keeps back.
    waiting: bool,
    spared: bool,
    flow: Flow,
    /// It has run out of work since it was last blocked.
    rested: bool,
    /// By `due` it must have had enough of either: time free that the watchdog is sure to count, or GPU time.
    due: Nanos,
    progress: Nanos,
    gpu_time: Nanos,
}

/// Sets modes, and stays clear of the watchdog at its default `--min-progress`.
///
/// In each half of `--max-hold`, a member that waits is due 1.5% of that time, divided among those that wait. One that
/// has had less is gated for that long, whatever the policy wants.
///
/// It collects changes, and [`flush`](Self::flush) applies what is left of them at the end of a hook. An id that was not
/// added is ignored.
pub struct Modes {
    kind: Members,
    longest_block: Nanos,
    members: Map<Id, Member>,
    blocked: usize,
    changed: Vec<Id>,
    alarms: Alarms,
}

impl Modes {
    /// It has no members yet.
    pub fn new(setup: &Setup, kind: Members) -> Self {
        let (members, alarms) = (Map::default(), Alarms::default());
        Self { kind, longest_block: setup.max_hold / 2, members, blocked: 0, changed: Vec::new(), alarms }
    }

    /// A new member is open, and has no work.
    pub fn add(&mut self, id: Id) {
        let (wanted, flow) = (Mode::Open, Flow::Free { since: host::now() });
        let (waiting, spared, due, progress, gpu_time) = Default::default();
        let member = Member { wanted, applied: wanted, waiting, spared, flow, rested: true, due, progress, gpu_time };
        self.members.entry(id).or_insert(member);
    }

    /// Call it when the member is gone. Its mode is left as it is.
    pub fn remove(&mut self, id: Id) {
        self.blocked -= usize::from(self.members.remove(&id).is_some_and(|member| member.flow == Flow::Blocked));
        self.alarms.set(id, None);
    }

    /// The mode that the member is to have, unless it is overdue.
    pub fn want(&mut self, id: Id, mode: Mode) {
        self.change(id, |member| std::mem::replace(&mut member.wanted, mode) != mode);
    }

    /// Says whether the member has work that its mode may be keeping back.
    pub fn set_waiting(&mut self, id: Id, waiting: bool) {
        self.change(id, |member| std::mem::replace(&mut member.waiting, waiting) != waiting);
    }

    /// Call it in `completed`. Without it, only openings that are long, or outlast the member's work, put off a forced one.
    pub fn charge(&mut self, id: Id, gpu_time: Nanos) {
        self.members.entry(id).and_modify(|member| member.gpu_time = member.gpu_time.saturating_add(gpu_time));
    }

    /// A spared member is gated where it would be closed.
    pub fn spare(&mut self, id: Id, spared: bool) {
        self.change(id, |member| std::mem::replace(&mut member.spared, spared) != spared);
    }

    fn change(&mut self, id: Id, differs: impl FnOnce(&mut Member) -> bool) {
        if self.members.get_mut(&id).is_some_and(differs) {
            self.changed.push(id);
        }
    }

    /// Call it in the `timer` hook with every token, and then flush.
    pub fn timer(&mut self, token: u32) {
        let (now, opening) = (host::now(), self.opening());
        for id in self.alarms.take(token) {
            let Some(member) = self.members.get_mut(&id) else { continue };
            if member.flow == Flow::Blocked {
                self.blocked -= 1;
                member.flow = Flow::Forced;
                self.alarms.set(id, Some(now + opening));
            } else {
                (member.flow, member.due) = (Flow::Free { since: now }, 0);
            }
            self.changed.push(id);
        }
    }

    fn opening(&self) -> Nanos {
        // The watchdog's equal share is among all jobs, which are at least as many.
        SHORTEST_OPENING.max((self.longest_block as f64 * FLOOR) as Nanos / self.blocked.max(1) as Nanos)
    }

    /// Tells the host of the modes that have changed. Call it at the end of each hook that changed anything.
    pub fn flush(&mut self) {
        if self.changed.is_empty() {
            return;
        }
        let (now, opening) = (host::now(), self.opening());
        for id in self.changed.drain(..) {
            let Some(member) = self.members.get_mut(&id) else { continue };
            let keeps_back = matches!(member.wanted, Mode::Closed | Mode::Ask);
            let let_through = keeps_back && (member.spared || member.flow == Flow::Forced);
            let mode = if let_through { Mode::Gated } else { member.wanted };
            member.rested |= !member.waiting;
            match (member.flow, keeps_back && !let_through && member.waiting) {
                (Flow::Free { since }, true) => {
                    let least = if std::mem::take(&mut member.rested) { SHORTEST_OPENING } else { opening };
                    member.progress += Some(now - since).filter(|&free| free >= least).unwrap_or(0);
                    if member.due == 0 || member.progress.max(member.gpu_time) >= opening {
                        (member.due, member.progress, member.gpu_time) = (now.saturating_add(self.longest_block), 0, 0);
                    }
                    member.flow = Flow::Blocked;
                    self.blocked += 1;
                    self.alarms.set(id, Some(member.due));
                }
                (Flow::Blocked, false) => {
                    member.flow = Flow::Free { since: now };
                    self.blocked -= 1;
                    self.alarms.set(id, None);
                }
                _ => {}
            }
            if std::mem::replace(&mut member.applied, mode) != mode {
                match self.kind {
                    Members::Jobs => host::set_job_mode(id, mode),
                    Members::Queues => host::set_queue_mode(id, Some(mode)),
                }
            }
        }
    }
}
