//! GPU time by weight: all jobs are one class, which takes turns.

use cugate_sdk::*;
use policy_common::{Members, Ranks, Tuning, WELL_USED};

struct Fair(Ranks);

impl Policy for Fair {
    const NAME: &str = "fair";
    const ABOUT: &str = "Divides GPU time by weight, and gives what one job leaves to the others";
    const SETTINGS: &[Setting] =
        &[Setting::new("turn", "8ms", "How long a job runs before the next is chosen"), WELL_USED];

    fn new(setup: &Setup) -> Result<Self, String> {
        let well_used = setup.fraction("well-used")?;
        match setup.duration("turn")? {
            ..MILLISECOND => Err("turn: GPU time is reported about once a millisecond; give 1ms or more".into()),
            turn => Ok(Self(Ranks::new(setup, Members::Jobs, Tuning { turn, well_used, ..Tuning::default() }))),
        }
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        self.0.put(job.id, 0, job.weight);
        self.0.gate_top(self.0.count() > 1);
    }

    fn job_left(&mut self, job: JobId) {
        self.0.remove(job);
        self.0.gate_top(self.0.count() > 1);
    }

    fn job_busy(&mut self, job: JobId) {
        self.0.set_busy(job, true);
    }

    fn job_idle(&mut self, job: JobId) {
        self.0.set_busy(job, false);
    }

    fn completed(&mut self, work: &Work) {
        self.0.charge(work.job, work.gpu_time, work.launches);
    }

    fn timer(&mut self, token: u32) {
        self.0.timer(token);
    }
}

export!(Fair);
