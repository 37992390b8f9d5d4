//! The client's own guard against an arbiter that has stopped. It makes no CUDA call, and opens the
//! gate before it takes any lock, so it works while every other thread is stuck in the driver.

use std::sync::atomic::Ordering::Relaxed;

use cugate_core::Nanos;
use cugate_ipc::page::{PULSE_PERIOD, PULSE_TIMEOUT};

use super::line::{GRACE, Line};
use crate::process::threads;

/// How many periods it stays awake without work, so that a bursty client need not wake it.
const LINGER: u32 = 2;

/// How long a counter has kept its value. Counting periods, rather than reading the clock, keeps the
/// time that this process was itself stopped out of it.
#[derive(Default)]
struct Unchanged {
    value: u32,
    time: Nanos,
}

impl Unchanged {
    fn after_period(&mut self, value: u32, counts: bool) -> Nanos {
        let same = std::mem::replace(&mut self.value, value) == value;
        self.time = if same && counts { self.time + PULSE_PERIOD } else { 0 };
        self.time
    }
}

pub fn run(line: &Line, hang_up: impl Fn()) {
    let page = &line.page;
    loop {
        line.wait_for_work();
        let (mut silent, mut closed, mut idle) = (Unchanged::default(), Unchanged::default(), 0);
        while idle < LINGER {
            page.client_pulse.fetch_add(1, Relaxed);
            threads::sleep(PULSE_PERIOD);
            let busy = line.has_work();
            idle = if busy { 0 } else { idle + 1 };
            let silent = silent.after_period(page.arbiter_pulse.load(Relaxed), busy);
            let closed = closed.after_period(page.openings.load(Relaxed), busy && page.gate_is_closed());
            if silent >= PULSE_TIMEOUT || closed > line.max_hold().saturating_add(GRACE + PULSE_PERIOD) {
                hang_up();
            }
        }
    }
}
