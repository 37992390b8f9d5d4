//! What a replay gives a policy, and which answers it takes for the same.

use cugate_core::*;
use cugate_recording::*;
use proptest::prelude::*;

use crate::rig::{self, Rig, policy};
use crate::studio::*;

fn number(steps: &[Step]) -> u64 {
    steps.last().unwrap().recorded.as_ref().unwrap().0
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_instance_under_a_scheduler_is_replayed_exactly(seed: u64, steps in rig::steps(), period in 1..50usize) {
        let (studio, heard) = (Studio::new(1 << 20), Heard::default());
        let mut rig = Rig::new(studio.wrap(Listener::boxed(seed, &heard)));
        for (index, step) in steps.into_iter().enumerate() {
            rig.take(step, |seed| studio.wrap(Listener::boxed(seed, &heard)));
            if index % period == 0 {
                studio.writer.flush();
            }
        }
        let (recording, heard) = (studio.finish(), heard.lock().unwrap());
        prop_assert_eq!(recording.instances.len(), heard.len());
        for (Instance { head, parts, .. }, heard) in recording.instances.iter().zip(&*heard) {
            let again = Heard::default();
            let contenders = &mut [contender(Listener::boxed(Listener::of(head).0, &again))];
            let replayed = replay(&recording, head, &parts[0], contenders).unwrap();
            prop_assert_eq!(&again.lock().unwrap()[0], heard);
            prop_assert!(replayed.compared && replayed.parting.is_none(), "{:?}", replayed);
            let place = |fault: &Option<Failure>| fault.as_ref().map(|fault| number(&fault.steps));
            prop_assert_eq!(place(&replayed.faults[0]), place(&replayed.recorded_fault));
            prop_assert_eq!(replayed.recorded_fault.is_some(), parts[0].faulted);
        }
    }

    #[test]
    fn recording_changes_no_decision(seed: u64, steps in rig::steps()) {
        let (studio, heard) = (Studio::new(1 << 20), Heard::default());
        let mut plain = Rig::new(Listener::boxed(seed, &heard));
        let mut recorded = Rig::new(studio.wrap(Listener::boxed(seed, &heard)));
        for step in steps {
            plain.take(step.clone(), |seed| Listener::boxed(seed, &heard));
            recorded.take(step, |seed| studio.wrap(Listener::boxed(seed, &heard)));
        }
        let decided = |rig: Rig| {
            // A notice has the policy's hash, which differs.
            let decisions = rig.decisions.into_iter().filter(|(_, it)| !matches!(it, Decision::Notice(_)));
            format!("{:?}", Vec::from_iter(decisions))
        };
        prop_assert_eq!(decided(recorded), decided(plain));
    }
}

/// It answers `job-busy` for job N with the Nth list.
fn answering(lists: &[&[Action]]) -> Box<dyn Policy> {
    let lists: Vec<_> = lists.iter().map(|list| list.to_vec()).collect();
    policy("answering", move |hook, actions| {
        if let Hook::JobBusy(job) = hook {
            actions.extend(lists[job as usize].clone());
        }
        Ok(true)
    })
}

/// The index of the list at which the second policy parts from a recording of the first, and the two decisions.
fn parting(one: &[&[Action]], other: &[&[Action]]) -> Option<(u64, [Vec<Action>; 2])> {
    let studio = Studio::new(DEFAULT_SIZE);
    let mut recorded = studio.started(answering(one));
    (0..one.len()).for_each(|job| drop(recorded.call(job as Nanos, Hook::JobBusy(job as JobId), &mut Vec::new())));
    let recording = studio.finish();
    let Instance { head, parts, .. } = &recording.instances[0];
    let find = |contenders: &mut [Contender]| {
        let Parting { steps, decisions } = replay(&recording, head, &parts[0], contenders).unwrap().parting?;
        Some((number(&steps) - 2, decisions.map(|decided| decided.actions)))
    };
    let found = find(&mut [contender(answering(other))]);
    assert_eq!(find(&mut [contender(answering(one)), contender(answering(other))]), found);
    found
}

const CLOSE: Action = Action::SetJobMode(1, Mode::Closed);
const OPEN: Action = Action::SetJobMode(1, Mode::Open);
const GATE: Action = Action::SetJobMode(2, Mode::Gated);

fn timer(delay: Nanos) -> Action {
    Action::SetTimer { token: 1, delay }
}

#[test]
fn answers_that_change_the_same_things_are_the_same_decision() {
    let chatter = [GATE, Action::Log("line".into()), OPEN, CLOSE, Action::SetMetric("metric".into(), 1.0)];
    assert_eq!(parting(&[&[CLOSE, GATE], &[]], &[&chatter, &[CLOSE]]), None);
    assert_eq!(parting(&[&[]], &[&[OPEN, Action::CancelTimer(1), Action::SetQueueMode(1, None)]]), None);
    assert_eq!(parting(&[&[timer(5000)], &[]], &[&[timer(5000)], &[timer(4999)]]), None);
}

#[test]
fn the_first_difference_is_the_one_that_is_shown() {
    let found = parting(&[&[GATE], &[GATE, CLOSE], &[OPEN]], &[&[GATE], &[], &[CLOSE]]);
    assert_eq!(found, Some((1, [vec![CLOSE], vec![]])));
    let differing = [
        (timer(5000), timer(5001)),
        (Action::Release(1), Action::Release(2)),
        (Action::Evict(1), Action::Restore(1)),
        (Action::SetQueueMode(1, Some(Mode::Open)), Action::Manage),
    ];
    for (one, other) in differing.map(|(one, other)| (vec![one], vec![other])) {
        assert_eq!(parting(&[&one], &[&other]), Some((0, [one, other])));
    }
}

#[test]
fn a_policy_gets_no_timer_that_it_did_not_set_and_no_state_of_another_name() {
    let studio = Studio::new(DEFAULT_SIZE);
    let mut recorded = studio.started(answering(&[&[timer(1)]]));
    for hook in [Hook::Restore { version: 1, saved: b"state" }, Hook::JobBusy(0), Hook::Timer(1), Hook::JobIdle(0)] {
        recorded.call(0, hook, &mut Vec::new()).unwrap();
    }
    let (recording, heard) = (studio.finish(), Heard::default());
    let Instance { head, parts, .. } = &recording.instances[0];
    let log = heard.clone();
    let stranger = policy("stranger", move |hook, _| {
        log.lock().unwrap().push(vec![(0, hook.into())]);
        Ok(true)
    });
    replay(&recording, head, &parts[0], &mut [contender(stranger)]).unwrap();
    let names: Vec<_> = heard.lock().unwrap().concat().iter().map(|(_, input)| input.name()).collect();
    assert_eq!(names, ["job-busy", "job-idle"]);
}
