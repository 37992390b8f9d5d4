//! Applies a policy's actions, and lets held launches go.

use super::world::{Action, Asked, Move};
use super::{FakeHost, LaunchSpec};
use crate::*;

const LONGEST_DELAY: Nanos = 365 * 24 * 3600 * SECOND;
const LONGEST_METRIC_NAME: usize = 128;

impl<P: Policy> FakeHost<P> {
    pub(super) fn settle(&mut self) {
        loop {
            self.apply_actions();
            let queues: Vec<_> = self.world.queues.keys().copied().collect();
            if !queues.into_iter().any(|queue| self.review_held(queue)) {
                // A wait ends even if the job is free for no time.
                return self.world.pass_to(self.world.now);
            }
        }
    }

    pub(super) fn apply_actions(&mut self) {
        while let Some(action) = self.world.actions.pop_front() {
            if self.apply(action).is_none() {
                self.world.ignored += 1;
            }
        }
    }

    /// Nothing means that the action was ignored.
    fn apply(&mut self, action: Action) -> Option<()> {
        let world = &mut self.world;
        match action {
            Action::JobMode(job, mode) => world.jobs.get_mut(&job)?.mode = mode,
            Action::QueueMode(queue, mode) => world.queues.get_mut(&queue)?.mode = mode,
            Action::Release(launch) => {
                let queue = world.holder_of(launch)?;
                self.release(queue, launch, true);
            }
            Action::SetTimer(token, delay) => {
                world.timers.insert(token, world.now.saturating_add(delay.clamp(MICROSECOND, LONGEST_DELAY)));
            }
            Action::CancelTimer(token) => _ = world.timers.remove(&token),
            Action::Log(line) => world.log.push(line),
            Action::Metric(name, value) if !value.is_finite() || name.len() > LONGEST_METRIC_NAME => return None,
            Action::Metric(name, value) => _ = world.metrics.insert(name, value),
            Action::Manage => world.manages = true,
            Action::Move(asked @ (Move::Evict(job) | Move::Restore(job) | Move::Refuse(job))) => {
                world.jobs.get(&job)?;
                world.moves.push(asked);
            }
        }
        Some(())
    }

    /// Releases a queue's held launches if its mode lets them run, or in `ask` mode puts the next to the policy. Says
    /// whether it did either.
    fn review_held(&mut self, queue: QueueId) -> bool {
        let state = self.world.queue(queue);
        match (self.world.mode_of(state), state.held.iter().position(|asked| !asked.told)) {
            (Mode::Open | Mode::Gated, _) if !state.held.is_empty() => self.release(queue, LaunchId::MAX, false),
            (Mode::Ask, Some(place)) => {
                let asked = &mut self.world.queue_mut(queue).held[place];
                asked.told = true;
                let spec = asked.spec.clone();
                if self.tell_of(&spec, P::launch) == Verdict::Run {
                    self.release(queue, spec.launch.id, true);
                }
            }
            _ => return false,
        }
        true
    }

    /// Lets a queue's held launches run, up to `through`. The policy hears of each that it did not name.
    pub(super) fn release(&mut self, queue: QueueId, through: LaunchId, named: bool) {
        let is_due = |asked: &Asked| asked.spec.launch.id <= through;
        while self.world.queue(queue).held.front().is_some_and(is_due) {
            let asked = self.world.queue_mut(queue).held.pop_front().unwrap();
            if asked.told && !(named && asked.spec.launch.id == through) {
                self.tell_of(&asked.spec, P::launch_started);
            }
            self.world.released.push(asked.spec.launch.id);
            self.world.queue_mut(queue).running.push_back(asked);
        }
    }

    pub(super) fn tell_of<R>(&mut self, spec: &LaunchSpec, hook: impl FnOnce(&mut P, &Launch) -> R) -> R {
        self.world.launch_name = spec.name.clone();
        let result = self.tell(|policy| hook(policy, &spec.launch));
        self.world.launch_name.clear();
        result
    }
}
