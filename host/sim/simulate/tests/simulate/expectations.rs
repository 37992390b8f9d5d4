//! What scenarios expect, and the verdicts.

use cugate_core::{Action, Hook, Mode};
use cugate_simulate::{Scenario, Verdict};

use crate::rig::*;

/// Each request of `a` takes 3.01 ms and is late. Each of `b` takes 1.01 ms and is not.
fn text(overall: &str, job: &str, stream: &str) -> String {
    format!(
        "duration = '1s'\nexpect = {{ {overall} }}\n[[job]]\nname = 'tick'\nexpect = {{ {job} }}\n\
         [[job.stream]]\nname = 'a'\nperiod = '10ms'\ndeadline = '2ms'\nwork = [{{ time = '3ms' }}]\n\
         expect = {{ {stream} }}\n\
         [[job.stream]]\nname = 'b'\nperiod = '10ms'\ndeadline = '2ms'\nwork = [{{ time = '1ms', kind = 'copy' }}]"
    )
}

fn lines(verdicts: Vec<Verdict>) -> Vec<String> {
    let line = |Verdict { subject, expected, found, met }| format!("{subject}: {expected}, {found}, {met}");
    verdicts.into_iter().map(line).collect()
}

fn judged(overall: &str, job: &str, stream: &str) -> Vec<String> {
    let scenario = parse(&text(overall, job, stream));
    assert!(scenario.has_expectations());
    lines(scenario.judge(&run(&scenario)))
}

#[test]
fn every_figure_is_judged() {
    let overall = "watchdog_hits = 0, faults = '>= 1', gpu-busy = '25% to 35%', fairness = '> 0.9'";
    let job = "p99 = '< 2ms', share = '= 40%', throughput = '>= 200/s', misses = '<= 10%'";
    let stream = "p50 = '3ms..3.1ms', p50-queued = 'at most 1 MS', p99-queued = '> 1ms', misses = 0";
    assert_eq!(
        judged(overall, job, stream),
        [
            "tick/a p99: under 2ms, 3.01ms, false",
            "tick/b p99: under 2ms, 1.01ms, true",
            "tick share: 40%, 40%, true",
            "tick throughput: at least 200/s, 200/s, true",
            "tick misses: at most 10%, 50%, false",
            "tick/a p50: 3ms to 3.1ms, 3.01ms, true",
            "tick/a p50-queued: at most 1ms, 3.01ms, false",
            "tick/a p99-queued: over 1ms, 3.01ms, true",
            "tick/a misses: 0, 100, false",
            "watchdog-hits: 0, 0, true",
            "faults: at least 1, 0, false",
            "gpu-busy: 25% to 35%, 30%, true",
            "fairness: over 0.9, 1, true",
        ]
    );
    assert!(!parse(&text("", "", "")).has_expectations());
}

#[test]
fn a_near_miss_is_shown_in_full() {
    assert_eq!(judged("", "", "p50 = '<= 3.01ms'"), ["tick/a p50: at most 3.01ms, 3.010559ms, false"]);
}

#[test]
fn a_stream_that_finishes_nothing_meets_no_bound() {
    let scenario = parse(&text("", "", "p99 = '< 1s', misses = '< 50%'"));
    let outcome = run_with(&scenario, None, |_, _, hook, actions| {
        actions.extend(if let Hook::JobJoined(job) = hook {
            Some(Action::SetJobMode(job.id, Mode::Closed))
        } else {
            None
        });
        Ok(true)
    });
    let expected = ["tick/a p99: under 1s, nothing finished, false", "tick/a misses: under 50%, 100%, false"];
    assert_eq!(lines(scenario.judge(&outcome)), expected);
}

#[test]
fn expectations_follow_their_job() {
    let mut scenario = parse(&text("", "", ""));
    scenario.combine(parse(&format!("settings.turn = '4ms'\n{}", text("", "", "throughput = '> 99'")))).unwrap();
    scenario.set("tick-2", "name", "\x1b").unwrap();
    assert_eq!(lines(scenario.judge(&run(&scenario))), [r"\u{1b}/a throughput: over 99/s, 100/s, true"]);
    assert_eq!(scenario.settings, [("turn".into(), "4ms".into())]);
}

#[test]
fn a_bad_expectation_is_named() {
    for (overall, job, stream, parts) in [
        ("p99 = '< 1ms'", "", "", ["line 3, key `expect.p99`", "watchdog-hits, faults"]),
        ("fairness = '> 90'", "", "", ["line 3, key `expect.fairness`", "from 0 to 1"]),
        ("", "p99 = '3ms'", "", ["line 6, key `job.expect.p99`", "such as \"< 3ms\""]),
        ("", "share = '> 20'", "", ["line 6, key `job.expect.share`", "% sign"]),
        ("", "", "p50 = '< 3'", ["line 12, key `job.stream.expect.p50`", "a unit"]),
        ("", "", "misses = '5 to 1'", ["line 12", "lower end first"]),
        ("", "", "throughput = '> nan'", ["line 12", "requests a second"]),
    ] {
        assert_refused(&text(overall, job, stream), &parts);
    }
    assert_refused(&text("", "misses = 0", "").replace("deadline", "pause"), &["job.expect.misses", "`deadline`"]);
}

#[test]
fn threads_share_a_scenario_and_the_seed_varies_it() {
    let scenario = parse("duration = '1s'\n[[job]]\nname = 'a'\n[[job.stream]]\nrate = 500\nwork = [{ time = '1ms' }]");
    let with_seed = |seed| {
        let mut scenario = Scenario::clone(&scenario);
        scenario.set_seed(seed);
        run(&scenario)
    };
    let [same, other] = std::thread::scope(|scope| {
        [0, 1].map(|seed| scope.spawn(move || with_seed(seed))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(same, run(&scenario));
    assert_ne!(other.streams, same.streams);
}
