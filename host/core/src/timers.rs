//! Deadlines by key, soonest first.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::types::Nanos;

#[derive(Default)]
pub struct Timers {
    by_key: FxHashMap<u32, Nanos>,
    by_time: BTreeSet<(Nanos, u32)>,
}

impl Timers {
    pub fn set(&mut self, key: u32, at: Nanos) {
        self.cancel(key);
        self.by_key.insert(key, at);
        self.by_time.insert((at, key));
    }

    pub fn cancel(&mut self, key: u32) -> Option<Nanos> {
        let at = self.by_key.remove(&key)?;
        self.by_time.remove(&(at, key));
        Some(at)
    }

    pub fn contains(&self, key: u32) -> bool {
        self.by_key.contains_key(&key)
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn first(&self) -> Option<(Nanos, u32)> {
        self.by_time.first().copied()
    }

    pub fn pop_due(&mut self, now: Nanos) -> Option<u32> {
        let (_, key) = self.first().filter(|(at, _)| *at <= now)?;
        self.cancel(key);
        Some(key)
    }
}
