use std::collections::VecDeque;

use cugate_sdk::*;

struct Turns {
    slice: Nanos,
    /// The busy jobs. The one in front has the GPU.
    line: VecDeque<JobId>,
}

impl Turns {
    fn schedule(&self) {
        for (place, &job) in self.line.iter().enumerate() {
            host::set_job_mode(job, if place == 0 { Mode::Gated } else { Mode::Closed });
        }
        if self.line.len() > 1 {
            host::set_timer(0, self.slice);
        }
    }
}

impl Policy for Turns {
    const NAME: &str = "my-policy";
    const ABOUT: &str = "Busy jobs take turns, and one that has just woken goes first";
    const SETTINGS: &[Setting] = &[Setting::new("slice", "10ms", "The length of a turn")];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { slice: setup.duration("slice")?, line: VecDeque::new() })
    }

    fn job_busy(&mut self, job: JobId) {
        self.line.push_front(job);
        self.schedule();
    }

    fn job_idle(&mut self, job: JobId) {
        self.line.retain(|&other| other != job);
        self.schedule();
    }

    fn timer(&mut self, _token: u32) {
        self.line.rotate_right(self.line.len().min(1));
        self.schedule();
    }
}

export!(Turns);

/// `cargo test` runs these on the SDK's fake host, in virtual time.
#[cfg(test)]
mod tests {
    use cugate_sdk::testing::*;

    use super::*;

    fn two_busy_jobs(settings: &[(&str, &str)]) -> (FakeHost<Turns>, JobId, JobId) {
        let mut host = FakeHost::new(settings).unwrap();
        let (first, second) = (host.join(job("first")), host.join(job("second")));
        host.busy(first);
        host.busy(second);
        (host, first, second)
    }

    #[test]
    fn a_job_that_wakes_goes_first_until_it_rests() {
        let (mut host, first, second) = two_busy_jobs(&[]);
        assert_eq!((host.mode(first), host.mode(second)), (Mode::Closed, Mode::Gated));
        host.idle(second);
        assert_eq!(host.mode(first), Mode::Gated);
    }

    #[test]
    fn busy_jobs_share_the_gpu_a_slice_at_a_time() {
        let (mut host, first, second) = two_busy_jobs(&[("slice", "5ms")]);
        host.run(SECOND);
        assert_eq!((host.gpu_time(first), host.gpu_time(second)), (SECOND / 2, SECOND / 2));
        assert_eq!(host.longest_wait(first), 5 * MILLISECOND);
    }

    #[test]
    fn a_slice_needs_a_unit() {
        let error = FakeHost::<Turns>::new(&[("slice", "5")]).unwrap_err();
        assert!(error.starts_with("slice: "), "{error}");
    }
}
