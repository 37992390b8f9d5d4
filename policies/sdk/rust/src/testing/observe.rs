//! What a test can see of the policy's doings.

use std::mem::take;

use super::{FakeHost, Move};
use crate::*;

/// What the policy has done.
impl<P: Policy> FakeHost<P> {
    /// The virtual time.
    pub fn now(&self) -> Nanos {
        self.world.now
    }

    /// The job's mode.
    #[track_caller]
    pub fn mode(&self, job: JobId) -> Mode {
        self.world.job(job).mode
    }

    /// The queue's own mode, or else its job's.
    #[track_caller]
    pub fn queue_mode(&self, queue: QueueId) -> Mode {
        self.world.mode_of(self.world.queue(queue))
    }

    /// All that the job has completed.
    #[track_caller]
    pub fn gpu_time(&self, job: JobId) -> Nanos {
        self.world.job(job).gpu_time
    }

    /// The longest that the job has had work with none of it free to run. The watchdog steps in at `max_hold`.
    #[track_caller]
    pub fn longest_wait(&self, job: JobId) -> Nanos {
        self.world.job(job).longest_wait
    }

    /// Whether the launch still waits.
    pub fn is_held(&self, launch: LaunchId) -> bool {
        self.world.holder_of(launch).is_some()
    }

    /// The held launches that have been let go since the last call, in order.
    pub fn take_released(&mut self) -> Vec<LaunchId> {
        take(&mut self.world.released)
    }

    /// The [`residency`] actions since the last call. Nothing moves until the test [calls](Self::call) the hooks.
    pub fn take_moves(&mut self) -> Vec<Move> {
        take(&mut self.world.moves)
    }

    /// Whether it has called [`residency::manage`].
    pub fn manages_memory(&self) -> bool {
        self.world.manages
    }

    /// How many timers are set.
    pub fn timers(&self) -> usize {
        self.world.timers.len()
    }

    /// Every line that it has logged.
    pub fn log(&self) -> &[String] {
        &self.world.log
    }

    /// The last value of a gauge.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.world.metrics.get(name).copied()
    }

    /// How many of its actions named an id that was not there, or a bad metric. Each is a mistake in the policy.
    pub fn ignored_actions(&self) -> usize {
        self.world.ignored
    }

    /// How many calls it has made to the host.
    pub fn host_calls(&self) -> usize {
        self.world.calls
    }
}
