//! One class of members, which share the GPU by weight.
//!
//! One member *holds* the turn, and the others wait closed in a [`Line`]. One that leaves the GPU idle in its turns
//! *rides* instead: it runs beside the holder.

mod handover;
mod line;

use std::collections::BTreeSet;

use line::{Line, Standing};

use super::{Id, Map, Modes};
use crate::{MILLISECOND, Mode, Nanos};

/// How long an idle holder is waited for, where one launch of the next in line would keep the GPU for longer. One that
/// has used little of its turn is waited for only if that launch is longer than a turn.
const ANTICIPATION: Nanos = MILLISECOND;
/// A launch that outlasts its turn is time-sliced with the next holder's work, and then neither is measured well. So a
/// turn is stretched to hold this many of the holder's launches, up to this length.
const LAUNCHES_IN_A_TURN: Nanos = 8;
const LONGEST_STRETCH: Nanos = 40 * MILLISECOND;
/// A rider that uses this much may be short of time, and takes turns again.
const HUNGRY: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Everyone is open.
    Free,
    /// The holder and the riders are gated.
    Running,
    /// Everyone is closed.
    Paused,
}

#[derive(Default)]
struct Member {
    standing: Standing,
    busy: bool,
    /// For a rider, when the span being judged began.
    riding: Option<Nanos>,
    /// The length of its last ride, in turns.
    ride: u64,
    /// How long it has held the turn since it was last judged.
    held: Nanos,
    /// Since it was last judged: its own GPU time if it rides, or the class's while it held the turn.
    used: Nanos,
    /// About its longest recent launch.
    launch: Nanos,
}

pub struct Turns {
    /// Zero makes everyone ride.
    turn: Nanos,
    well_used: f64,
    pace: Pace,
    members: Map<Id, Member>,
    waiting: Line,
    /// The holder and the riders. An idle one stays until it is in the way, so that it can start without asking.
    running: BTreeSet<Id>,
    holder: Option<Id>,
    /// When the holder went idle.
    vacated: Option<Nanos>,
    busy: usize,
    /// How much of the present turn had passed at `since`.
    spent: Nanos,
    since: Nanos,
    /// About the longest recent report. A graph is reported only at its end, so shorter spans cannot be judged.
    grain: Nanos,
}

impl Turns {
    pub fn new(turn: Nanos, well_used: f64) -> Self {
        let (members, running, holder, vacated, busy, spent, since, grain) = Default::default();
        // Nobody knows how far a newcomer's turn will stretch. If a crowd's were underrated, they would all go first.
        let (pace, waiting) = (Pace::Paused, Line::new(turn.max(LONGEST_STRETCH) as f64));
        Self { turn, well_used, pace, members, waiting, running, holder, vacated, busy, spent, since, grain }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.busy > 0
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// When to call [`end_turn`](Self::end_turn).
    pub fn due(&self) -> Option<Nanos> {
        let contested = self.pace == Pace::Running && !self.waiting.is_empty();
        let end = self.since.saturating_add(self.holders_turn().saturating_sub(self.spent));
        contested.then(|| self.vacated.map_or(end, |at| at + ANTICIPATION))
    }

    fn holders_turn(&self) -> Nanos {
        let launch = self.holder.map_or(0, |holder| self.members[&holder].launch);
        self.turn.max(launch.saturating_mul(LAUNCHES_IN_A_TURN).min(LONGEST_STRETCH))
    }

    fn holders_standing(&self) -> Option<Standing> {
        self.holder.map(|holder| self.members[&holder].standing)
    }

    /// Starts afresh with turns of another length.
    pub fn set_turn(&mut self, turn: Nanos, now: Nanos, modes: &mut Modes) {
        let old = std::mem::replace(self, Self { pace: self.pace, ..Self::new(turn, self.well_used) });
        for (id, member) in old.members {
            self.put(id, member.standing.weight as u32, modes);
            self.set_busy(id, member.busy, now, modes);
        }
    }

    /// Adds an idle member, with a sleeper's credit, or changes a member's weight.
    pub fn put(&mut self, id: Id, weight: u32, modes: &mut Modes) {
        let new = Member { riding: (self.turn == 0).then_some(0), ..Member::default() };
        let standing = &mut self.members.entry(id).or_insert(new).standing;
        standing.weight = weight.max(1).into();
        if self.waiting.remove(id) {
            self.waiting.insert(id, *standing);
        }
        self.apply(id, modes);
    }

    pub fn remove(&mut self, id: Id, now: Nanos, modes: &mut Modes) {
        self.set_busy(id, false, now, modes);
        if self.holder == Some(id) {
            self.pass(now, modes);
        }
        self.running.remove(&id);
        self.members.remove(&id);
    }

    pub fn set_pace(&mut self, pace: Pace, now: Nanos, modes: &mut Modes) {
        if pace == self.pace {
            return;
        }
        self.account(now);
        if std::mem::replace(&mut self.pace, pace) == Pace::Free || pace == Pace::Free {
            self.members.keys().for_each(|&id| self.apply(id, modes));
        } else {
            self.running.iter().for_each(|&id| self.apply(id, modes));
        }
        if pace == Pace::Paused {
            self.running.retain(|id| self.members[id].busy || self.holder == Some(*id));
        }
    }

    pub fn set_busy(&mut self, id: Id, busy: bool, now: Nanos, modes: &mut Modes) {
        self.account(now);
        let Some(member) = self.members.get_mut(&id).filter(|member| member.busy != busy) else { return };
        member.busy = busy;
        if self.holder == Some(id) {
            self.vacated = (!busy).then_some(now);
        }
        if busy {
            self.busy += 1;
            self.enter(id, now, modes);
        } else {
            self.busy -= 1;
            self.waiting.remove(id);
            if member.riding.is_none() {
                self.waiting.rest(&mut member.standing);
            }
            self.fill_vacancy(now, modes);
        }
    }

    pub fn charge(&mut self, id: Id, gpu_time: Nanos, launches: u32, now: Nanos, modes: &mut Modes) {
        if self.pace == Pace::Free || self.turn == 0 {
            return;
        }
        self.grain = self.grain.max(gpu_time);
        if let Some(holder) = self.holder.and_then(|holder| self.members.get_mut(&holder)) {
            holder.used += gpu_time;
        }
        let (span, beside) = (self.span(), self.holders_standing().filter(|_| self.holder != Some(id)));
        let Some(member) = self.members.get_mut(&id) else { return };
        member.launch = (gpu_time / Nanos::from(launches.max(1))).max(member.launch - member.launch / 8);
        let Some(began) = member.riding else {
            let waits = self.waiting.remove(id);
            self.waiting.charge(&mut member.standing, gpu_time as f64, beside);
            if waits {
                self.waiting.insert(id, member.standing);
            }
            return;
        };
        member.standing.served += gpu_time as f64 / member.standing.weight;
        member.used += gpu_time;
        let over = now - began >= span.saturating_mul(member.ride);
        let hungry = over && member.used as f64 >= (now - began) as f64 * HUNGRY;
        if hungry || member.standing.served > self.waiting.clock() + span as f64 / member.standing.weight {
            (member.riding, member.used) = (None, 0);
            self.running.remove(&id);
            if member.busy {
                self.enter(id, now, modes);
            }
            self.apply(id, modes);
        } else if over {
            (member.riding, member.used) = (Some(now), 0);
        }
    }

    pub fn end_turn(&mut self, now: Nanos, modes: &mut Modes) {
        self.account(now);
        self.pass(now, modes);
    }

    /// The shortest span over which use of the GPU can be judged.
    fn span(&self) -> Nanos {
        self.turn.max(self.grain.saturating_mul(4))
    }

    fn account(&mut self, now: Nanos) {
        let elapsed = now - std::mem::replace(&mut self.since, now);
        let holder = self.holder.and_then(|holder| self.members.get_mut(&holder));
        if let Some(holder) = holder.filter(|holder| holder.busy && self.pace == Pace::Running) {
            holder.held += elapsed;
            self.spent += elapsed;
        }
    }

    fn apply(&self, id: Id, modes: &mut Modes) {
        let mode = match self.pace {
            Pace::Free => Mode::Open,
            Pace::Running if self.running.contains(&id) => Mode::Gated,
            _ => Mode::Closed,
        };
        modes.want(id, mode);
    }
}
