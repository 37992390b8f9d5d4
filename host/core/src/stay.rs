//! The live state of swapping: that of the card, and of each job and client on it.

use crate::residency::{Direction, Footprint, Moved, Obstacle, Terms};
use crate::types::{Nanos, SECOND};

/// This many futile evictions of a job in a row are thrashing.
const FUTILE_TO_THRASH: u32 = 5;

#[derive(Default)]
pub struct Card {
    /// As last measured by any client.
    pub free: Option<u64>,
    /// The policy makes room.
    pub managed: bool,
    /// Whether any client has had anything to say of swapping. Until then there is nothing to review.
    pub in_use: bool,
    pub changed: bool,
    /// When a review is due even without a change.
    pub review_at: Option<Nanos>,
    pub last_departure: Option<Nanos>,
    /// Whether some memory is off the card, and otherwise until when host memory is kept for the next time.
    pub contended: bool,
    pub keeps_until: Nanos,
}

#[derive(Default)]
pub struct Lodger {
    pub footprint: Option<Footprint>,
    pub wants: Option<u64>,
    pub returning: bool,
    /// It has yet to answer its latest order.
    pub moving: bool,
    pub terms: Terms,
    pub published: Terms,
}

/// A job's memory as the policy knows it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Whereabouts {
    pub on_card: u64,
    pub off_card: u64,
    pub fixed: u64,
}

#[derive(Default)]
pub struct Stay {
    /// The move under way, summed over the clients that have ended theirs.
    pub moving: Option<Moved>,
    /// What a person has asked for, until it begins.
    pub by_hand: Option<Direction>,
    pub parked: bool,
    pub told: Option<Whereabouts>,
    pub lacks: u64,
    pub lacks_since: Option<Nanos>,
    /// How long that may last. It does not shrink during a wait.
    pub patience: Nanos,
    /// Since when not even evicting all others would make its room.
    pub hopeless_since: Option<Nanos>,
    pub history: History,
}

/// A job's moves so far, and whether they are worth their cost.
#[derive(Default)]
pub struct History {
    /// Completed ones, by [`Direction`].
    pub counts: [u64; 2],
    pub refused: u64,
    pub bytes: u64,
    pub time: Nanos,
    /// With the time of its end.
    pub last: Option<(Nanos, Moved)>,
    /// Of the latest completed one, by [`Direction`].
    took: [Nanos; 2],
    /// When some of its memory last came back, unless it has been evicted since.
    arrived: Option<Nanos>,
    futile: u32,
    /// Its stay was cut short for another job. That was futile only if it wants to come straight back.
    on_trial: bool,
}

impl History {
    /// Gives the obstacle, unless the last move met one of its kind.
    pub fn add(&mut self, now: Nanos, moved: Moved) -> Option<Obstacle> {
        match moved.obstacle {
            Some(_) => self.refused += 1,
            None => {
                self.counts[moved.direction as usize] += 1;
                self.took[moved.direction as usize] = moved.took;
            }
        }
        (self.bytes, self.time) = (self.bytes.saturating_add(moved.bytes), self.time.saturating_add(moved.took));
        let before = self.last.replace((now, moved)).and_then(|(_, last)| last.obstacle);
        moved
            .obstacle
            .filter(|obstacle| before.as_ref().map(std::mem::discriminant) != Some(std::mem::discriminant(obstacle)))
    }

    pub fn note_arrival(&mut self, now: Nanos) {
        self.arrived = Some(now);
    }

    /// The policy evicts the job. It is `needed` if another job lacks room.
    pub fn judge_eviction(&mut self, now: Nanos, needed: bool) {
        let (hasty, excused) = match (self.arrived.take(), self.last) {
            (Some(at), _) => (now - at <= self.took.iter().sum(), needed),
            (_, Some((at, Moved { direction: Direction::Out, obstacle: Some(_), took, .. }))) => {
                (now - at < took.max(SECOND), false)
            }
            _ => (false, false),
        };
        self.futile = match (hasty, excused) {
            (true, false) => self.futile + 1,
            (true, true) if !self.on_trial => self.futile,
            _ => 0,
        };
        self.on_trial = hasty && excused;
    }

    /// The job begins to wait for what is off the card.
    pub fn judge_return(&mut self, now: Nanos, moving: bool) {
        let at_once = moving || self.last.is_some_and(|(at, last)| now - at <= last.took / 2);
        if std::mem::take(&mut self.on_trial) {
            self.futile = if at_once { self.futile + 1 } else { 0 };
        }
    }

    pub fn is_thrashing(&self) -> bool {
        self.futile >= FUTILE_TO_THRASH
    }

    pub fn pardon(&mut self) {
        (self.futile, self.on_trial) = (0, false);
    }
}
