//! Who makes way, and when, in virtual time.

use cugate_sdk::*;
use policy_common::fake::{self, Move::*};

use crate::Swap;

const GIB: u64 = 1 << 30;
const TOOK: Nanos = 200 * MILLISECOND;

/// A full card, with jobs of these priorities that each have 8 GiB on it. Their ids count from 1.
fn card_of(priorities: &[i32]) -> Swap {
    let ranks = [("turn", "10ms"), ("mps-turn", "0"), ("well-used", "75%"), ("linger", "0"), ("period", "1s")];
    let settings = [&ranks[..], &[("min-share", "5%"), ("idle", "100ms"), ("moving", "10%")]].concat();
    let mut policy = Swap::new(&fake::setup(&settings)).unwrap();
    for (id, &priority) in (1..).zip(priorities) {
        policy.job_joined(&fake::job(id, priority));
        policy.residency_changed(id, 8 * GIB, 0, 0);
    }
    policy
}

fn pass(policy: &mut Swap, time: Nanos) -> Vec<fake::Move> {
    fake::pass(time, |token| policy.timer(token));
    fake::moves()
}

fn carry_out(policy: &mut Swap, job: JobId, out: bool) {
    policy.move_began(job, out);
    assert_eq!(pass(policy, TOOK), []);
    policy.card_changed(if out { 8 * GIB } else { 0 });
    policy.residency_changed(job, if out { 0 } else { 8 * GIB }, if out { 8 * GIB } else { 0 }, 0);
    if !out {
        policy.room_wanted(job, 0);
    }
    policy.move_ended(job, true, TOOK);
}

/// Job 9 joins, and has 8 GiB off the card that it wants back.
fn newcomer(policy: &mut Swap, priority: i32) {
    policy.job_joined(&fake::job(9, priority));
    policy.residency_changed(9, 0, 8 * GIB, 0);
    policy.room_wanted(9, 8 * GIB);
}

#[test]
fn nothing_moves_and_no_timer_is_set_while_everything_fits() {
    let mut policy = card_of(&[0, 0, 5]);
    policy.job_busy(1);
    policy.job_idle(1);
    assert_eq!((pass(&mut policy, 100 * SECOND), fake::timers()), (vec![], 0));
}

#[test]
fn an_idle_job_goes_before_a_lower_one_and_that_before_an_equal() {
    for (busy, victim) in [(&[1, 2][..], 3), (&[1, 2, 3], 1)] {
        let mut policy = card_of(&[0, 5, 5]);
        busy.iter().for_each(|&job| policy.job_busy(job));
        pass(&mut policy, 20 * SECOND);
        newcomer(&mut policy, 5);
        assert_eq!(pass(&mut policy, MILLISECOND), [Evict(victim)]);
        carry_out(&mut policy, victim, true);
        assert_eq!(pass(&mut policy, MILLISECOND), [Restore(9)]);
    }
}

#[test]
fn busy_equals_spend_at_most_a_tenth_of_the_time_moving() {
    let mut policy = card_of(&[0]);
    policy.job_busy(1);
    newcomer(&mut policy, 0);
    assert_eq!(pass(&mut policy, 10 * SECOND), [Evict(1)]);
    let (mut leaving, mut coming) = (1, 9);
    for round in 0..6 {
        policy.job_idle(leaving);
        carry_out(&mut policy, leaving, true);
        policy.room_wanted(leaving, 8 * GIB);
        assert_eq!(pass(&mut policy, MILLISECOND), [Restore(coming)], "{round}");
        carry_out(&mut policy, coming, false);
        policy.job_busy(coming);
        assert_eq!(pass(&mut policy, 19 * TOOK), []);
        assert_eq!(pass(&mut policy, TOOK + MILLISECOND), [Evict(coming)]);
        (leaving, coming) = (coming, leaving);
    }
}

#[test]
fn a_lower_job_waits_out_a_higher_ones_pauses_but_not_for_ever() {
    let mut policy = card_of(&[10]);
    newcomer(&mut policy, 0);
    for _ in 0..29 {
        policy.job_busy(1);
        policy.job_idle(1);
        assert_eq!(pass(&mut policy, SECOND), []);
    }
    assert_eq!(pass(&mut policy, SECOND + MILLISECOND), [Evict(1)]);
    carry_out(&mut policy, 1, true);
    assert_eq!(pass(&mut policy, MILLISECOND), [Restore(9)]);
    carry_out(&mut policy, 9, false);
    policy.job_busy(9);
    policy.room_wanted(1, 8 * GIB);
    assert_eq!(pass(&mut policy, 1400 * MILLISECOND), [], "it has its minimum share of the time that it waited");
    assert_eq!(pass(&mut policy, 200 * MILLISECOND), [Evict(9)]);
}

#[test]
fn a_job_that_cannot_move_displaces_only_idle_and_lower_ones_and_is_otherwise_soon_refused() {
    for (priority, is_busy, outcome) in
        [(0, true, Refuse(9)), (5, true, Refuse(9)), (6, true, Evict(1)), (0, false, Evict(1))]
    {
        let mut policy = card_of(&[5]);
        is_busy.then(|| policy.job_busy(1));
        pass(&mut policy, 20 * SECOND);
        policy.job_joined(&fake::job(9, priority));
        policy.room_wanted(9, GIB);
        assert_eq!(pass(&mut policy, 5 * SECOND + MILLISECOND), [outcome]);
    }
}

#[test]
fn a_job_that_cannot_leave_is_passed_over_and_without_another_the_wait_is_refused() {
    let mut policy = card_of(&[0, 1]);
    newcomer(&mut policy, 5);
    for victim in [1, 2] {
        assert_eq!(pass(&mut policy, MILLISECOND), [Evict(victim)]);
        policy.move_began(victim, true);
        policy.move_ended(victim, false, 0);
    }
    assert_eq!(pass(&mut policy, MILLISECOND), [Refuse(9)]);
}

#[test]
fn of_two_jobs_that_each_hold_a_part_and_want_more_the_later_makes_way() {
    let mut policy = card_of(&[0, 0]);
    policy.room_wanted(2, GIB);
    fake::pass(1, |_| {});
    policy.room_wanted(1, GIB);
    assert_eq!(pass(&mut policy, MILLISECOND), [Evict(1)]);
}

#[test]
fn a_small_job_stays_if_a_large_one_has_to_go_anyway() {
    let mut policy = card_of(&[0, 1]);
    policy.residency_changed(1, GIB, 0, 0);
    newcomer(&mut policy, 5);
    assert_eq!(pass(&mut policy, MILLISECOND), [Evict(2)]);
}
