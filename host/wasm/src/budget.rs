//! Limits over time. They run on the scheduler's clock and on fuel, so a simulation repeats exactly.

use cugate_core::{Nanos, SECOND};

use crate::Limits;

/// The fuel that counts as one second of a core.
const FUEL_PER_SECOND: f64 = 2e9;
/// The free fuel of each hook that a job caused, so that no launch rate exhausts a reasonable policy, even an
/// interpreted one. The unused part is saved for later such hooks, so that one can afford a garbage collection.
const CREDIT: u64 = 1_000_000;
/// The least fuel that a timer is charged, since waking the scheduler costs more than most hooks.
const TIMER: u64 = 100_000;

/// A token bucket that starts full.
pub struct Bucket {
    level: u64,
    capacity: u64,
    per_second: u64,
    filled: Nanos,
}

impl Bucket {
    pub fn new(capacity: u64, per_second: u64) -> Self {
        Self { level: capacity, capacity, per_second, filled: 0 }
    }

    /// Takes all of `amount`, or nothing.
    pub fn take(&mut self, now: Nanos, amount: u64) -> bool {
        let earned = u128::from(now.saturating_sub(self.filled)) * u128::from(self.per_second) / u128::from(SECOND);
        if earned > 0 {
            self.level = (u128::from(self.level) + earned).min(self.capacity.into()) as u64;
            self.filled = now;
        }
        self.level.checked_sub(amount).map(|left| self.level = left).is_some()
    }
}

/// The `cpu` limit.
pub struct Cpu {
    bucket: Bucket,
    credit: u64,
    most_credit: u64,
    /// How many timers were set by hooks that a job caused. That many timer hooks get the free fuel too.
    prepaid_timers: usize,
    most_prepaid: usize,
}

impl Cpu {
    pub fn new(limits: &Limits) -> Self {
        let bucket = Bucket::new(2 * limits.fuel.max(100 * TIMER), (limits.cpu * FUEL_PER_SECOND) as u64);
        Self { bucket, credit: 0, most_credit: limits.fuel, prepaid_timers: 0, most_prepaid: limits.timers }
    }

    /// Charges a hook that a job caused. False means that the policy is over its share.
    #[inline]
    pub fn charge_event(&mut self, now: Nanos, fuel: u64, set_timer: bool) -> bool {
        self.prepaid_timers = self.most_prepaid.min(self.prepaid_timers + usize::from(set_timer));
        let credit = self.most_credit.min(self.credit + CREDIT);
        self.credit = credit.saturating_sub(fuel);
        fuel <= credit || self.bucket.take(now, fuel - credit)
    }

    pub fn charge_timer(&mut self, now: Nanos, fuel: u64) -> bool {
        if self.prepaid_timers == 0 {
            return self.bucket.take(now, fuel.max(TIMER));
        }
        self.prepaid_timers -= 1;
        self.charge_event(now, fuel, false)
    }
}
