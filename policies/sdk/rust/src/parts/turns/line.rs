//! The members of a class that wait for a turn, and the clock that says what each is owed.
//!
//! All positions are GPU time over weight. The clock is where a member would be that had had exactly its share. One
//! that is not past it is *due*, and of those the one whose turn would end first goes next. So a heavy member's turns
//! come evenly among those of a crowd.

use std::collections::BTreeSet;

use crate::MILLISECOND;
use crate::parts::{Id, Map};

/// The most GPU time that a member is owed for having been idle, and that any other is put behind by.
const CREDIT: f64 = (50 * MILLISECOND) as f64;
/// So many members can have it whole at a time. Each further one gets less, or a crowd's would add up to many seconds.
const WHOLE_CREDITS: f64 = 8.0;

/// How one member stands to the clock.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub weight: f64,
    /// Never negative, so its bits sort as it does.
    pub served: f64,
    /// How far behind it was when its work ran out. A pause does not take that away.
    owed: f64,
    /// The credit that it came in with, until it has `served` the clock's reading of that moment.
    credit: f64,
    came_at: f64,
}

#[derive(Default)]
pub struct Line {
    turn: f64,
    clock: f64,
    /// The furthest that any member has got, or would have without its credit. The clock stops there, so that the
    /// others catch up with it and a sleeper's credit keeps its worth.
    frontier: f64,
    members: Map<Id, Standing>,
    by_served: BTreeSet<(u64, Id)>,
    by_weight: BTreeSet<(u64, Id)>,
    /// Each member is in one of these: by `served`, or by the end of its next turn.
    early: BTreeSet<(u64, Id)>,
    due: BTreeSet<(u64, Id)>,
    weight: f64,
    /// How many have credit.
    creditors: usize,
}

impl Line {
    pub fn new(turn: f64) -> Self {
        Self { turn, ..Self::default() }
    }

    pub fn clock(&self) -> f64 {
        self.clock
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn insert(&mut self, id: Id, standing: Standing) {
        self.members.insert(id, standing);
        self.by_served.insert((standing.served.to_bits(), id));
        self.by_weight.insert((standing.weight.to_bits(), id));
        self.early.insert((standing.served.to_bits(), id));
        self.weight += standing.weight;
        self.creditors += usize::from(standing.credit > 0.0);
    }

    /// Says whether it was waiting.
    pub fn remove(&mut self, id: Id) -> bool {
        let Some(standing) = self.members.remove(&id) else { return false };
        self.by_served.remove(&(standing.served.to_bits(), id));
        self.by_weight.remove(&(standing.weight.to_bits(), id));
        self.early.remove(&(standing.served.to_bits(), id));
        self.due.remove(&(self.end_of_turn(standing), id));
        self.weight -= standing.weight;
        self.creditors -= usize::from(standing.credit > 0.0);
        true
    }

    fn end_of_turn(&self, standing: Standing) -> u64 {
        (standing.served + self.turn / standing.weight).to_bits()
    }

    /// Who goes next. If nobody is due, it is whoever will be first.
    pub fn first(&mut self) -> Option<Id> {
        while let Some(&(_, id)) = self.early.first().filter(|(served, _)| *served <= self.clock.to_bits()) {
            self.early.pop_first();
            self.due.insert((self.end_of_turn(self.members[&id]), id));
        }
        self.due.first().or(self.early.first()).map(|&(_, id)| id)
    }

    /// Limits what a member is owed as its work begins.
    pub fn wake(&self, standing: &mut Standing, holder: Option<Standing>) {
        let heaviest = self.by_weight.last().map_or(0.0, |&(weight, _)| f64::from_bits(weight));
        let heaviest = heaviest.max(standing.weight).max(holder.map_or(0.0, |holder| holder.weight));
        let part = (WHOLE_CREDITS / (self.creditors + 1) as f64).min(1.0);
        let credit = (part * CREDIT / heaviest).max(std::mem::take(&mut standing.owed)).min(self.clock);
        if standing.served <= self.clock - credit {
            (standing.served, standing.credit, standing.came_at) = (self.clock - credit, credit, self.clock);
        }
    }

    /// Notes what a member is owed as its work ends.
    pub fn rest(&self, standing: &mut Standing) {
        standing.owed = (self.clock - standing.served).min(CREDIT / standing.weight);
    }

    /// Charges a member that is not in the line, and moves the clock on. `beside` is the holder, if that is another.
    pub fn charge(&mut self, standing: &mut Standing, gpu_time: f64, beside: Option<Standing>) {
        standing.served += gpu_time / standing.weight;
        if standing.served >= standing.came_at {
            standing.credit = 0.0;
        }
        self.frontier = self.frontier.max(standing.served + standing.credit);
        // The least served alone would hold the clock back for as long as newcomers kept coming.
        let weight = self.weight + standing.weight + beside.map_or(0.0, |holder| holder.weight);
        let shared = (self.clock + gpu_time / weight).min(self.frontier);
        let first = self.by_served.first().map_or(f64::INFINITY, |&(served, _)| f64::from_bits(served));
        let least = first.min(standing.served).min(beside.map_or(f64::INFINITY, |holder| holder.served));
        self.clock = self.clock.max(shared).max(least);
    }
}
