//! Stuck queues, in virtual time.

use cugate_sdk::Mode::{Closed, Gated, Open};
use cugate_sdk::*;
use policy_common::fake;

use crate::Priority;

const PATIENCE: Nanos = 100 * MILLISECOND;
/// Queues of job 1.
const HIGH: QueueId = 12;
const MIDDLE: QueueId = 11;
const LOW: QueueId = 10;
/// The queue of job 2, which has the same priority.
const OTHER: QueueId = 20;

fn open(policy: &mut Priority, id: QueueId) {
    policy.queue_opened(&Queue { id, client: id / 10, job: id / 10, thread: 0, cuda_priority: -(id as i32 % 10) });
}

fn with_busy(queues: &[QueueId]) -> Priority {
    let tuning = [("turn", "10ms"), ("well-used", "75%"), ("linger", "0"), ("min-share", "0%"), ("period", "1s")];
    let settings = [&tuning[..], &[("mps-turn", "0"), ("streams", "on"), ("patience", "100ms")]].concat();
    let mut policy = Priority::new(&fake::setup(&settings)).unwrap();
    for job in [1, 2] {
        policy.job_joined(&fake::job(job, 0));
    }
    for queue in [HIGH, MIDDLE, LOW, OTHER] {
        open(&mut policy, queue);
    }
    queues.iter().for_each(|&queue| policy.queue_busy(queue / 10, queue));
    policy
}

fn pass(policy: &mut Priority, time: Nanos) {
    fake::pass(time, |token| policy.timer(token));
}

fn progress(policy: &mut Priority, queue: QueueId) {
    policy.completed(&Work { job: queue / 10, queue, launches: 1, gpu_time: MILLISECOND, through: 0 });
}

#[track_caller]
fn low_opens_after(policy: &mut Priority, time: Nanos) {
    pass(policy, time - 1);
    assert_eq!(fake::mode(LOW), Closed);
    pass(policy, 1);
    assert_eq!(fake::mode(LOW), Gated);
}

#[test]
fn a_stuck_queue_spares_every_queue_of_its_job_and_no_other() {
    let mut policy = with_busy(&[HIGH, LOW]);
    low_opens_after(&mut policy, PATIENCE);
    assert_eq!(fake::timers(), 0);
    open(&mut policy, 13);
    progress(&mut policy, LOW);
    assert_eq!([13, HIGH, MIDDLE, LOW, OTHER].map(fake::mode), [Open, Gated, Gated, Gated, Closed]);
}

#[test]
fn progress_restarts_the_wait_and_ends_being_stuck() {
    let mut policy = with_busy(&[HIGH, LOW]);
    pass(&mut policy, PATIENCE / 2);
    for _ in 0..2 {
        progress(&mut policy, HIGH);
        low_opens_after(&mut policy, PATIENCE);
    }
    policy.queue_idle(1, HIGH);
    assert_eq!(([MIDDLE, LOW].map(fake::mode), fake::timers()), ([Closed, Gated], 0));
}

#[test]
fn the_wait_begins_when_a_lower_queue_has_work() {
    let mut policy = with_busy(&[HIGH]);
    assert_eq!(fake::timers(), 0);
    pass(&mut policy, SECOND);
    policy.queue_busy(1, LOW);
    low_opens_after(&mut policy, PATIENCE);
}

#[test]
fn a_queue_is_stuck_only_by_the_time_in_which_it_may_run() {
    let mut policy = with_busy(&[HIGH, MIDDLE, LOW]);
    for _ in 0..20 {
        pass(&mut policy, PATIENCE / 2);
        progress(&mut policy, HIGH);
        assert_eq!([MIDDLE, LOW].map(fake::mode), [Closed; 2]);
    }
    // The high queue now has work for half of the time, and at each multiple of the patience.
    for _ in 0..11 {
        policy.queue_idle(1, HIGH);
        pass(&mut policy, PATIENCE / 10);
        policy.queue_busy(1, HIGH);
        pass(&mut policy, PATIENCE / 10);
    }
    assert_eq!(fake::mode(LOW), Gated);
}

#[test]
fn a_queue_that_is_waited_for_stays_spared_when_nothing_is_stuck_any_more() {
    let mut policy = with_busy(&[HIGH, LOW]);
    policy.queue_waits(1, HIGH, MIDDLE);
    low_opens_after(&mut policy, PATIENCE);
    progress(&mut policy, HIGH);
    assert_eq!([MIDDLE, LOW].map(fake::mode), [Gated, Closed]);
}
