//! Makes a whole policy of a [`Ranking`].

use std::ops::{Deref, Range};

use super::alarms::next_token;
use super::{Jobs, Members, Ranking, Ranks, Timer};
use crate::*;

/// The least time between ticks, since faster ones would use up the policy's processor time.
const SHORTEST_TICK: Nanos = 100 * MICROSECOND;

/// Runs a [`Ranking`] on [`Ranks`], as in `export!(Ranked<Mine>)`. It dereferences to the ranking, for tests.
pub struct Ranked<P> {
    policy: P,
    jobs: Jobs,
    ranks: Ranks,
    tick: Timer,
    /// The timer tokens of `ranks` and `tick`. Any other is the policy's own.
    tokens: Range<u32>,
}

impl<P> Deref for Ranked<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.policy
    }
}

impl<P: Ranking> Ranked<P> {
    fn ask(&mut self, job: JobId) {
        let policy = &mut self.policy;
        self.ranks.shift(self.jobs.get(job).map(|job| (job.id, policy.rank(job), policy.weight(job))));
    }

    fn ask_all(&mut self) {
        let policy = &mut self.policy;
        self.ranks.shift(self.jobs.iter().map(|job| (job.id, policy.rank(job), policy.weight(job))));
    }

    /// Asks for new ranks after a change to `job`, or after a timer if there is no job.
    fn review(&mut self, job: Option<JobId>) {
        match (self.policy.survey(&self.jobs), job) {
            (false, Some(job)) => self.ask(job),
            _ => self.ask_all(),
        }
        self.end_review();
    }

    fn end_review(&mut self) {
        self.ranks.gate_top(self.policy.gate_top(&self.jobs));
        let period = self.policy.tick().filter(|_| self.jobs.count_busy() > 1);
        let next = |period: Nanos| host::now().saturating_add(period.max(SHORTEST_TICK));
        self.tick.set(period.map(|period| self.tick.due().unwrap_or(Nanos::MAX).min(next(period))));
    }

    fn put(&mut self, job: &Job) {
        self.jobs.put(job);
        let all = self.policy.survey(&self.jobs);
        if let Some(job) = self.jobs.get(job.id) {
            self.ranks.put(job.id, self.policy.rank(job), self.policy.weight(job));
        }
        if all {
            self.ask_all();
        }
        self.end_review();
    }

    /// Follows a request's beginning or end. Its hint came first, and the job's claim on the GPU was decided then, at
    /// the old rank. So a new rank has that decided again.
    fn review_requests(&mut self, job: JobId) {
        let before = self.ranks.rank(job);
        self.review(Some(job));
        if self.ranks.rank(job) != before {
            self.ranks.set_in_request(job, self.jobs.get(job).is_some_and(|job| !job.requests.is_empty()));
        }
    }
}

/// Hands each hook to the policy, and then runs its block, if it has one.
macro_rules! forward {
    ($this:ident; $(fn $hook:ident($($name:ident: $type:ty),*) $(-> $result:ty)? $({ $($then:tt)* })?;)*) => {$(
        #[allow(clippy::let_and_return)]
        fn $hook(&mut $this, $($name: $type),*) $(-> $result)? {
            let result = $this.policy.$hook($($name),*);
            $($($then)*;)?
            result
        }
    )*};
}

impl<P: Ranking> Policy for Ranked<P> {
    const NAME: &str = P::NAME;
    const ABOUT: &str = P::ABOUT;
    const SETTINGS: &[Setting] = P::SETTINGS;
    const PART_SETTINGS: &[Setting] = P::TUNING;
    const STATE_VERSION: u32 = P::STATE_VERSION;

    fn new(setup: &Setup) -> Result<Self, String> {
        let (tuning, first) = (P::tuning(setup)?, next_token());
        let (ranks, tick) = (Ranks::new(setup, Members::Jobs, tuning), Timer::default());
        let tokens = first..next_token();
        Ok(Self { policy: P::new(setup)?, jobs: Jobs::default(), ranks, tick, tokens })
    }

    fn timer(&mut self, token: u32) {
        if !self.tokens.contains(&token) {
            self.policy.timer(token);
        } else if !self.tick.fired(token) {
            return self.ranks.timer(token);
        }
        self.review(None);
    }

    forward! {
        self;
        fn job_joined(job: &Job) { self.put(job) };
        fn job_changed(job: &Job) { self.put(job) };
        fn job_left(job: JobId) {
            self.jobs.remove(job);
            self.ranks.remove(job);
            self.review(Some(job))
        };
        fn client_joined(client: &Client) { self.ranks.set_under_mps(sharing::under_mps()) };
        fn client_left(job: JobId, client: ClientId) { self.ranks.set_under_mps(sharing::under_mps()) };
        fn queue_opened(queue: &Queue) { self.jobs.open_queue(queue) };
        fn queue_closed(job: JobId, queue: QueueId) { self.jobs.close_queue(queue) };

        // A job wakes into its new class, and rests in its old one.
        fn job_busy(job: JobId) {
            self.jobs.set_busy(job, true);
            self.review(Some(job));
            self.ranks.set_busy(job, true)
        };
        fn job_idle(job: JobId) {
            self.jobs.set_busy(job, false);
            self.ranks.set_busy(job, false);
            self.review(Some(job))
        };
        fn completed(work: &Work) {
            self.jobs.charge(work);
            self.ranks.charge(work.job, work.gpu_time, work.launches);
            self.ask(work.job)
        };
        fn hint(job: JobId, key: &str, value: &str) {
            self.ask(job);
            self.ranks.hint(job, key, value)
        };
        fn request_began(request: &Request) {
            self.jobs.begin(request);
            self.review_requests(request.job)
        };
        fn request_ended(job: JobId, request: RequestId) {
            if let Some(request) = self.jobs.end(job, request) {
                self.policy.request_served(&request);
            }
            self.review_requests(job)
        };
        fn pending_changed(job: JobId, queue: QueueId, backlog: Backlog) { self.ask(job) };
        fn memory_changed(job: JobId, bytes: u64) { self.ask(job) };
        fn gpus_changed(job: JobId) { self.ask(job) };

        fn queue_busy(job: JobId, queue: QueueId);
        fn queue_idle(job: JobId, queue: QueueId);
        fn queue_waits(job: JobId, queue: QueueId, other: QueueId);
        fn synchronized(job: JobId, client: ClientId, thread: u32);
        fn launch(launch: &Launch) -> Verdict;
        fn launch_started(launch: &Launch);
        fn save() -> Vec<u8>;
        fn restore(version: u32, saved: &[u8]);
        fn allow_allocation(job: JobId, bytes: u64) -> bool;
        fn card_changed(free: u64);
        fn residency_changed(job: JobId, on_card: u64, off_card: u64, fixed: u64);
        fn room_wanted(job: JobId, bytes: u64);
        fn move_began(job: JobId, out: bool);
        fn move_ended(job: JobId, done: bool, took: Nanos);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_hook_is_handed_on() {
        let hooks = include_str!("../policy.rs").lines().filter(|line| line.contains("(&mut self"));
        let names: Vec<_> = hooks.filter_map(|line| line.trim().split_inclusive('(').next()).collect();
        assert!(names.contains(&"fn job_busy("));
        for name in names {
            assert!(include_str!("ranked.rs").contains(&format!(" {name}")), "`Ranked` lacks {name})");
        }
    }
}
