//! The watchdog's bookkeeping: how far each job got, and what its hits amount to.

use std::collections::BTreeSet;

use crate::types::*;

/// The GPU can miss a gate that opens for less than this, so it is no progress.
const SHORTEST_OPENING: Nanos = 200 * MICROSECOND;

/// What one job achieved in the current window.
#[derive(Default)]
pub struct Progress {
    stalled_since: Option<Nanos>,
    freed_at: Option<Nanos>,
    stalled: Nanos,
    gpu_time: Nanos,
}

impl Progress {
    /// A job is stalled while it has work and none of it may run.
    pub fn set_stalled(&mut self, now: Nanos, stalled: bool, by_gate: bool) {
        match (self.stalled_since, stalled) {
            (None, true) => {
                let brief = self.freed_at.filter(|at| by_gate && now - at < SHORTEST_OPENING);
                self.stalled_since = brief.or(Some(now));
            }
            (Some(since), false) => {
                self.stalled += now - since;
                (self.stalled_since, self.freed_at) = (None, Some(now));
            }
            _ => {}
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.stalled_since.is_some()
    }

    pub fn completed(&mut self, gpu_time: Nanos) {
        self.gpu_time = self.gpu_time.saturating_add(gpu_time);
    }

    /// Ends a window, and gives the time in it that the job was free to run, or ran.
    pub fn close_window(&mut self, start: Nanos, now: Nanos) -> Nanos {
        let stalled = self.stalled + self.stalled_since.map_or(0, |since| now - since);
        let progress = (now - start).saturating_sub(stalled).max(self.gpu_time);
        *self = Self { stalled_since: self.stalled_since.map(|_| now), ..Self::default() };
        progress
    }
}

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
