//! How a `gated` queue is kept stoppable. The library does it, and the simulator models it.

use crate::types::{MICROSECOND, Nanos};

/// The most estimated GPU time between two gates, unless one launch is longer.
pub const GATE_SPACING: Nanos = 60 * MICROSECOND;
/// Without gates, only this much is kept in flight, or two launches.
pub const THROTTLE_DEPTH: Nanos = 400 * MICROSECOND;
const UNMEASURED: Nanos = 100 * MICROSECOND;

/// What work counts for. Its estimate is zero until it has been measured.
#[inline]
pub fn weight(estimate: Nanos) -> Nanos {
    if estimate == 0 { UNMEASURED } else { estimate }
}
