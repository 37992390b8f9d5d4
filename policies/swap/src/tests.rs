//! Who makes way, and when, in virtual time.

use cugate_sdk::parts::Ranked;
use cugate_sdk::testing::Move::*;
use cugate_sdk::testing::*;
use cugate_sdk::*;

use crate::Swap;

type Host = FakeHost<Ranked<Swap>>;

const GIB: u64 = 1 << 30;
const TOOK: Nanos = 200 * MILLISECOND;

/// A full card, with jobs of these priorities that each have 8 GiB on it. Their ids count from 1.
fn card_of(priorities: &[i32]) -> Host {
    let mut host = Host::new(&[("linger", "0")]).unwrap();
    for &priority in priorities {
        let id = host.join(job("holder").priority(priority));
        host.call(|swap| swap.residency_changed(id, 8 * GIB, 0, 0));
    }
    host
}

fn pass(host: &mut Host, time: Nanos) -> Vec<Move> {
    host.advance(time);
    host.take_moves()
}

fn carry_out(host: &mut Host, job: JobId, out: bool) {
    host.call(|swap| swap.move_began(job, out));
    assert_eq!(pass(host, TOOK), []);
    host.call(|swap| swap.card_changed(if out { 8 * GIB } else { 0 }));
    host.call(|swap| swap.residency_changed(job, if out { 0 } else { 8 * GIB }, if out { 8 * GIB } else { 0 }, 0));
    if !out {
        host.call(|swap| swap.room_wanted(job, 0));
    }
    host.call(|swap| swap.move_ended(job, true, TOOK));
}

/// A job joins, and has 8 GiB off the card that it wants back.
fn newcomer(host: &mut Host, priority: i32) -> JobId {
    let new = host.join(job("new").priority(priority));
    host.call(|swap| swap.residency_changed(new, 0, 8 * GIB, 0));
    host.call(|swap| swap.room_wanted(new, 8 * GIB));
    new
}

#[test]
fn nothing_moves_and_no_timer_is_set_while_everything_fits() {
    let mut host = card_of(&[0, 0, 5]);
    host.busy(1);
    host.idle(1);
    assert_eq!((pass(&mut host, 100 * SECOND), host.timers()), (vec![], 0));
}

#[test]
fn an_idle_job_goes_before_a_lower_one_and_that_before_an_equal() {
    for (busy, victim) in [(&[1, 2][..], 3), (&[1, 2, 3], 1)] {
        let mut host = card_of(&[0, 5, 5]);
        busy.iter().for_each(|&job| host.busy(job));
        pass(&mut host, 20 * SECOND);
        let new = newcomer(&mut host, 5);
        assert_eq!(pass(&mut host, MILLISECOND), [Evict(victim)]);
        carry_out(&mut host, victim, true);
        assert_eq!(pass(&mut host, MILLISECOND), [Restore(new)]);
    }
}

#[test]
fn busy_equals_spend_at_most_a_tenth_of_the_time_moving() {
    let mut host = card_of(&[0]);
    host.busy(1);
    let new = newcomer(&mut host, 0);
    assert_eq!(pass(&mut host, 10 * SECOND), [Evict(1)]);
    let (mut leaving, mut coming) = (1, new);
    for round in 0..6 {
        host.idle(leaving);
        carry_out(&mut host, leaving, true);
        host.call(|swap| swap.room_wanted(leaving, 8 * GIB));
        assert_eq!(pass(&mut host, MILLISECOND), [Restore(coming)], "{round}");
        carry_out(&mut host, coming, false);
        host.busy(coming);
        assert_eq!(pass(&mut host, 19 * TOOK), []);
        assert_eq!(pass(&mut host, TOOK + MILLISECOND), [Evict(coming)]);
        (leaving, coming) = (coming, leaving);
    }
}

#[test]
fn a_lower_job_waits_out_a_higher_ones_pauses_but_not_for_ever() {
    let mut host = card_of(&[10]);
    let new = newcomer(&mut host, 0);
    for _ in 0..29 {
        host.busy(1);
        host.idle(1);
        assert_eq!(pass(&mut host, SECOND), []);
    }
    assert_eq!(pass(&mut host, SECOND + MILLISECOND), [Evict(1)]);
    carry_out(&mut host, 1, true);
    assert_eq!(pass(&mut host, MILLISECOND), [Restore(new)]);
    carry_out(&mut host, new, false);
    host.busy(new);
    host.call(|swap| swap.room_wanted(1, 8 * GIB));
    assert_eq!(pass(&mut host, 1400 * MILLISECOND), [], "it has its minimum share of the time that it waited");
    assert_eq!(pass(&mut host, 200 * MILLISECOND), [Evict(new)]);
}

#[test]
fn a_job_that_cannot_move_displaces_only_idle_and_lower_ones_and_is_otherwise_soon_refused() {
    for (priority, is_busy, outcome) in
        [(0, true, Refuse(2)), (5, true, Refuse(2)), (6, true, Evict(1)), (0, false, Evict(1))]
    {
        let mut host = card_of(&[5]);
        is_busy.then(|| host.busy(1));
        pass(&mut host, 20 * SECOND);
        let new = host.join(job("new").priority(priority));
        host.call(|swap| swap.room_wanted(new, GIB));
        assert_eq!(pass(&mut host, 5 * SECOND + MILLISECOND), [outcome]);
    }
}

#[test]
fn a_job_that_cannot_leave_is_passed_over_and_without_another_the_wait_is_refused() {
    let mut host = card_of(&[0, 1]);
    let new = newcomer(&mut host, 5);
    for victim in [1, 2] {
        assert_eq!(pass(&mut host, MILLISECOND), [Evict(victim)]);
        host.call(|swap| swap.move_began(victim, true));
        host.call(|swap| swap.move_ended(victim, false, 0));
    }
    assert_eq!(pass(&mut host, MILLISECOND), [Refuse(new)]);
}

#[test]
fn of_two_jobs_that_each_hold_a_part_and_want_more_the_later_makes_way() {
    let mut host = card_of(&[0, 0]);
    host.call(|swap| swap.room_wanted(2, GIB));
    host.advance(1);
    host.call(|swap| swap.room_wanted(1, GIB));
    assert_eq!(pass(&mut host, MILLISECOND), [Evict(1)]);
}

#[test]
fn a_small_job_stays_if_a_large_one_has_to_go_anyway() {
    let mut host = card_of(&[0, 1]);
    host.call(|swap| swap.residency_changed(1, GIB, 0, 0));
    newcomer(&mut host, 5);
    assert_eq!(pass(&mut host, MILLISECOND), [Evict(2)]);
}
