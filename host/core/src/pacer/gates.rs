//! Where a gated queue's gates go. Each stalls the GPU for about 3 µs, so they are close together only while they are
//! being used.

use super::plan::Orders;
use crate::types::{MICROSECOND, Nanos, SECOND};

/// The estimated GPU time between two gates, unless half of it and one launch are longer.
pub const GATE_SPACING: Nanos = 60 * MICROSECOND;
/// The same, once the client has not been closed for [`CALM`].
pub const CALM_GATE_SPACING: Nanos = 4 * GATE_SPACING;
/// After this long without a contest for the GPU, being ready for the next costs more than it is worth.
pub const CALM: Nanos = SECOND;

pub struct Gates {
    /// The user's spacing, which never changes.
    fixed: Option<Nanos>,
    spacing: Nanos,
    since_gate: Nanos,
    /// The count of openings, and the last time at which it changed or the gate was shut.
    contested: Option<(u32, Nanos)>,
}

impl Gates {
    pub fn new(fixed: Option<Nanos>) -> Self {
        Self { fixed, spacing: fixed.unwrap_or(GATE_SPACING), since_gate: Nanos::MAX, contested: None }
    }

    /// The next gated launch gets a gate.
    #[inline]
    pub fn restart(&mut self) {
        self.since_gate = Nanos::MAX;
    }

    /// Whether a gate goes before a launch of this weight.
    #[inline]
    pub fn precede(&mut self, weight: Nanos) -> bool {
        // A gate so soon after the last would stall the GPU just as long, and seldom be the one that stops it.
        let too_soon = self.since_gate < self.spacing / 2;
        let gate = !too_soon && self.since_gate.saturating_add(weight) > self.spacing;
        self.since_gate = if gate { weight } else { self.since_gate + weight };
        gate
    }

    pub fn review(&mut self, now: Nanos, orders: Orders) {
        let unchanged = self.contested.filter(|(openings, _)| *openings == orders.openings && !orders.stopped);
        let (_, since) = *self.contested.insert(unchanged.unwrap_or((orders.openings, now)));
        self.spacing = self.fixed.unwrap_or(if now < since + CALM { GATE_SPACING } else { CALM_GATE_SPACING });
    }
}
