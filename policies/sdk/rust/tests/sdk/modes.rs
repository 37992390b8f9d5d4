use cugate_sdk::parts::{Members, Modes};
use cugate_sdk::{MICROSECOND, Mode, Nanos};

use crate::{MS, Rig};

/// Member 1 is closed, with work.
fn blocked() -> Rig<Modes> {
    let timer = |modes: &mut Modes, token| {
        modes.timer(token);
        modes.flush();
    };
    let mut rig = Rig::new(|setup| Modes::new(setup, Members::Jobs), timer);
    rig.with(|modes| modes.add(1));
    rig.with(|modes| modes.set_waiting(1, true));
    apply(&mut rig, Mode::Closed);
    rig
}

fn apply(rig: &mut Rig<Modes>, mode: Mode) {
    rig.with(|modes| modes.want(1, mode));
    rig.with(Modes::flush);
}

fn mode_after(rig: &mut Rig<Modes>, time: Nanos) -> Mode {
    rig.host.advance(time);
    rig.host.mode(1)
}

#[test]
fn only_the_last_wish_of_a_hook_is_applied() {
    let mut rig = blocked();
    rig.with(|modes| modes.want(1, Mode::Open));
    assert_eq!(rig.host.mode(1), Mode::Closed);
    apply(&mut rig, Mode::Gated);
    assert_eq!((rig.host.mode(1), rig.host.timers()), (Mode::Gated, 0));
}

#[test]
fn a_blocked_member_gets_an_opening_in_each_half_max_hold() {
    let mut rig = blocked();
    for _ in 0..3 {
        assert_eq!(mode_after(&mut rig, 2500 * MS - 1), Mode::Closed);
        assert_eq!(mode_after(&mut rig, 1), Mode::Gated);
        assert_eq!(mode_after(&mut rig, 37 * MS), Mode::Gated);
        assert_eq!(mode_after(&mut rig, 500 * MICROSECOND), Mode::Closed);
    }
}

#[test]
fn only_a_long_enough_opening_puts_off_the_forced_one() {
    for (opening, then) in [(100 * MICROSECOND, Mode::Gated), (40 * MS, Mode::Closed)] {
        let mut rig = blocked();
        mode_after(&mut rig, 1000 * MS);
        apply(&mut rig, Mode::Gated);
        mode_after(&mut rig, opening);
        apply(&mut rig, Mode::Closed);
        assert_eq!(mode_after(&mut rig, 1500 * MS - opening), then);
    }
}

#[test]
fn short_openings_put_off_the_forced_one_only_if_work_was_done_in_them() {
    for (gpu_time, runs_out, then) in [(0, false, Mode::Gated), (MS, false, Mode::Closed), (0, true, Mode::Closed)] {
        let mut rig = blocked();
        for _ in 0..50 {
            mode_after(&mut rig, 9 * MS);
            apply(&mut rig, Mode::Gated);
            mode_after(&mut rig, MS);
            rig.with(|modes| modes.charge(1, gpu_time));
            rig.with(|modes| modes.set_waiting(1, !runs_out));
            rig.with(Modes::flush);
            rig.with(|modes| modes.set_waiting(1, true));
            apply(&mut rig, Mode::Closed);
        }
        assert_eq!(mode_after(&mut rig, 2000 * MS), then);
    }
}

#[test]
fn a_member_that_is_spared_idle_or_gone_needs_no_timer() {
    let mut rig = blocked();
    rig.with(|modes| modes.spare(1, true));
    rig.with(Modes::flush);
    assert_eq!((rig.host.mode(1), rig.host.timers()), (Mode::Gated, 0));

    let mut rig = blocked();
    rig.with(|modes| modes.set_waiting(1, false));
    rig.with(Modes::flush);
    assert_eq!((rig.host.mode(1), rig.host.timers()), (Mode::Closed, 0));

    let mut rig = blocked();
    rig.with(|modes| modes.remove(1));
    assert_eq!(rig.host.timers(), 0);
}
