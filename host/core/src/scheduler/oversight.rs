//! The watchdog: overrules a policy that keeps work waiting.

use super::Scheduler;
use crate::event::Notice;
use crate::tenure::{Health, Reason};
use crate::types::*;
use crate::units::show_duration;
use crate::watchdog::hits_are_wide;
use crate::world::sorted;

/// An id that no user has.
const SOMEBODY_ELSE: u32 = u32::MAX;

impl Scheduler {
    fn window(&self) -> Nanos {
        self.rules.max_hold.saturating_mul(2)
    }

    /// When the longest wait began, and whose it is.
    fn longest_wait(&self) -> Option<(Nanos, JobId)> {
        let world = &self.world;
        let held = world.held.first_key_value().map(|(_, (queue, since))| (*since, world.queues[queue].queue.job));
        let stopped = world.stopped.first().map(|(since, client)| (since, world.clients[&client].client.job));
        held.into_iter().chain(stopped).min()
    }

    pub(super) fn next_oversight(&self) -> Option<Nanos> {
        let wait = self.longest_wait().map(|(since, _)| since.saturating_add(self.rules.max_hold));
        let window = self.world.window_start.map(|start| start.saturating_add(self.window()));
        [wait, window, self.world.card.review_at, self.exemptions.first().map(|(at, _)| at)].into_iter().flatten().min()
    }

    pub(super) fn oversee(&mut self) {
        let (now, max_hold) = (self.world.now, self.rules.max_hold);
        if self.world.card.review_at.is_some_and(|at| at <= now) {
            self.world.card.changed = true;
            self.settle();
        }
        while let Some(job) = self.exemptions.pop_due(now) {
            self.world.set_exempt(job, false);
            self.settle();
        }
        while let Some((_, job)) = self.longest_wait().filter(|(since, _)| now - since >= max_hold) {
            self.overrule_wait(job, format!("kept its work waiting for {}", show_duration(max_hold)));
            self.settle();
        }
        if let Some(start) = self.world.window_start.filter(|start| now - start >= self.window()) {
            self.close_window(start);
        }
    }

    fn close_window(&mut self, start: Nanos) {
        let (now, peaks) = (self.world.now, self.world.next_window());
        let floor = (now - start) as f64 * self.rules.min_progress / peaks.jobs as f64;
        let mut starved = sorted(&self.world.jobs);
        starved
            .retain(|&id| (self.world.job(id).progress.close_window(start, now).total(peaks.stalled) as f64) < floor);
        for job in starved {
            if self.seat.is_some() && !self.world.job(job).exempt {
                self.overrule_wait(job, format!("let it make almost no progress in {}", show_duration(now - start)));
                self.settle();
            }
        }
    }

    /// A wait that began before the policy took over is ended too, but is not held against it.
    fn overrule_wait(&mut self, id: JobId, cause: String) {
        let (now, max_hold) = (self.world.now, self.rules.max_hold);
        if self.seat.as_ref().is_none_or(|seat| now - seat.since >= max_hold) {
            return self.overrule(id, cause);
        }
        self.record.watchdog_hits += 1;
        let name = self.world.job(id).job.attributes.name.clone();
        self.notify(Notice::Exempted { job: id, name, cause: format!("or its predecessor {cause}"), period: max_hold });
        self.world.set_exempt(id, true);
        self.exemptions.set(id, now.saturating_add(max_hold));
    }

    /// Settle afterwards.
    pub(super) fn overrule(&mut self, id: JobId, cause: String) {
        let (now, max_hold) = (self.world.now, self.rules.max_hold);
        self.blame(Health { watchdog_hits: 1, ..Health::default() });
        let job = self.world.job(id);
        let (name, period) = (job.job.attributes.name.clone(), job.strikes.hit(now, max_hold));
        self.notify(Notice::Exempted { job: id, name, cause: cause.clone(), period });
        let hits = self.world.jobs.values().map(|job| (job.job.user, job.strikes.is_recent(now)));
        if hits_are_wide(hits.chain(self.has_several_users.then_some((SOMEBODY_ELSE, false)))) {
            self.eject(
                Reason::Watchdog,
                format!("the watchdog overruled it for several jobs; with the last it {cause}"),
            );
        } else {
            self.world.set_exempt(id, true);
            self.exemptions.set(id, now.saturating_add(period));
        }
    }
}
