//! What stays when a file reaches its bound, or its disk does not keep up.

use std::collections::BTreeSet;
use std::fs;

use cugate_core::*;
use cugate_recording::*;
use proptest::prelude::*;

use crate::rig::{self, Rig, policy};
use crate::studio::*;

const SMALL: u64 = *SIZES.start();
const TRAP: Hook = Hook::JobLeft(0);

fn trapping() -> Box<dyn Policy> {
    policy("trapping", |hook, _| if matches!(hook, Hook::JobLeft(0)) { Err(Fault("trap".into())) } else { Ok(true) })
}

/// What these inputs have begun and not ended.
fn live<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> BTreeSet<(&'static str, u64)> {
    let mut live = BTreeSet::new();
    for input in inputs {
        let (thing, begins) = match input {
            Input::JobJoined { job } => (("job", job.id.into()), true),
            Input::JobLeft { job } => (("job", (*job).into()), false),
            Input::ClientJoined { client } => (("client", client.id.into()), true),
            Input::ClientLeft { client, .. } => (("client", (*client).into()), false),
            Input::QueueOpened { queue } => (("queue", queue.id.into()), true),
            Input::QueueClosed { queue, .. } => (("queue", (*queue).into()), false),
            Input::JobBusy { job } => (("busy job", (*job).into()), true),
            Input::JobIdle { job } => (("busy job", (*job).into()), false),
            Input::QueueBusy { queue, .. } => (("busy queue", (*queue).into()), true),
            Input::QueueIdle { queue, .. } => (("busy queue", (*queue).into()), false),
            Input::RequestBegan { request } => (("request", request.id), true),
            Input::RequestEnded { request, .. } => (("request", *request), false),
            _ => continue,
        };
        assert!(if begins { live.insert(thing) } else { live.remove(&thing) }, "{input:?} is out of turn");
    }
    live
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_thinned_file_is_within_its_bound_true_and_accounts_for_the_rest(
        seed: u64,
        rounds in prop::collection::vec(rig::steps(), 60),
    ) {
        let (studio, heard) = (Studio::new(SMALL), Heard::default());
        let mut rig = Rig::new(studio.wrap(Listener::boxed(seed, &heard)));
        for round in rounds {
            round.into_iter().for_each(|step| rig.take(step, |seed| studio.wrap(Listener::boxed(seed, &heard))));
            studio.writer.flush();
            prop_assert!(fs::metadata(&studio.path).unwrap().len() <= SMALL);
        }
        let (recording, heard) = (studio.finish(), heard.lock().unwrap());
        prop_assert!(fs::metadata(&studio.path).unwrap().len() <= SMALL && recording.losses.inputs > 0);
        prop_assert_eq!(fs::read_dir(&studio.folder).unwrap().count(), 1);
        let kept: u64 = parts(&recording).map(|part| part.inputs).sum();
        prop_assert_eq!(kept + recording.losses.inputs, heard.iter().map(|inputs| inputs.len() as u64).sum::<u64>());
        for Instance { head, parts, .. } in &recording.instances {
            for part in parts {
                let (before, after) = heard[Listener::of(head).1].split_at(part.before as usize);
                let steps = played(&recording, part).unwrap().into_iter();
                let (briefing, steps): (Vec<_>, Vec<_>) = steps.partition(|step| step.recorded.is_none());
                let steps: Vec<_> = steps.into_iter().map(|step| (step.at, step.input)).collect();
                prop_assert_eq!(&steps[..], &after[..part.inputs as usize]);
                prop_assert_eq!(live(briefing.iter().map(|step| &step.input)), live(before.iter().map(|it| &it.1)));
            }
        }
    }
}

#[test]
fn the_start_a_fault_and_the_latest_inputs_outlast_everything_else() {
    const CALLS: u64 = 30_000;
    let studio = Studio::new(SMALL);
    let run = || {
        let mut policy = studio.started(trapping());
        for now in 1..CALLS {
            policy.call(now, Hook::CardChanged(now), &mut Vec::new()).unwrap();
            if now % 500 == 0 {
                studio.writer.flush();
            }
        }
        policy
    };
    run().call(CALLS, TRAP, &mut Vec::new()).unwrap_err();
    run();
    let recording = studio.finish();
    let [first, second] = &recording.instances[..] else { panic!("{recording:?}") };
    let (start, fault, latest) = (&first.parts[0], first.parts.last().unwrap(), second.parts.last().unwrap());
    assert!(start.is_exact() && fault.faulted && !fault.is_exact(), "{recording:?}");
    assert!([start, fault, latest].iter().all(|part| part.inputs > 300), "{recording:?}");
    assert_eq!((latest.before + latest.inputs, recording.losses.faults), (CALLS, 0));
    assert_eq!(played(&recording, fault).unwrap()[1].input, Input::CardChanged { free: fault.before - 1 });

    let replayed = replay(&recording, &first.head, fault, &mut [contender(trapping())]).unwrap();
    assert!(!replayed.compared && replayed.faults[0].as_ref().is_some_and(|fault| fault.message == "trap"));
    assert!(studio.told.lock().unwrap().is_empty());
}

/// Gives the policy 40 MiB of inputs, which is more than may wait in memory.
fn flood(policy: &mut dyn Policy) {
    let value = "x".repeat(1 << 20);
    (0..40).for_each(|now| drop(policy.call(now, Hook::Hint { job: 1, key: "", value: &value }, &mut Vec::new())));
}

#[test]
fn a_disk_that_takes_nothing_holds_up_no_hook_and_costs_no_fault() {
    let studio = Studio::new(DEFAULT_SIZE);
    let mut policy = studio.started(trapping());
    flood(policy.as_mut());
    policy.call(50, TRAP, &mut Vec::new()).unwrap_err();
    assert!(studio.writer.finish().unwrap_err().to_string().contains("its disk is too slow"));
    assert_eq!(studio.told.lock().unwrap().len(), 1);
    let recording = Recording::open(&studio.path).unwrap();
    let found: Vec<_> = parts(&recording).map(|part| (part.before, part.inputs, part.faulted)).collect();
    assert_eq!((found, recording.losses.inputs), (vec![(0, 33, false), (41, 1, true)], 8));
}

#[test]
fn a_simulation_waits_for_the_disk() {
    let studio = Studio::new(DEFAULT_SIZE);
    let mut policy = studio.writer.recorder().patient().wrap(trapping());
    policy.start(0, &setup(), &mut Vec::new()).unwrap();
    std::thread::spawn(studio.writer.flusher());
    flood(policy.as_mut());
    assert_eq!(Vec::from_iter(parts(&studio.finish()).map(|part| part.inputs)), [41]);
}

#[test]
fn thinning_leaves_alone_a_file_that_has_taken_the_recordings_name() {
    let studio = Studio::new(SMALL);
    let moved = studio.path.with_extension("moved");
    fs::rename(&studio.path, &moved).unwrap();
    fs::write(&studio.path, "mine").unwrap();
    let mut policy = studio.started(trapping());
    (0..20_000).for_each(|now| drop(policy.call(now, Hook::CardChanged(now), &mut Vec::new())));
    assert!(studio.writer.finish().is_err());
    assert_eq!(fs::read_to_string(&studio.path).unwrap(), "mine");
    assert!(Recording::open(&moved).unwrap().instances[0].parts[0].inputs > 1000);
}
