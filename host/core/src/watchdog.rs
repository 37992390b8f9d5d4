//! What the watchdog's hits amount to.

use std::collections::BTreeSet;

use crate::types::*;

/// The watchdog's hits on one job under the current policy.
#[derive(Default)]
pub struct Strikes {
    count: u32,
    /// A hit counts towards ejection until this time.
    recent_until: Nanos,
}

impl Strikes {
    /// Records a hit, and gives the exemption that it earns: twice as long each time.
    pub fn hit(&mut self, now: Nanos, max_hold: Nanos) -> Nanos {
        self.count += 1;
        let period = max_hold.saturating_mul(1 << self.count.min(10));
        self.recent_until = now.saturating_add(period).saturating_add(max_hold.saturating_mul(4));
        period
    }

    pub fn is_recent(&self, now: Nanos) -> bool {
        now < self.recent_until
    }
}

/// Whether hits are the policy's doing rather than one party's: they reach two jobs, and two users
/// where there are two. Each item is a job's user, and whether the job was hit lately.
pub fn hits_are_wide(jobs: impl Iterator<Item = (u32, bool)>) -> bool {
    let (mut users, mut hit_users, mut hit_jobs) = (BTreeSet::new(), BTreeSet::new(), 0);
    for (user, hit) in jobs {
        users.insert(user);
        if hit {
            hit_users.insert(user);
            hit_jobs += 1;
        }
    }
    hit_jobs >= 2 && hit_users.len() >= users.len().min(2)
}
