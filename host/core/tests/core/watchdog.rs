use cugate_core::*;

use crate::rig::{MAX_HOLD, Rig, policy, stubborn};

#[test]
fn a_held_launch_goes_at_max_hold_and_its_job_is_exempt_for_a_while() {
    let mut rig = Rig::new(stubborn(Mode::Ask, |_| true));
    rig.simple_job(1, 0);
    rig.ask(1, 1);
    rig.wait(2 * MAX_HOLD);
    assert_eq!((rig.releases(1), rig.mode(1)), (vec![(MAX_HOLD, 1)], Mode::Open));
    rig.wait(MAX_HOLD);
    assert_eq!((rig.mode(1), rig.record().ejected), (Mode::Ask, false));
}

#[test]
fn releasing_just_in_time_is_caught_by_the_floor() {
    let mut rig = Rig::new(policy("slow", |hook, actions| {
        match hook {
            Hook::JobJoined(job) => actions.push(Action::SetJobMode(job.id, Mode::Ask)),
            Hook::Launch(launch) => {
                actions.push(Action::SetTimer { token: launch.id as u32, delay: MAX_HOLD * 49 / 50 })
            }
            Hook::Timer(launch) => actions.push(Action::Release(launch.into())),
            _ => {}
        }
        Ok(false)
    }));
    rig.simple_job(1, 0);
    for ticket in 1..=3 {
        rig.ask(1, ticket);
        rig.wait(MAX_HOLD * 49 / 50 + 10 * MICROSECOND);
        rig.send(Event::Completed { queue: 1, launches: 1, gpu_time: 5 * MICROSECOND, through: ticket });
    }
    assert_eq!((rig.record().watchdog_hits, rig.releases(1)[2]), (1, (2 * MAX_HOLD, 3)));
}

#[test]
fn openings_too_brief_for_the_gpu_are_no_progress() {
    let mut rig = Rig::new(policy("flicker", |hook, actions| {
        let (mode, token, delay) = match hook {
            Hook::JobJoined(_) | Hook::Timer(0) => (Mode::Closed, 1, MILLISECOND),
            Hook::Timer(_) => (Mode::Gated, 0, 100 * MICROSECOND),
            _ => return Ok(true),
        };
        actions.extend([Action::SetJobMode(1, mode), Action::SetTimer { token, delay }]);
        Ok(true)
    }));
    rig.simple_job(1, 0);
    rig.send(Event::Busy(1));
    rig.wait(2 * MAX_HOLD);
    assert_eq!(rig.record().watchdog_hits, 1);
}

fn ejected_by_starving_jobs_one_and_two(users: [u32; 3]) -> bool {
    let mut rig = Rig::new(stubborn(Mode::Closed, |job| job <= 2));
    for (id, user) in (1..).zip(users) {
        rig.simple_job(id, user);
        rig.send(Event::Busy(id));
    }
    rig.wait(MAX_HOLD);
    assert_eq!((rig.mode(1), rig.mode(2)), (Mode::Open, Mode::Open));
    rig.record().ejected
}

#[test]
fn hits_on_several_jobs_eject_unless_they_are_all_one_users_among_others() {
    assert!(ejected_by_starving_jobs_one_and_two([7, 7, 7]));
    assert!(ejected_by_starving_jobs_one_and_two([7, 8, 9]));
    assert!(!ejected_by_starving_jobs_one_and_two([7, 7, 8]));
}

#[test]
fn an_idle_scheduler_needs_no_waking() {
    let mut rig = Rig::new(stubborn(Mode::Closed, |_| true));
    rig.simple_job(1, 0);
    assert_eq!(rig.scheduler.next_wake(), None);
}
