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

/// Closes job 1, and opens it for the end of each period.
fn flicker(open: Nanos, period: Nanos) -> Box<dyn Policy> {
    policy("flicker", move |hook, actions| {
        let (mode, token, delay) = match hook {
            Hook::JobJoined(Job { id: 1, .. }) | Hook::Timer(0) => (Mode::Closed, 1, period - open),
            Hook::Timer(_) => (Mode::Gated, 0, open),
            _ => return Ok(true),
        };
        actions.extend([Action::SetJobMode(1, mode), Action::SetTimer { token, delay }]);
        Ok(true)
    })
}

/// Under the default rules, with times in µs. All jobs have work, and `meanwhile` happens within each opening.
fn hits_in_a_window(others: u32, open: u64, period: u64, meanwhile: fn(&mut Rig)) -> u64 {
    let (rules, period) = (Rules::default(), period * MICROSECOND);
    let mut rig = Rig::under(rules, flicker(open * MICROSECOND, period));
    for id in 1..=1 + others {
        rig.simple_job(id, 0);
        rig.send(Event::Busy(id));
    }
    while rig.now < 2 * rules.max_hold {
        rig.wait(period - 1);
        meanwhile(&mut rig);
        rig.wait(1);
    }
    rig.record().watchdog_hits
}

#[test]
fn openings_that_the_gpu_can_miss_are_no_progress() {
    for (others, open, period) in
        [(0, 100, 1100), (0, 200, 10_000), (0, 1000, 50_000), (1, 200, 10_000), (1, 2000, 10_000), (3, 6000, 50_000)]
    {
        assert_eq!(hits_in_a_window(others, open, period, |_| {}), 1, "{open} in {period} µs beside {others}");
    }
}

#[test]
fn an_opening_beside_other_jobs_is_worth_only_a_share() {
    // Open for 0.8% of the time, and then for 1.6%.
    for others in [1, 9] {
        assert_eq!([20_000, 40_000].map(|open| hits_in_a_window(others, open, 2_500_000, |_| {})), [1, 0]);
    }
}

#[test]
fn brief_openings_are_progress_if_work_gets_done() {
    let finish = |rig: &mut Rig| {
        rig.send(Event::Completed { queue: 1, launches: 1, gpu_time: 150 * MICROSECOND, through: 0 });
    };
    let run_out = |rig: &mut Rig| [Event::Idle(1), Event::Busy(1)].into_iter().for_each(|event| rig.send(event));
    assert_eq!([hits_in_a_window(1, 200, 10_000, finish), hits_in_a_window(1, 200, 10_000, run_out)], [0, 0]);
}

#[test]
fn a_kernel_that_outlasts_the_window_is_no_hit_under_an_honest_cap() {
    for (others, open, period) in [
        (0, 500, 1000),
        (0, 1000, 2000),
        (0, 2000, 20_000),
        (1, 5000, 50_000),
        (3, 10_000, 100_000),
        (300, 37_500, 2_500_000),
    ] {
        assert_eq!(hits_in_a_window(others, open, period, |_| {}), 0, "{open} in {period} µs beside {others}");
    }
}

#[test]
fn work_from_before_the_window_is_no_progress_in_it() {
    let mut rig = Rig::new(flicker(200 * MICROSECOND, 10 * MILLISECOND));
    rig.simple_job(1, 0);
    rig.send(Event::Completed { queue: 1, launches: 1, gpu_time: SECOND, through: 0 });
    rig.send(Event::Busy(1));
    rig.wait(2 * MAX_HOLD);
    assert_eq!(rig.record().watchdog_hits, 1);
}

#[test]
fn the_floor_does_not_rise_because_other_jobs_have_just_left() {
    let mut rig = Rig::new(flicker(600 * MICROSECOND, MAX_HOLD * 3 / 4));
    (1..=4).for_each(|id| rig.simple_job(id, 0));
    rig.send(Event::Busy(1));
    rig.wait(2 * MAX_HOLD - 1);
    (2..=4).for_each(|id| rig.send(Event::ClientLeft(id)));
    rig.wait(1);
    assert_eq!(rig.record().watchdog_hits, 0);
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
