//! Validates and applies what a policy asks for.

use super::Scheduler;
use crate::event::Notice;
use crate::policy::Request;
use crate::text::clip;
use crate::types::*;

const LONGEST_DELAY: Nanos = 365 * 24 * 3600 * SECOND;
const LOG_LINES: usize = 100;
const LOG_LINE_BYTES: usize = 2048;
const METRIC_NAME_BYTES: usize = 128;

impl Scheduler {
    pub(super) fn apply_requests(&mut self) {
        let mut batch = std::mem::take(&mut self.requests);
        for request in batch.drain(..) {
            if !self.apply(request) {
                self.record.ignored_actions += 1;
            }
        }
        // Reuse the allocation, unless a release called a hook that made new requests.
        if self.requests.is_empty() {
            self.requests = batch;
        }
    }

    /// False means that the request was ignored, because it names an unknown id or passes a limit.
    fn apply(&mut self, request: Request) -> bool {
        let world = &mut self.world;
        match request {
            Request::SetJobMode(job, mode) => {
                if !world.jobs.contains_key(&job) {
                    return false;
                }
                world.set_job_mode(job, mode);
            }
            Request::SetQueueMode(queue, mode) => {
                if !world.queues.contains_key(&queue) {
                    return false;
                }
                world.set_queue_mode(queue, mode);
            }
            Request::Release(launch) => {
                let Some(&(queue, _)) = world.held.get(&launch) else { return false };
                self.release_through(queue, launch);
            }
            Request::SetTimer { token, delay } => {
                if self.timers.count() >= self.rules.timers && !self.timers.contains(token) {
                    return false;
                }
                self.timers.set(token, world.now.saturating_add(delay.clamp(MICROSECOND, LONGEST_DELAY)));
            }
            Request::CancelTimer(token) => drop(self.timers.cancel(token)),
            Request::Log(line) => {
                let (line, log) = (clip(&line, LOG_LINE_BYTES), &mut self.record.log);
                if log.len() == LOG_LINES {
                    log.remove(0);
                }
                log.push(line.into());
                self.notify(Notice::Log(line.into()));
            }
            Request::SetMetric(name, value) => {
                let metrics = &mut self.record.metrics;
                let full = metrics.len() >= self.rules.metrics && !metrics.contains_key(&name);
                if full || !value.is_finite() || name.len() > METRIC_NAME_BYTES {
                    return false;
                }
                metrics.insert(name, value);
            }
        }
        true
    }
}
