//! How the turn passes from one member to the next.

use super::line::Standing;
use super::{ANTICIPATION, Turns};
use crate::Nanos;
use crate::parts::{Id, Modes};

/// A ride doubles, up to this many turns, each time that the turns between rides are wasted.
const LONGEST_RIDE: u64 = 64;

impl Turns {
    /// Finds a place for a member with work.
    pub(super) fn enter(&mut self, id: Id, now: Nanos, modes: &mut Modes) {
        self.account(now);
        let rival = self.holders_standing();
        let Some(member) = self.members.get_mut(&id) else { return };
        self.waiting.wake(&mut member.standing, rival);
        if member.riding.is_some() {
            self.running.insert(id);
        } else if self.holder != Some(id) {
            self.waiting.insert(id, member.standing);
            // One that is well behind does not wait out the turn, or each pause between its steps would cost it one.
            let Standing { served, weight, .. } = member.standing;
            if rival.is_none_or(|rival| served + self.turn as f64 / 2.0 / weight < rival.served) {
                self.pass(now, modes);
            }
            self.fill_vacancy(now, modes);
        }
        self.apply(id, modes);
    }

    /// Passes on the turn of an idle holder, unless a long launch would slip into each pause between its steps.
    pub(super) fn fill_vacancy(&mut self, now: Nanos, modes: &mut Modes) {
        let (Some(holder), Some(at), Some(next)) = (self.holder, self.vacated, self.waiting.first()) else {
            return;
        };
        let (holder, next) = (&self.members[&holder], &self.members[&next]);
        let long = if self.spent >= 4 * ANTICIPATION { ANTICIPATION } else { self.turn };
        if next.launch <= long || next.standing.served <= holder.standing.served || now - at >= ANTICIPATION {
            self.pass(now, modes);
        }
    }

    /// Takes the turn from the holder, and gives it to the first in line.
    pub(super) fn pass(&mut self, now: Nanos, modes: &mut Modes) {
        let span = self.span();
        if let Some((id, member)) = self.holder.take().and_then(|id| Some((id, self.members.get_mut(&id)?))) {
            if member.held >= span {
                let wasted = (member.used as f64) < member.held as f64 * self.well_used;
                member.ride = if wasted { (member.ride * 2).clamp(1, LONGEST_RIDE) } else { 0 };
                (member.riding, member.held, member.used) = (wasted.then_some(now), 0, 0);
                self.grain /= 2;
            }
            if member.riding.is_none() {
                if member.busy {
                    self.waiting.insert(id, member.standing);
                }
                self.running.remove(&id);
                self.apply(id, modes);
            }
        }
        (self.spent, self.vacated) = (0, None);
        if let Some(id) = self.waiting.first() {
            self.waiting.remove(id);
            self.holder = Some(id);
            self.running.insert(id);
            self.apply(id, modes);
        }
    }
}
