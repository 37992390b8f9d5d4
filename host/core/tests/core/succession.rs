use std::sync::{Arc, Mutex};

use cugate_core::*;

use crate::rig::{MAX_HOLD, Rig, Scripted, policy, stubborn};

/// Asks about everything, holds it, and notes the name of each hook.
fn witness(name: &str) -> (Box<Scripted>, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let notes = heard.clone();
    let witness = policy(name, move |hook, actions| {
        notes.lock().unwrap().push(format!("{hook:?}").chars().take_while(|c| c.is_alphabetic()).collect());
        if let Hook::JobJoined(job) = hook {
            actions.push(Action::SetJobMode(job.id, Mode::Ask));
        }
        Ok(false)
    });
    (witness, heard)
}

fn one_running_and_one_held() -> Rig {
    let mut first = policy("first", |hook, actions| {
        actions.extend([Action::SetJobMode(1, Mode::Ask), Action::SetTimer { token: 1, delay: MILLISECOND }]);
        Ok(matches!(hook, Hook::Launch(Launch { id: 1, .. })))
    });
    first.saved = vec![42];
    let mut rig = Rig::new(first);
    rig.simple_job(1, 0);
    rig.send(Event::Hint { job: 1, key: "phase".into(), value: "warm".into() });
    rig.ask(1, 1);
    rig.ask(1, 2);
    rig
}

#[test]
fn a_successor_is_told_the_live_state_and_no_old_timer() {
    let (mut rig, (second, heard)) = (one_running_and_one_held(), witness("second"));
    rig.install(second).unwrap();
    rig.wait(MAX_HOLD / 2);
    let expected = [
        "JobJoined",
        "ClientJoined",
        "QueueOpened",
        "Hint",
        "QueueBusy",
        "JobBusy",
        "PendingChanged",
        "LaunchStarted",
        "Launch",
    ];
    assert_eq!(*heard.lock().unwrap(), expected);
    assert_eq!(rig.releases(1), [(0, 1)]);
    assert!(
        !rig.decisions.iter().any(|(_, decision)| matches!(decision, Decision::ClientMode { mode: Mode::Open, .. }))
    );
}

#[test]
fn state_passes_to_a_policy_of_the_same_name() {
    let (mut rig, (second, heard)) = (one_running_and_one_held(), witness("first"));
    rig.install(second).unwrap();
    assert_eq!(heard.lock().unwrap()[0], "Restore");
}

#[test]
fn what_a_successor_leaves_unset_opens() {
    let mut rig = one_running_and_one_held();
    rig.install(stubborn(Mode::Ask, |_| false)).unwrap();
    assert_eq!((rig.mode(1), rig.releases(1).len()), (Mode::Open, 2));
}

#[test]
fn a_successor_that_traps_on_the_live_state_changes_nothing() {
    let mut rig = one_running_and_one_held();
    let before = rig.decisions.len();
    assert!(rig.install(policy("broken", |_, _| Err(Fault("trap".into())))).is_err());
    assert_eq!((rig.decisions.len(), rig.record().name.as_str()), (before, "first"));
}

#[test]
fn repeated_faults_eject_and_a_new_policy_returns() {
    let mut rig = Rig::new(policy("fragile", |hook, actions| {
        actions.push(Action::SetJobMode(1, Mode::Ask));
        if matches!(hook, Hook::Launch(_)) { Err(Fault("trap".into())) } else { Ok(true) }
    }));
    rig.simple_job(1, 0);
    rig.ask(1, 1);
    assert_eq!((rig.record().faults, rig.record().ejected, rig.releases(1)), (3, true, vec![(0, 1)]));
    rig.install(stubborn(Mode::Closed, |_| true)).unwrap();
    assert_eq!((rig.record().ejected, rig.mode(1)), (false, Mode::Closed));
}

fn two_closed_jobs(users: [u32; 2]) -> Rig {
    let mut rig = Rig::new(stubborn(Mode::Closed, |_| true));
    for (id, user) in (1..).zip(users) {
        rig.simple_job(id, user);
        rig.send(Event::Busy(id));
    }
    rig
}

#[test]
fn a_wait_that_began_under_the_predecessor_ends_in_time_but_is_no_hit_of_the_successor() {
    let mut rig = two_closed_jobs([0, 0]);
    rig.wait(MAX_HOLD * 9 / 10);
    rig.install(stubborn(Mode::Closed, |_| true)).unwrap();
    rig.wait(MAX_HOLD / 10);
    let record = rig.record();
    assert_eq!([rig.mode(1), rig.mode(2)], [Mode::Open; 2]);
    assert_eq!((record.watchdog_hits, record.health.watchdog_hits, record.ejected), (2, 0, false));
}

#[test]
fn one_users_jobs_do_not_eject_a_policy_that_others_have_on_another_gpu() {
    for (users, several, ejected) in [([1, 1], false, true), ([1, 1], true, false), ([1, 2], true, true)] {
        let mut rig = two_closed_jobs(users);
        rig.scheduler.set_several_users(several);
        rig.wait(MAX_HOLD);
        assert_eq!(rig.record().ejected, ejected, "{users:?}");
    }
}

#[test]
fn each_policy_has_its_own_figures_for_a_job() {
    let mut rig = two_closed_jobs([0, 0]);
    rig.wait(MAX_HOLD / 2);
    rig.send(Event::Idle(1));
    rig.install(stubborn(Mode::Open, |_| true)).unwrap();
    rig.wait(MAX_HOLD);
    rig.send(Event::Completed { queue: 1, launches: 10, gpu_time: MAX_HOLD / 4, through: 0 });
    rig.send(Event::ClientLeft(1));
    let first = |stints: Vec<tenure::Stint>| stints.into_iter().find(|stint| stint.job == 1).unwrap();
    let (before, during) = (first(rig.scheduler.last_stints()), first(rig.scheduler.stints(rig.now)));
    assert_eq!((before.gpu_share, before.wait_rate, before.wait_p99_ns / MILLISECOND), (0.0, 20.0, 50));
    assert_eq!((during.gpu_share, during.launch_rate, during.wait_rate), (0.25, 100.0, 0.0));
}
