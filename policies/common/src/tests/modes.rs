use cugate_sdk::{MICROSECOND, Mode, Nanos};

use super::MS;
use crate::{Members, Modes, fake};

/// Member 1 is closed, with work.
fn blocked() -> Modes {
    let mut modes = Modes::new(&fake::setup(&[]), Members::Jobs);
    modes.add(1);
    modes.set_waiting(1, true);
    apply(&mut modes, Mode::Closed);
    modes
}

fn apply(modes: &mut Modes, mode: Mode) {
    modes.want(1, mode);
    modes.flush();
}

fn mode_after(modes: &mut Modes, time: Nanos) -> Mode {
    fake::pass(time, |token| {
        modes.timer(token);
        modes.flush();
    });
    fake::mode(1)
}

#[test]
fn only_the_last_wish_of_a_hook_is_applied() {
    let mut modes = blocked();
    modes.want(1, Mode::Open);
    assert_eq!(fake::mode(1), Mode::Closed);
    apply(&mut modes, Mode::Gated);
    assert_eq!((fake::mode(1), fake::timers()), (Mode::Gated, 0));
}

#[test]
fn a_blocked_member_gets_an_opening_in_each_half_max_hold() {
    let mut modes = blocked();
    for _ in 0..3 {
        assert_eq!(mode_after(&mut modes, 2500 * MS - 1), Mode::Closed);
        assert_eq!(mode_after(&mut modes, 1), Mode::Gated);
        assert_eq!(mode_after(&mut modes, 37 * MS), Mode::Gated);
        assert_eq!(mode_after(&mut modes, 500 * MICROSECOND), Mode::Closed);
    }
}

#[test]
fn only_a_long_enough_opening_puts_off_the_forced_one() {
    for (opening, then) in [(100 * MICROSECOND, Mode::Gated), (40 * MS, Mode::Closed)] {
        let mut modes = blocked();
        mode_after(&mut modes, 1000 * MS);
        apply(&mut modes, Mode::Gated);
        mode_after(&mut modes, opening);
        apply(&mut modes, Mode::Closed);
        assert_eq!(mode_after(&mut modes, 1500 * MS - opening), then);
    }
}

#[test]
fn short_openings_put_off_the_forced_one_only_if_work_was_done_in_them() {
    for (gpu_time, runs_out, then) in [(0, false, Mode::Gated), (MS, false, Mode::Closed), (0, true, Mode::Closed)] {
        let mut modes = blocked();
        for _ in 0..50 {
            mode_after(&mut modes, 9 * MS);
            apply(&mut modes, Mode::Gated);
            mode_after(&mut modes, MS);
            modes.charge(1, gpu_time);
            modes.set_waiting(1, !runs_out);
            modes.flush();
            modes.set_waiting(1, true);
            apply(&mut modes, Mode::Closed);
        }
        assert_eq!(mode_after(&mut modes, 2000 * MS), then);
    }
}

#[test]
fn a_member_that_is_spared_idle_or_gone_needs_no_timer() {
    let mut modes = blocked();
    modes.spare(1, true);
    modes.flush();
    assert_eq!((fake::mode(1), fake::timers()), (Mode::Gated, 0));

    let mut modes = blocked();
    modes.set_waiting(1, false);
    modes.flush();
    assert_eq!((fake::mode(1), fake::timers()), (Mode::Closed, 0));

    blocked().remove(1);
    assert_eq!(fake::timers(), 0);
}
