//! What else was in a timed interval: other processes' time slices, or the stops of a graph at its gates.

use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{MILLISECOND, Nanos};
use cugate_ipc::page::Page;

use super::durations::like;
use crate::graphs::twin::Stops;

/// Allows for a rival's last kernel, and for how late we may see that work has finished.
const AFTERMATH: Nanos = 8 * MILLISECOND;

/// How many other processes may have run in an interval that ended by then.
pub fn rivals(page: &Page, end: Nanos, elapsed: Nanos) -> u32 {
    let contested = page.contested_until.load(Relaxed).saturating_add(AFTERMATH) > end.saturating_sub(elapsed);
    if contested { page.peers.load(Relaxed) } else { 0 }
}

/// The part of such an interval in which a twin was running.
pub fn without_stops(page: &Page, end: Nanos, elapsed: Nanos, stops: Stops) -> Nanos {
    if elapsed <= like(stops.length) {
        return elapsed;
    }
    let (closures, shut) = page.closures.within(end.saturating_sub(elapsed)..end);
    let open = elapsed.saturating_sub(shut);
    // It ran on after each closure, as far as its next gate. The survey is the best guide to how far that was.
    stops.length.clamp(open, elapsed.min(open + closures * stops.overrun))
}
