//! Logs its settings, and panics when a job joins. With `switch` off it moves jobs instead.

use cugate_sdk::*;

#[derive(Default)]
struct Faulty {
    values: String,
    explodes: bool,
    is_out: bool,
    holder: JobId,
    waiter: JobId,
    free: u64,
}

#[inline(never)]
fn explode() {
    panic!("on purpose");
}

impl Policy for Faulty {
    const NAME: &str = "faulty";
    const SETTINGS: &[Setting] = &[
        Setting::new("duration", " 1.5 MS", ""),
        Setting::new("fraction", "25 %", ""),
        Setting::new("count", "4", ""),
        Setting::new("switch", "On", ""),
    ];

    fn new(setup: &Setup) -> Result<Self, String> {
        let (duration, fraction) = (setup.duration("duration")?, setup.fraction("fraction")?);
        let (count, explodes) = (setup.count("count")?, setup.switch("switch")?);
        residency::manage();
        Ok(Self {
            values: format!("{duration} {fraction} {count} {}", u8::from(explodes)),
            explodes,
            ..Self::default()
        })
    }

    fn job_joined(&mut self, _: &Job) {
        log!("read {} mps {}", self.values, u8::from(sharing::under_mps()));
        if self.explodes {
            explode();
        }
    }

    fn card_changed(&mut self, free: u64) {
        self.free = free;
    }

    fn residency_changed(&mut self, job: JobId, on_card: u64, off_card: u64, fixed: u64) {
        if on_card > off_card + fixed {
            self.holder = job;
        }
    }

    fn room_wanted(&mut self, job: JobId, bytes: u64) {
        if bytes > 0 && job > 2 {
            residency::refuse(job);
        } else if bytes > 0 {
            self.waiter = job;
            residency::evict(self.holder);
        }
    }

    fn move_began(&mut self, job: JobId, out: bool) {
        self.is_out = out && job == self.holder;
    }

    fn move_ended(&mut self, job: JobId, done: bool, took: Nanos) {
        log!("moved {job} {} {took} free {}", u8::from(done), self.free);
        if self.is_out {
            residency::restore(self.waiter);
        }
    }
}

export!(Faulty);
