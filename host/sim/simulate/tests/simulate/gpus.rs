//! Several GPUs.

use cugate_core::{Action, Fault, Hook, MILLISECOND, Mode};
use cugate_simulate::{BUILT_IN, Scenario, alone};
use cugate_trace::Record;

use crate::rig::*;

const TWO: &str = "duration = '1s'\ngpu.count = 2\n\
    [[job]]\nname = 'wide'\ngpus = [0, 1]\n\
    [[job.stream]]\nperiod = '10ms'\ndeadline = '5ms'\nwork = [{ time = '4ms' }]\n\
    [[job]]\nname = 'narrow'\ngpu = 1\n[[job.stream]]\nwork = [{ time = '1ms', count = 20 }]";

#[test]
fn each_gpu_has_a_policy_that_hears_of_the_others() {
    let told = heard(&parse(TWO), |gpu, _, hook| match hook {
        Hook::JobJoined(job) => Some(format!("{}: {} is {}", &gpu[39..], job.id, job.attributes.name)),
        Hook::GpusChanged(job, others) => Some(format!("{}: {job} also on {others:?}", &gpu[39..])),
        _ => None,
    });
    let expected = [
        "0: 1 is wide",
        r#"0: 1 also on ["GPU-00000000-0000-0000-0000-000000000001"]"#,
        "1: 1 is wide",
        r#"1: 1 also on ["GPU-00000000-0000-0000-0000-000000000000"]"#,
        "1: 2 is narrow",
    ];
    assert_eq!(told, expected);
}

#[test]
fn a_round_waits_for_its_slowest_gpu_and_counts_once() {
    let scenario = parse(TWO);
    let (outcome, alone) = (run(&scenario), &alone(&scenario)[0]);
    let wide = &outcome.streams[0];
    assert_eq!((alone.requests, alone.deadline_misses, alone.p50_ns / MILLISECOND), (100, Some(0), 4));
    assert_eq!((wide.requests, wide.deadline_misses, wide.gpu_share), (100, Some(100), 0.8));
    assert!(wide.p50_ns > 6 * MILLISECOND, "{wide:?}");

    let [first, second] = &outcome.gpus[..] else { panic!("{outcome:?}") };
    assert_eq!((first.gpu_busy, first.launches, first.jobs, second.jobs), (0.4, 100, 1, 2));
    assert_eq!(outcome.gpu_busy, (first.gpu_busy + second.gpu_busy) / 2.0);
    assert_eq!((outcome.fairness, outcome.launches), (second.fairness, first.launches + second.launches));
}

#[test]
fn a_neighbouring_gpu_changes_nothing() {
    let neighbour = "duration = '1s'\ngpu.count = 2\n[[job]]\nname = 'other'\ngpus = 1\n[[job.stream]]\nrate = 900\nwork = [{ time = '1ms' }]";
    for (name, text) in BUILT_IN.iter().filter(|(name, _)| !["streams", "swapping"].contains(name)) {
        let mut scenario = Scenario::parse(text).unwrap();
        scenario.set_duration(1000 * MILLISECOND).unwrap();
        let before = run(&scenario).streams;
        scenario.combine(parse(neighbour)).unwrap();
        assert_eq!(run(&scenario).streams[..before.len()], before, "{name}");
    }
}

#[test]
fn a_timeline_tells_clients_apart() {
    let clients = timeline(&parse(TWO)).into_iter().filter_map(|record| match record {
        Record::Client { client, job, gpu, .. } => Some(format!("{client} of {job} on {gpu}")),
        _ => None,
    });
    assert_eq!(Vec::from_iter(clients), ["1 of 1 on simulated 0", "2 of 1 on simulated 1", "3 of 2 on simulated 1"]);
}

#[test]
fn trouble_on_one_gpu_is_counted_and_placed() {
    let outcome = run_with(&parse(TWO), None, |gpu, _, hook, _| match hook {
        Hook::JobBusy(_) if gpu.ends_with('1') => Err(Fault("broken".into())),
        _ => Ok(true),
    });
    assert!(outcome.ejected && outcome.faults == 3, "{outcome:?}");
    assert!(outcome.messages.iter().all(|message| message.contains(", GPU 1: the policy")), "{outcome:?}");
}

#[test]
fn a_user_on_another_gpu_keeps_one_users_jobs_from_ejecting_the_policy() {
    let ejects = |user| {
        let work = "[[job.stream]]\nwork = [{ time = '1ms' }]";
        let text = format!(
            "gpu.count = 2\n[[job]]\nname = 'a'\ncount = 2\n{work}\n[[job]]\nname = 'b'\ngpu = 1\nuser = {user}\n{work}"
        );
        let outcome = run_with(&parse(&text), None, |gpu, _, hook, actions| {
            if let (Hook::JobJoined(job), true) = (hook, gpu.ends_with('0')) {
                actions.push(Action::SetJobMode(job.id, Mode::Closed));
            }
            Ok(true)
        });
        outcome.ejected
    };
    assert_eq!([ejects(1000), ejects(1001)], [true, false]);
}

#[test]
fn a_job_that_does_not_fit_one_gpu_fails_on_all() {
    let text = TWO
        .replace("'wide'", "'wide'\nstart = '1ms'\nmemory = '50GiB'")
        .replace("'narrow'", "'narrow'\nmemory = '50GiB'");
    let outcome = run(&parse(&text));
    assert_eq!(outcome.messages, ["at 1.04ms, GPU 1: job `wide` ran out of memory"]);
    assert!(outcome.streams[0].out_of_memory && outcome.gpus[0].launches == 0, "{outcome:?}");
}

#[test]
fn a_bad_gpu_is_named() {
    assert_refused(&TWO.replace("[0, 1]", "[0, 2]"), &["line 6, key `job.gpus`", "the last is 1"]);
    assert_refused(&TWO.replace("[0, 1]", "[1, 1]"), &["line 6, key `job.gpus`", "once"]);
    assert_refused(&TWO.replace("[0, 1]", "[]"), &["line 6, key `job.gpus`"]);
    assert_refused(&TWO.replace("count = 2\n", "count = 99\n"), &["line 3, key `gpu.count`", "from 1 to 16"]);
}
