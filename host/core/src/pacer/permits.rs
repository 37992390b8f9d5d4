//! Rations the timing of launches. One timing costs a thread that runs much else between launches about 20 µs.

use crate::types::{MILLISECOND, Nanos};

const PERIOD: Nanos = 10 * MILLISECOND;
const MOST: Nanos = 16;

pub struct Permits {
    left: Nanos,
    refilled_at: Nanos,
}

impl Permits {
    pub fn new() -> Self {
        Self { left: MOST, refilled_at: 0 }
    }

    pub fn refill(&mut self, now: Nanos) {
        let earned = now.saturating_sub(self.refilled_at) / PERIOD;
        self.refilled_at += earned * PERIOD;
        self.left = MOST.min(self.left + earned);
    }

    #[inline]
    pub fn take(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }
}
