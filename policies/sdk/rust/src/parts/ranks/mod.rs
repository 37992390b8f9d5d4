//! Strict priority between classes of members.

mod classes;

use std::collections::{BTreeMap, BTreeSet};

use super::presence::Presence;
use super::relief::{Account, Relief};
use super::turns::Turns;
use super::{Alarms, Id, Map, Members, Modes, Timer, Tuning};
use crate::{Nanos, Setup, host};

/// Higher goes first. Members of one rank are a class.
pub type Rank = i64;

/// A rank that puts the least value first, such as the earliest deadline. It is always above 0.
pub fn least_first(value: u64) -> Rank {
    Rank::MAX.saturating_sub_unsigned(value).max(1)
}

struct Member {
    rank: Rank,
    weight: u32,
    presence: Presence,
    /// It is busy, or expected to be again in a moment.
    claims: bool,
}

struct Class {
    turns: Turns,
    account: Account,
}

/// Classes, turns by weight with credit, and the minimum share, on [`Modes`].
///
/// The highest class with work runs, and the rest are closed. The top class is open, since nothing can take the GPU
/// from it; a lower one is gated, and its members take turns. For turns alone, give all one rank and
/// [gate the top](Self::gate_top).
///
/// Each method applies its modes before it returns, and ignores an id that was not [put](Self::put).
/// [`Ranked`](super::Ranked) makes all these calls for a policy that ranks jobs.
pub struct Ranks {
    tuning: Tuning,
    /// Whichever of its two is in force.
    turn: Nanos,
    modes: Modes,
    members: Map<Id, Member>,
    classes: BTreeMap<Rank, Class>,
    busy: BTreeSet<Rank>,
    /// The classes that are open and gated. Every other is closed.
    free: Option<Rank>,
    running: Option<Rank>,
    gate_top: bool,
    relief: Relief,
    lingering: Alarms,
    turn_timer: Timer,
    relief_timer: Timer,
}

impl Ranks {
    /// It has no members yet.
    pub fn new(setup: &Setup, kind: Members, tuning: Tuning) -> Self {
        Self {
            tuning,
            turn: tuning.turn,
            modes: Modes::new(setup, kind),
            members: Map::default(),
            classes: BTreeMap::new(),
            busy: BTreeSet::new(),
            free: None,
            running: None,
            gate_top: false,
            relief: Relief::new(tuning.min_share, tuning.period),
            lingering: Alarms::default(),
            turn_timer: Timer::default(),
            relief_timer: Timer::default(),
        }
    }

    /// How many members there are.
    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// Nothing if it is no member.
    pub fn rank(&self, id: Id) -> Option<Rank> {
        self.members.get(&id).map(|member| member.rank)
    }

    /// A clock that stands still while the member's class has work and is closed. Each class has its own.
    pub fn open_clock(&self, id: Id) -> Nanos {
        let (now, class) = (host::now(), self.rank(id).and_then(|rank| self.classes.get(&rank)));
        now - class.map_or(0, |class| class.account.kept_in_all(now))
    }

    /// Treats the top class as any other, for a policy that must be able to stop everyone.
    pub fn gate_top(&mut self, gated: bool) {
        if std::mem::replace(&mut self.gate_top, gated) != gated {
            self.settle();
        }
    }

    /// Call it with [`sharing::under_mps`](crate::sharing::under_mps) whenever a client joins or leaves.
    pub fn set_under_mps(&mut self, under_mps: bool) {
        let turn = if under_mps { self.tuning.mps_turn } else { self.tuning.turn };
        if std::mem::replace(&mut self.turn, turn) != turn {
            for rank in self.classes.keys().copied().collect::<Vec<_>>() {
                self.in_class(rank, |turns, now, modes| turns.set_turn(turn, now, modes));
            }
            self.settle();
        }
    }

    /// Adds a member, or changes its rank and weight.
    pub fn put(&mut self, id: Id, rank: Rank, weight: u32) {
        self.members.entry(id).or_insert_with(|| {
            self.modes.add(id);
            Member { rank, weight, presence: Presence::default(), claims: false }
        });
        self.place(id, rank, weight, Account::new(host::now()));
        self.settle();
    }

    /// Gives members new ranks and weights in one step, for ranks that change as the work goes on.
    ///
    /// Unlike with [`put`](Self::put), a member that founds a class brings along its claim to the minimum share. So it
    /// gets that share even if no rank of its lasts for a period.
    pub fn shift(&mut self, changes: impl IntoIterator<Item = (Id, Rank, u32)>) {
        let mut changed = false;
        for (id, rank, weight) in changes {
            let Some(member) = self.members.get(&id).filter(|it| (it.rank, it.weight) != (rank, weight)) else {
                continue;
            };
            let (old, claims) = (member.rank, member.claims);
            self.place(id, rank, weight, self.classes[&old].account);
            if !self.classes.contains_key(&old) {
                if claims {
                    self.relief.redirect(old, rank);
                }
                self.running = self.running.map(|running| if running == old { rank } else { running });
            }
            changed = true;
        }
        if changed {
            self.settle();
        }
    }

    /// A [`put`](Self::put) that keeps the weight.
    pub fn set_rank(&mut self, id: Id, rank: Rank) {
        if let Some(member) = self.members.get(&id).filter(|member| member.rank != rank) {
            self.put(id, rank, member.weight);
        }
    }

    /// Call it when the member is gone.
    pub fn remove(&mut self, id: Id) {
        let Some(member) = self.members.remove(&id) else { return };
        self.in_class(member.rank, |turns, now, modes| turns.remove(id, now, modes));
        self.modes.remove(id);
        self.lingering.set(id, None);
        self.settle();
    }

    /// Call it when the member gets work, and when that runs out.
    pub fn set_busy(&mut self, id: Id, busy: bool) {
        let linger = self.tuning.linger;
        self.modes.set_waiting(id, busy);
        if let Some(rank) = self.rank(id).filter(|_| !busy) {
            self.relief.boundary(rank, host::now());
        }
        self.update(id, |presence, now| presence.set_busy(busy, now, linger));
    }

    /// Acts on a `request` hint, and ignores any other.
    pub fn hint(&mut self, id: Id, key: &str, value: &str) {
        if key == "request" {
            self.set_in_request(id, value == "begin");
        }
    }

    /// While a member is in a request, gaps of up to 20 ms in its work keep lower classes closed.
    pub fn set_in_request(&mut self, id: Id, in_request: bool) {
        self.update(id, |presence, _| presence.in_request = in_request);
    }

    /// A spared member is never closed.
    pub fn spare(&mut self, id: Id, spared: bool) {
        self.modes.spare(id, spared);
        self.modes.flush();
    }

    /// Call it in `completed`.
    pub fn charge(&mut self, id: Id, gpu_time: Nanos, launches: u32) {
        let Some(class) = self.members.get(&id).and_then(|member| self.classes.get_mut(&member.rank)) else { return };
        class.account.used += gpu_time;
        self.modes.charge(id, gpu_time);
        class.turns.charge(id, gpu_time, launches, host::now(), &mut self.modes);
        self.finish();
    }

    /// Call it in the `timer` hook with every token.
    pub fn timer(&mut self, token: u32) {
        self.modes.timer(token);
        for id in self.lingering.take(token) {
            self.claim(id, false);
        }
        if let (true, Some(rank)) = (self.turn_timer.fired(token), self.running) {
            self.in_class(rank, Turns::end_turn);
        }
        if self.relief_timer.fired(token) {
            self.relief.timer(host::now(), self.classes.iter_mut().map(|(rank, class)| (*rank, &mut class.account)));
        }
        self.settle();
    }

    fn update(&mut self, id: Id, change: impl FnOnce(&mut Presence, Nanos)) {
        let (now, Some(member)) = (host::now(), self.members.get_mut(&id)) else { return };
        change(&mut member.presence, now);
        let (busy, grace) = (member.presence.busy, member.presence.grace(self.tuning.linger));
        let outranks = self.classes.first_key_value().is_some_and(|(lowest, _)| *lowest < member.rank);
        let lingers = !busy && grace > 0 && outranks && (member.claims || member.presence.in_request);
        self.lingering.set(id, lingers.then(|| now.saturating_add(grace)));
        self.claim(id, busy || lingers);
        self.settle();
    }

    fn claim(&mut self, id: Id, claims: bool) {
        if let Some(member) = self.members.get_mut(&id).filter(|member| member.claims != claims) {
            member.claims = claims;
            let rank = member.rank;
            self.in_class(rank, |turns, now, modes| turns.set_busy(id, claims, now, modes));
        }
    }
}
