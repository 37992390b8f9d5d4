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
    let expected =
        ["JobJoined", "ClientJoined", "QueueOpened", "Hint", "QueueBusy", "JobBusy", "LaunchStarted", "Launch"];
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
