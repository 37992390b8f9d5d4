//! Which class a member is in, and which classes run.

use super::{Class, Rank, Ranks};
use crate::parts::relief::Account;
use crate::parts::turns::{Pace, Turns};
use crate::parts::{Id, Modes};
use crate::{Nanos, host};

impl Ranks {
    /// Moves a member to its class, which starts with `account` if it is new.
    pub(super) fn place(&mut self, id: Id, rank: Rank, weight: u32, account: Account) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let (old, claims) = (member.rank, member.claims);
        (member.rank, member.weight) = (rank, weight);
        if old != rank {
            self.in_class(old, |turns, now, modes| turns.remove(id, now, modes));
        }
        let new = || Class { turns: Turns::new(self.turn, self.tuning.well_used), account };
        self.classes.entry(rank).or_insert_with(new);
        self.in_class(rank, |turns, now, modes| {
            turns.put(id, weight, modes);
            turns.set_busy(id, claims, now, modes);
        });
    }

    /// Changes a class, and keeps what is derived from it in step.
    pub(super) fn in_class(&mut self, rank: Rank, change: impl FnOnce(&mut Turns, Nanos, &mut Modes)) {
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
    pub(super) fn settle(&mut self) {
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

    pub(super) fn finish(&mut self) {
        self.modes.flush();
        self.turn_timer.set(self.running.and_then(|rank| self.classes.get(&rank)?.turns.due()));
    }
}
