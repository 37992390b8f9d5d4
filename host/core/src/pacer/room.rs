//! Keeps graphs with gates from filling their stream, where the driver would block a thread that it natively does not.

use std::collections::VecDeque;

use super::backlog::Position;
use crate::types::{MILLISECOND, Nanos};

/// Of the 1,024 entries that a stream holds. The rest is for launches that follow, and find no room for their gates.
const CAPACITY: u64 = 850;
/// A launch, with a gate and a marker.
const ENTRIES_PER_LAUNCH: u64 = 3;
const LEAST_PATIENCE: Nanos = 200 * MILLISECOND;

/// The entries that unfinished graphs with gates take, each with the position after its graph.
#[derive(Default)]
pub struct Room(VecDeque<(Position, u64)>);

impl Room {
    pub fn take(&mut self, until: Position, entries: u64) {
        self.0.push_back((until, entries));
    }

    pub fn free(&mut self, finished: Position) {
        while self.0.pop_front_if(|(until, _)| *until <= finished).is_some() {}
    }

    /// Whether the entries fit behind this many launches.
    pub fn fits(&self, entries: u64, launches: u64) -> bool {
        self.0.iter().map(|(_, entries)| entries).sum::<u64>() + launches * ENTRIES_PER_LAUNCH + entries <= CAPACITY
    }
}

/// How long to wait, with the gate open, for work of this estimated length. Past that it may be waiting for the thread.
pub fn patience(length: Nanos) -> Nanos {
    length.saturating_mul(4).max(LEAST_PATIENCE)
}
