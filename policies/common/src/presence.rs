//! Decides how long a member keeps its claim on the GPU after its work ends.

use cugate_sdk::{MILLISECOND, Nanos};

/// The longest gap inside a request for which lower classes are kept back.
const REQUEST_GAP: Nanos = 20 * MILLISECOND;

#[derive(Default)]
pub struct Presence {
    pub busy: bool,
    pub in_request: bool,
    idle_since: Option<Nanos>,
    /// A bit for each of the last eight gaps, set if lingering would have bridged it.
    short_gaps: u8,
}

impl Presence {
    pub fn set_busy(&mut self, busy: bool, now: Nanos, linger: Nanos) {
        self.busy = busy;
        if !busy {
            self.idle_since = Some(now);
        } else if let Some(since) = self.idle_since.take() {
            self.short_gaps = self.short_gaps << 1 | u8::from(now - since <= linger);
        }
    }

    /// How long to wait for more work. Lingering after every request would only take time from the others.
    pub fn grace(&self, linger: Nanos) -> Nanos {
        match self.short_gaps.count_ones() {
            _ if self.in_request => REQUEST_GAP.max(linger),
            5.. => linger,
            _ => 0,
        }
    }
}
