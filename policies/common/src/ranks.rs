//! Strict priority between classes of members.
//!
//! The highest class with work runs, and the rest are closed. The top class is open, since nothing can take the GPU
//! from it; a lower one is gated, and its members take turns.

use std::collections::{BTreeMap, BTreeSet};

use cugate_sdk::{MILLISECOND, Nanos, Setting, Setup};

use crate::alarms::Timer;
use crate::presence::Presence;
use crate::relief::{Account, Relief};
use crate::turns::{Pace, Turns};
use crate::{Alarms, Id, Map, Members, Modes, Token, host};

/// Higher goes first. Members of one rank are a class.
pub type Rank = i64;

pub const TURN: Setting =
    Setting::new("turn", "10ms", "How long each job of a lower class runs alone; 0 runs them together");
pub const MPS_TURN: Setting = Setting::new("mps-turn", "0", "The same under MPS, where jobs gain by running together");
pub const WELL_USED: Setting =
    Setting::new("well-used", "75%", "A job that keeps the GPU less busy than this in its turns runs beside the next");
pub const LINGER: Setting =
    Setting::new("linger", "300us", "How long to wait for a job whose work usually resumes that soon; 0 never waits");
pub const MIN_SHARE: Setting = Setting::new("min-share", "5%", "The GPU time left to starved lower classes");
pub const PERIOD: Setting = Setting::new("period", "1s", "The minimum share comes in one piece this often");

#[derive(Clone, Copy, Default)]
pub struct Tuning {
    pub turn: Nanos,
    pub mps_turn: Nanos,
    pub well_used: f64,
    pub linger: Nanos,
    pub min_share: f64,
    pub period: Nanos,
}

impl Tuning {
    pub const SETTINGS: [Setting; 6] = [TURN, MPS_TURN, WELL_USED, LINGER, MIN_SHARE, PERIOD];

    /// Reads [`Self::SETTINGS`].
    pub fn read(setup: &Setup) -> Result<Self, String> {
        let read_turn = |key| match setup.duration(key)? {
            1..MILLISECOND => Err(format!("{key}: give 1ms or more, or 0 for no turns")),
            turn => Ok(turn),
        };
        let (turn, mps_turn, linger) = (read_turn("turn")?, read_turn("mps-turn")?, setup.duration("linger")?);
        match (setup.fraction("min-share")?, setup.duration("period")?) {
            (0.51.., _) => Err("min-share: a lower class cannot come first; give at most 50%".into()),
            (_, period) if period < 10 * MILLISECOND => Err("period: give 10ms or more".into()),
            (min_share, period) => {
                Ok(Self { turn, mps_turn, well_used: setup.fraction("well-used")?, linger, min_share, period })
            }
        }
    }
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

/// Each method applies its modes before it returns.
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
            lingering: Alarms::new(Token::Linger),
            turn_timer: Timer::new(Token::Turn),
            relief_timer: Timer::new(Token::Relief),
        }
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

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

    /// Call it whenever a client joins or leaves.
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
        let member = self.members.entry(id).or_insert_with(|| {
            self.modes.add(id);
            Member { rank, weight, presence: Presence::default(), claims: false }
        });
        let (old, claims) = (member.rank, member.claims);
        (member.rank, member.weight) = (rank, weight);
        if old != rank {
            self.in_class(old, |turns, now, modes| turns.remove(id, now, modes));
        }
        let new = || Class { turns: Turns::new(self.turn, self.tuning.well_used), account: Account::new(host::now()) };
        self.classes.entry(rank).or_insert_with(new);
        self.in_class(rank, |turns, now, modes| {
            turns.put(id, weight, modes);
            turns.set_busy(id, claims, now, modes);
        });
        self.settle();
    }

    pub fn set_rank(&mut self, id: Id, rank: Rank) {
        if let Some(member) = self.members.get(&id).filter(|member| member.rank != rank) {
            self.put(id, rank, member.weight);
        }
    }

    pub fn remove(&mut self, id: Id) {
        let Some(member) = self.members.remove(&id) else { return };
        self.in_class(member.rank, |turns, now, modes| turns.remove(id, now, modes));
        self.modes.remove(id);
        self.lingering.set(id, None);
        self.settle();
    }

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
            self.update(id, |presence, _| presence.in_request = value == "begin");
        }
    }

    /// A spared member is never closed.
    pub fn spare(&mut self, id: Id, spared: bool) {
        self.modes.spare(id, spared);
        self.modes.flush();
    }

    pub fn charge(&mut self, id: Id, gpu_time: Nanos, launches: u32) {
        let Some(class) = self.members.get(&id).and_then(|member| self.classes.get_mut(&member.rank)) else { return };
        class.account.used += gpu_time;
        self.modes.charge(id, gpu_time);
        class.turns.charge(id, gpu_time, launches, host::now(), &mut self.modes);
        self.finish();
    }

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

    /// Changes a class, and keeps what is derived from it in step.
    fn in_class(&mut self, rank: Rank, change: impl FnOnce(&mut Turns, Nanos, &mut Modes)) {
        let (now, Some(class)) = (host::now(), self.classes.get_mut(&rank)) else { return };
        change(&mut class.turns, now, &mut self.modes);
        class.account.set_kept(class.turns.is_busy() && class.turns.pace() == Pace::Paused, now);
        if class.turns.is_busy() {
            self.busy.insert(rank);
        } else {
            self.busy.remove(&rank);
        }
        if class.turns.is_empty() {
            self.classes.remove(&rank);
        }
    }

    /// Picks the classes that may run. With no work anywhere the last one stays, so that it can start without asking.
    fn settle(&mut self) {
        let top = self.classes.last_key_value().map(|(rank, _)| *rank).filter(|_| !self.gate_top);
        let chosen = self.relief.rank().or(self.busy.last().copied()).or(self.running);
        let free = top.filter(|_| self.relief.rank().is_none() || chosen == top);
        let running = chosen.filter(|_| chosen != top);
        let before = [std::mem::replace(&mut self.running, running), std::mem::replace(&mut self.free, free)];
        for rank in before.into_iter().chain([running, free]).flatten() {
            let pace = match Some(rank) {
                rank if rank == free => Pace::Free,
                rank if rank == running => Pace::Running,
                _ => Pace::Paused,
            };
            if self.classes.get(&rank).is_some_and(|class| class.turns.pace() != pace) {
                self.in_class(rank, |turns, now, modes| turns.set_pace(pace, now, modes));
            }
        }
        self.relief_timer.set(self.relief.due(host::now(), &self.busy));
        self.finish();
    }

    fn finish(&mut self) {
        self.modes.flush();
        self.turn_timer.set(self.running.and_then(|rank| self.classes.get(&rank)?.turns.due()));
    }
}
