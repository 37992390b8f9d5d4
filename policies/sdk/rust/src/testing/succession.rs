//! A new instance of the policy takes over mid-run.

use super::world::NO_BACKLOG;
use super::{FakeHost, imports};
use crate::*;

/// Taking over.
impl<P: Policy> FakeHost<P> {
    /// Replaces the policy with a new instance, as saving its file would. That gets the saved state and then the live
    /// state, with no timer set and everything open. If it rejects the settings, the old one stays.
    pub fn reload(&mut self, settings: &[(&str, &str)]) -> Result<(), String> {
        let (setup, mut world) = (self.world.machine.setup::<P>(settings)?, self.world.clone());
        (world.manages, world.timers, world.metrics) = Default::default();
        world.jobs.values_mut().for_each(|job| job.mode = Mode::Open);
        world.queues.values_mut().for_each(|state| (state.mode, state.pending) = (None, NO_BACKLOG));
        let policy = imports::lend(&mut world, || P::new(&setup))?;
        let mut old = std::mem::replace(self, Self { policy, world });
        let saved = old.tell(P::save);
        if !saved.is_empty() {
            self.tell(|policy| policy.restore(P::STATE_VERSION, &saved));
        }
        for &job in old.world.jobs.keys() {
            self.brief(job, &old);
        }
        self.settle();
        Ok(())
    }

    fn brief(&mut self, id: JobId, old: &Self) {
        let job = old.world.job(id);
        self.tell(|policy| policy.job_joined(&job.spec.job));
        self.tell(|policy| policy.client_joined(&job.client));
        for state in old.world.queues_of(id) {
            self.tell(|policy| policy.queue_opened(&state.queue));
        }
        if !job.other_gpus.is_empty() {
            self.tell(|policy| policy.gpus_changed(id));
        }
        if job.memory > 0 {
            self.tell(|policy| policy.memory_changed(id, job.memory));
        }
        for (key, value) in &job.hints {
            self.tell(|policy| policy.hint(id, key, value));
        }
        self.tell_as_hints(id, (false, None));
        for request in old.world.requests.values().filter(|request| request.job == id) {
            self.tell(|policy| policy.request_began(request));
        }
        for (place, state) in old.world.queues_of(id).filter(|state| state.busy).enumerate() {
            let queue = state.queue.id;
            self.tell(|policy| policy.queue_busy(id, queue));
            if place == 0 {
                self.tell(|policy| policy.job_busy(id));
            }
            self.tell_pending(queue, state.pending);
            for asked in state.running.iter().filter(|asked| asked.told) {
                self.tell_of(&asked.spec, P::launch_started);
            }
            self.world.queue_mut(queue).held.iter_mut().for_each(|asked| asked.told = false);
        }
    }
}
