//! Stuck queues, in virtual time.

use cugate_sdk::Mode::{Closed, Gated, Open};
use cugate_sdk::testing::*;
use cugate_sdk::*;

use crate::Priority;

const PATIENCE: Nanos = 100 * MILLISECOND;
/// Queues of job 1.
const LOW: usize = 0;
const MIDDLE: usize = 1;
const HIGH: usize = 2;
/// The queue of job 2, which has the same priority.
const OTHER: usize = 3;
/// One that a test opens.
const NEW: usize = 4;

struct Gpu {
    host: FakeHost<Priority>,
    queues: Vec<QueueId>,
}

fn with_busy(busy: &[usize]) -> Gpu {
    let mut host = FakeHost::new(&[("linger", "0"), ("min-share", "0%"), ("streams", "on")]).unwrap();
    let [one, other] = ["one", "other"].map(|name| host.join(job(name)));
    let queues = vec![host.queue(one), host.open_queue(one, -1), host.open_queue(one, -2), host.queue(other)];
    busy.iter().for_each(|&queue| host.queue_busy(queues[queue]));
    Gpu { host, queues }
}

impl Gpu {
    fn modes<const N: usize>(&self, queues: [usize; N]) -> [Mode; N] {
        queues.map(|queue| self.host.queue_mode(self.queues[queue]))
    }

    fn progress(&mut self, queue: usize) {
        self.host.complete(self.queues[queue], 1, MILLISECOND);
    }

    #[track_caller]
    fn low_opens_after(&mut self, time: Nanos) {
        self.host.advance(time - 1);
        assert_eq!(self.modes([LOW]), [Closed]);
        self.host.advance(1);
        assert_eq!(self.modes([LOW]), [Gated]);
    }
}

#[test]
fn a_stuck_queue_spares_every_queue_of_its_job_and_no_other() {
    let mut gpu = with_busy(&[HIGH, LOW]);
    gpu.low_opens_after(PATIENCE);
    assert_eq!(gpu.host.timers(), 0);
    gpu.queues.push(gpu.host.open_queue(1, -3));
    gpu.progress(LOW);
    assert_eq!(gpu.modes([NEW, HIGH, MIDDLE, LOW, OTHER]), [Open, Gated, Gated, Gated, Closed]);
}

#[test]
fn progress_restarts_the_wait_and_ends_being_stuck() {
    let mut gpu = with_busy(&[HIGH, LOW]);
    gpu.host.advance(PATIENCE / 2);
    for _ in 0..2 {
        gpu.progress(HIGH);
        gpu.low_opens_after(PATIENCE);
    }
    gpu.host.queue_idle(gpu.queues[HIGH]);
    assert_eq!((gpu.modes([MIDDLE, LOW]), gpu.host.timers()), ([Closed, Gated], 0));
}

#[test]
fn the_wait_begins_when_a_lower_queue_has_work() {
    let mut gpu = with_busy(&[HIGH]);
    assert_eq!(gpu.host.timers(), 0);
    gpu.host.advance(SECOND);
    gpu.host.queue_busy(gpu.queues[LOW]);
    gpu.low_opens_after(PATIENCE);
}

#[test]
fn a_queue_is_stuck_only_by_the_time_in_which_it_may_run() {
    let mut gpu = with_busy(&[HIGH, MIDDLE, LOW]);
    for _ in 0..20 {
        gpu.host.advance(PATIENCE / 2);
        gpu.progress(HIGH);
        assert_eq!(gpu.modes([MIDDLE, LOW]), [Closed; 2]);
    }
    // The high queue now has work for half of the time, and at each multiple of the patience.
    for _ in 0..11 {
        gpu.host.queue_idle(gpu.queues[HIGH]);
        gpu.host.advance(PATIENCE / 10);
        gpu.host.queue_busy(gpu.queues[HIGH]);
        gpu.host.advance(PATIENCE / 10);
    }
    assert_eq!(gpu.modes([LOW]), [Gated]);
}

#[test]
fn a_queue_that_is_waited_for_stays_spared_when_nothing_is_stuck_any_more() {
    let mut gpu = with_busy(&[HIGH, LOW]);
    gpu.host.call(|policy| policy.queue_waits(1, gpu.queues[HIGH], gpu.queues[MIDDLE]));
    gpu.low_opens_after(PATIENCE);
    gpu.progress(HIGH);
    assert_eq!(gpu.modes([MIDDLE, LOW]), [Gated, Closed]);
}
