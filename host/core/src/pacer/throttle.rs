//! Bounds the wait of a throttled thread, since the work in flight may itself be waiting for that thread.
//!
//! When that work is overdue, one launch goes through, and after each further step twice as many. So a kernel that
//! merely runs late lets few past, and a thread with a thousand launches to make before it frees the kernel is through
//! in ten steps.

use crate::types::{MILLISECOND, Nanos};

const STEP: Nanos = 10 * MILLISECOND;
/// Estimates cannot bound the first wait: those of a kernel that waits include its earlier waits.
const LONGEST_WAIT: Nanos = 200 * MILLISECOND;

/// Starts afresh whenever work finishes.
#[derive(Default)]
pub struct Throttle {
    /// When the first wait began, and when the present one ends.
    wait: Option<(Nanos, Nanos)>,
    is_waiting: bool,
    /// How many launches the last step let through, and how many of those are yet to come.
    batch: u32,
    allowance: u32,
    /// From the first wait to the last step.
    stalled: Nanos,
    let_go_at: Nanos,
}

impl Throttle {
    /// Until when a launch waits, if it does. `in_flight` is the estimated length of the work ahead of it.
    pub fn until(&mut self, now: Nanos, in_flight: Nanos, max_hold: Nanos) -> Option<Nanos> {
        let first_wait = in_flight.saturating_mul(4).saturating_add(STEP).min(LONGEST_WAIT).min(max_hold);
        let (since, until) = *self.wait.get_or_insert((now, now + first_wait));
        if self.allowance == 0 && now >= until {
            self.batch = self.batch.saturating_mul(2).max(1);
            (self.allowance, self.stalled) = (self.batch, now - since);
            self.wait = Some((since, now + STEP.min(max_hold)));
        }
        self.is_waiting = self.allowance == 0;
        (self.allowance, self.let_go_at) = (self.allowance.saturating_sub(1), now);
        self.is_waiting.then_some(until)
    }

    /// Work has finished. If it did so just after the thread was let go, this gives how long the thread had waited.
    pub fn progressed(&mut self, now: Nanos) -> Nanos {
        let ended = std::mem::take(self);
        if ended.is_waiting || now > ended.let_go_at + 2 * STEP { 0 } else { ended.stalled }
    }
}
