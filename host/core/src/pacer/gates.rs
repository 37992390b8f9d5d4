//! Where a gated queue's gates go. Each stalls the GPU for about 3 µs, so they are close together only while they are
//! being used.

use super::plan::Orders;
use crate::types::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// The estimated GPU time between two gates, unless half of it and one launch are longer.
pub const GATE_SPACING: Nanos = 60 * MICROSECOND;
/// The same under MPS, where other clients fill a gate's stall, and share the GPU with whatever runs on.
const MPS_GATE_SPACING: Nanos = 20 * MICROSECOND;
/// The same, once the client has not been closed for [`CALM`].
pub const CALM_GATE_SPACING: Nanos = 4 * GATE_SPACING;
/// After this long without a contest for the GPU, being ready for the next costs more than it is worth.
pub const CALM: Nanos = SECOND;
/// A gate before a *chained* launch, which may start before its predecessor ends, takes that overlap away. So in a
/// chain one comes only after this much GPU time, or else after this many launches and twice the usual spacing.
const CHAIN_SPACING: Nanos = MILLISECOND;
const CHAIN_LAUNCHES: u32 = 10;

/// The work since the last gate.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stretch {
    time: Nanos,
    launches: u32,
}

impl Stretch {
    const ENDLESS: Self = Self { time: Nanos::MAX, launches: u32::MAX };

    /// Adds a launch, and says whether a gate goes before it.
    #[inline]
    pub fn extend(&mut self, weight: Nanos, chained: bool, spacing: Nanos) -> bool {
        let spacing = match chained {
            false => spacing,
            true if self.launches >= CHAIN_LAUNCHES => spacing.saturating_mul(2),
            true => spacing.saturating_mul(2).max(CHAIN_SPACING),
        };
        // A gate so soon after the last would stall the GPU just as long, and seldom be the one that stops it.
        let too_soon = self.time < spacing / 2;
        let gate = !too_soon && self.time.saturating_add(weight) > spacing;
        let before = if gate { Self::default() } else { *self };
        *self = Self { time: before.time.saturating_add(weight), launches: before.launches.saturating_add(1) };
        gate
    }
}

pub struct Gates {
    /// The user's spacing, which never changes.
    fixed: Option<Nanos>,
    usual: Nanos,
    spacing: Nanos,
    since_gate: Stretch,
    /// The count of openings, and the last time at which it changed or the gate was shut.
    contested: Option<(u32, Nanos)>,
}

impl Gates {
    pub fn new(fixed: Option<Nanos>, under_mps: bool) -> Self {
        let usual = if under_mps { MPS_GATE_SPACING } else { GATE_SPACING };
        Self { fixed, usual, spacing: fixed.unwrap_or(usual), since_gate: Stretch::ENDLESS, contested: None }
    }

    /// The next gated launch gets a gate.
    #[inline]
    pub fn restart(&mut self) {
        self.since_gate = Stretch::ENDLESS;
    }

    /// Whether a gate goes before a launch of this weight.
    #[inline]
    pub fn precede(&mut self, weight: Nanos, chained: bool) -> bool {
        self.since_gate.extend(weight, chained, self.spacing)
    }

    pub fn review(&mut self, now: Nanos, orders: Orders) {
        let unchanged = self.contested.filter(|(openings, _)| *openings == orders.openings && !orders.stopped);
        let (_, since) = *self.contested.insert(unchanged.unwrap_or((orders.openings, now)));
        self.spacing = self.fixed.unwrap_or(if now < since + CALM { self.usual } else { CALM_GATE_SPACING });
    }
}
