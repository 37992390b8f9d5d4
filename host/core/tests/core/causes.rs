//! Each decision names what brought it about.

use cugate_core::*;

use crate::rig::{MAX_HOLD, Rig, policy, stubborn};

fn modes(rig: &Rig) -> Vec<(Mode, &str, JobId, Nanos)> {
    let mode = |(_, decision): &(Nanos, Decision)| match *decision {
        Decision::ClientMode { client: 1, mode, cause, .. } => Some((mode, cause.by, cause.job, cause.at)),
        _ => None,
    };
    rig.decisions.iter().filter_map(mode).collect()
}

fn holds(rig: &Rig) -> Vec<(&str, Nanos, &str)> {
    let hold = |(_, decision): &(Nanos, Decision)| match *decision {
        Decision::Release { held_by, released_by, .. } => Some((held_by.by, held_by.at, released_by)),
        _ => None,
    };
    rig.decisions.iter().filter_map(hold).collect()
}

#[test]
fn of_the_hooks_that_one_event_calls_the_one_that_acted_is_named() {
    let mut rig = Rig::new(policy("turns", |hook, actions| {
        actions.push(match hook {
            Hook::JobBusy(2) => Action::SetJobMode(1, Mode::Closed),
            Hook::QueueIdle(2, _) => Action::SetJobMode(1, Mode::Gated),
            _ => Action::CancelTimer(0),
        });
        Ok(true)
    }));
    (1..=2).for_each(|id| rig.simple_job(id, 0));
    for event in [Event::Busy(2), Event::Idle(2)] {
        rig.wait(10);
        rig.send(event);
        rig.wait(5);
        rig.ask(1, 1);
    }
    assert_eq!(modes(&rig), [(Mode::Closed, "job-busy", 2, 10), (Mode::Gated, "queue-idle", 2, 25)]);
    assert_eq!(holds(&rig), [("job-busy", 10, "queue-idle")]);
}

#[test]
fn the_watchdog_and_a_change_of_policy_are_named_too() {
    let mut rig = Rig::new(stubborn(Mode::Ask, |_| true));
    rig.simple_job(1, 0);
    rig.ask(1, 1);
    rig.wait(3 * MAX_HOLD);
    rig.install(stubborn(Mode::Gated, |_| true)).unwrap();
    let expected = [
        (Mode::Ask, "job-joined", 1, 0),
        (Mode::Open, Cause::WATCHDOG, 0, MAX_HOLD),
        (Mode::Ask, Cause::WATCHDOG, 0, 3 * MAX_HOLD),
        (Mode::Gated, Cause::CHANGE, 0, 3 * MAX_HOLD),
    ];
    assert_eq!(modes(&rig), expected);
    assert_eq!(holds(&rig), [("launch", 0, Cause::WATCHDOG)]);
}
