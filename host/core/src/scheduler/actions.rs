//! Validates and applies what a policy asks for.

use super::Scheduler;
use crate::cause::Cause;
use crate::event::Notice;
use crate::policy::Action;
use crate::residency::Direction;
use crate::tenure::Health;
use crate::text::clip;
use crate::types::*;

const LONGEST_DELAY: Nanos = 365 * 24 * 3600 * SECOND;
const LOG_LINES: usize = 100;
const LOG_LINE_BYTES: usize = 2048;
const METRIC_NAME_BYTES: usize = 128;

impl Scheduler {
    pub(super) fn apply_actions(&mut self) {
        let mut batch = std::mem::take(&mut self.actions);
        // The authors of any actions that these lead to line up behind theirs.
        let (mut authors, mut cause) = (self.authors.len(), Cause::default());
        for (index, action) in batch.drain(..).enumerate() {
            if let Some((_, author)) = self.authors.pop_front_if(|(first, _)| authors > 0 && *first == index) {
                (authors, cause) = (authors - 1, author);
            }
            if !self.apply(action, cause) {
                self.blame(Health { ignored_actions: 1, ..Health::default() });
            }
        }
        // Reuse the allocation, unless a release called a hook that made new actions.
        if self.actions.is_empty() {
            self.actions = batch;
        }
    }

    /// False means that the action was ignored, because it names an unknown id or passes a limit.
    fn apply(&mut self, action: Action, cause: Cause) -> bool {
        let world = &mut self.world;
        match action {
            Action::SetJobMode(job, mode) => {
                if !world.jobs.contains_key(&job) {
                    return false;
                }
                world.set_job_mode(job, mode, cause);
            }
            Action::SetQueueMode(queue, mode) => {
                if !world.queues.contains_key(&queue) {
                    return false;
                }
                world.set_queue_mode(queue, mode, cause);
            }
            Action::Release(launch) => {
                let Some(&(queue, _)) = world.held.get(&launch) else { return false };
                self.release_through(queue, launch, cause.by);
            }
            Action::SetTimer { token, delay } => {
                if self.timers.count() >= self.rules.timers && !self.timers.contains(token) {
                    return false;
                }
                self.timers.set(token, world.now.saturating_add(delay.clamp(MICROSECOND, LONGEST_DELAY)));
            }
            Action::CancelTimer(token) => drop(self.timers.cancel(token)),
            Action::Manage => (world.card.managed, world.card.in_use, world.card.changed) = (true, true, true),
            Action::Evict(job) => return self.move_for_policy(job, Direction::Out),
            Action::Restore(job) => return self.move_for_policy(job, Direction::In),
            Action::Refuse(job) => return self.refuse_room(job),
            Action::Log(line) => {
                let (line, log) = (clip(&line, LOG_LINE_BYTES), &mut self.record.log);
                if log.len() == LOG_LINES {
                    log.remove(0);
                }
                log.push(line.into());
                self.notify(Notice::Log(line.into()));
            }
            Action::SetMetric(name, value) => {
                let metrics = &mut self.record.metrics;
                let full = metrics.len() >= self.rules.metrics && !metrics.contains_key(&name);
                if full || !value.is_finite() || name.len() > METRIC_NAME_BYTES {
                    return false;
                }
                metrics.insert(name, value);
                self.metrics_set = (self.metrics_set.0 + 1, world.now);
            }
        }
        true
    }
}
