//! Finds the jobs that use the GPU in short bursts, and puts them first.

use cugate_sdk::parts::*;
use cugate_sdk::*;

/// A gap this long ends a burst.
const REST: Nanos = MILLISECOND;
/// The bursts that must be seen before a job is put first.
const EVIDENCE: u32 = 3;
/// A job goes first once its bursts average less GPU time than this, and until they average twice as much.
const SHORT: Nanos = 10 * MILLISECOND;
/// A burst this long sends a job back at once.
const LONG: Nanos = 60 * MILLISECOND;

#[derive(Default)]
struct Habits {
    interactive: bool,
    idle_since: Option<Nanos>,
    /// GPU time in the present burst.
    burst: Nanos,
    bursts: u32,
    mean_burst: Nanos,
    mean_rest: Nanos,
}

impl Habits {
    fn wake(&mut self, now: Nanos) {
        let Some(rest) = self.idle_since.take().map(|since| now - since).filter(|rest| *rest >= REST) else { return };
        self.bursts = (self.bursts + 1).min(8);
        let blend = |mean: Nanos, new: Nanos| (mean * Nanos::from(self.bursts - 1) + new) / Nanos::from(self.bursts);
        // One long set-up or one long pause says little about what follows.
        self.mean_burst = blend(self.mean_burst, std::mem::take(&mut self.burst).min(LONG));
        self.mean_rest = blend(self.mean_rest, rest.min(LONG));
    }

    /// Returns the verdict when it has changed.
    fn judge(&mut self) -> Option<bool> {
        let slack = if self.interactive { 2 } else { 1 };
        let bursty = self.mean_burst < SHORT * slack && self.mean_burst < self.mean_rest * slack;
        let interactive = self.bursts >= EVIDENCE && self.burst < LONG && bursty;
        (std::mem::replace(&mut self.interactive, interactive) != interactive).then_some(interactive)
    }
}

struct Interactive {
    ranks: Ranks,
    jobs: Map<JobId, Habits>,
    /// How many are interactive.
    found: usize,
}

impl Interactive {
    fn observe(&mut self, job: JobId, change: impl FnOnce(&mut Habits)) {
        let Some(habits) = self.jobs.get_mut(&job) else { return };
        change(habits);
        if let Some(interactive) = habits.judge() {
            self.found = if interactive { self.found + 1 } else { self.found - 1 };
            self.ranks.set_rank(job, interactive.into());
            self.regate();
        }
    }

    /// Until one is found, jobs take turns: time-sliced among trainers, a server falls behind and never rests.
    fn regate(&mut self) {
        self.ranks.gate_top(self.found == 0 && self.jobs.len() > 1);
    }
}

impl Policy for Interactive {
    const NAME: &str = "interactive";
    const ABOUT: &str = "Finds the jobs that use the GPU in short bursts, and puts them first";
    const SETTINGS: &[Setting] = &Tuning::SETTINGS;

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { ranks: Ranks::new(setup, Members::Jobs, Tuning::read(setup)?), jobs: Map::default(), found: 0 })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        self.ranks.put(job.id, self.jobs.entry(job.id).or_default().interactive.into(), job.weight);
        self.regate();
    }

    fn job_left(&mut self, job: JobId) {
        self.found -= usize::from(self.jobs.remove(&job).is_some_and(|habits| habits.interactive));
        self.ranks.remove(job);
        self.regate();
    }

    fn client_joined(&mut self, _: &Client) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn client_left(&mut self, _: JobId, _: ClientId) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn job_busy(&mut self, job: JobId) {
        self.observe(job, |habits| habits.wake(host::now()));
        self.ranks.set_busy(job, true);
    }

    fn job_idle(&mut self, job: JobId) {
        self.observe(job, |habits| habits.idle_since = Some(host::now()));
        self.ranks.set_busy(job, false);
    }

    fn completed(&mut self, work: &Work) {
        self.ranks.charge(work.job, work.gpu_time, work.launches);
        self.observe(work.job, |habits| habits.burst += work.gpu_time);
    }

    fn timer(&mut self, token: u32) {
        self.ranks.timer(token);
    }

    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        self.ranks.hint(job, key, value);
    }
}

export!(Interactive);
