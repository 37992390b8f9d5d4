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
