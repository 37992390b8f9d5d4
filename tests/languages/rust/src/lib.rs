//! Logs its settings, and panics when a job joins.

use cugate_sdk::*;

struct Faulty(String);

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
        Ok(Self(format!("{duration} {fraction} {} {}", setup.count("count")?, u8::from(setup.switch("switch")?))))
    }

    fn job_joined(&mut self, _: &Job) {
        log!("read {} mps {}", self.0, u8::from(sharing::under_mps()));
        explode();
    }
}

export!(Faulty);
