//! Distributions of work, and bursts of arrivals.

use cugate_core::{Action, Hook, MICROSECOND, MILLISECOND, Mode, Nanos};
use cugate_simulate::{Scenario, alone};
use cugate_trace::Record;

use crate::rig::*;

fn stream(keys: &str) -> String {
    format!("duration = '20s'\n[[job]]\nname = 'a'\n[[job.stream]]\nrequests = true\n{keys}")
}

fn durations(records: &[Record]) -> Vec<Nanos> {
    let duration =
        |record: &Record| if let Record::Work { client: 1, duration, .. } = record { Some(*duration) } else { None };
    records.iter().filter_map(duration).collect()
}

fn arrivals(scenario: &Scenario) -> Vec<Nanos> {
    requests(scenario).iter().map(|request| request.arrival).collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, what: &str) {
    assert!((found / expected - 1.0).abs() < 0.07, "{what}: {found} and not {expected}");
}

#[test]
fn a_time_follows_its_distribution() {
    for (time, expected) in [
        ("{ uniform = ['1ms', '3ms'] }", [1.2, 2.0, 2.98]),
        ("{ exponential = '1ms' }", [0.105, 0.693, 4.605]),
        ("{ log-normal = { median = '1ms', p99 = '4ms' } }", [0.466, 1.0, 4.0]),
        ("{ log-normal = { median = '1ms', sigma = 0.5 } }", [0.527, 1.0, 3.2]),
        ("{ choice = { '0.5ms' = 19, '9ms' = 1 } }", [0.5, 0.5, 9.0]),
        ("{ choice = ['3ms', '1ms', '2ms'] }", [1.0, 2.0, 3.0]),
    ] {
        let mut times = durations(&timeline(&parse(&stream(&format!("work = [{{ time = {time} }}]")))));
        times.sort_unstable();
        for (percent, expected) in [10, 50, 99].into_iter().zip(expected) {
            assert_near(times[times.len() * percent / 100] as f64 / MILLISECOND as f64, expected, time);
        }
        assert!(times[0] >= MICROSECOND);
    }
}

#[test]
fn rounds_follow_theirs() {
    let outcome = run(&parse(&stream("rounds = { uniform = [1, 9] }\nwork = [{ time = '1ms' }]")));
    assert_near(outcome.launches as f64 / outcome.streams[0].requests as f64, 5.0, "rounds");
}

#[test]
fn every_policy_meets_the_same_arrivals_and_work() {
    let keys = "rate = 20\nburst = { choice = [1, 4] }\nrounds = { exponential = 3 }\n";
    let work = "work = [{ time = { exponential = '1ms' }, count = 2 }]\n";
    let lone = parse(&stream(&format!("{keys}{work}")));
    let shared = parse(&stream(&format!("{keys}{work}[[job]]\nname = 'b'\n[[job.stream]]\n{work}")));
    let mut asked = Vec::new();
    run_with(&shared, Some(&mut |record| asked.push(record)), |_, _, hook, actions| {
        actions.extend(if let Hook::JobJoined(job) = hook {
            Some(Action::SetJobMode(job.id, Mode::Ask))
        } else {
            None
        });
        Ok(true)
    });
    assert_eq!(durations(&asked)[..4000], durations(&timeline(&lone))[..4000]);
    assert_eq!(arrivals(&shared)[..700], arrivals(&lone)[..700]);
    assert_eq!(alone(&shared)[0], run(&lone).streams[0]);

    let mut reseeded = lone.clone();
    reseeded.set_seed(1);
    assert_ne!(durations(&timeline(&reseeded))[..10], durations(&asked)[..10]);
}

#[test]
fn a_burst_arrives_together_and_is_missed_together() {
    let text = stream("period = '1s'\nburst = 3\ndeadline = '2.5ms'\nwork = [{ time = '1ms' }]");
    assert_eq!(arrivals(&parse(&text))[..5], [0, 0, 0, 1_000_000_000, 1_000_000_000]);
    assert_eq!(run(&parse(&text)).streams[0].deadline_misses, Some(20));
    let stuck = &run(&parse(&text.replace("'1ms'", "'1h'"))).streams[0];
    assert_eq!((stuck.deadline_misses, stuck.overdue), (Some(60), 60));
}

#[test]
fn a_surge_raises_the_rate_for_a_while() {
    let text = stream("surge = { every = '1s', lasts = '100ms', rate = 2000 }\nwork = [{ time = '1us' }]\n");
    let counts = |text: &str| {
        let (high, usual): (Vec<_>, Vec<_>) =
            arrivals(&parse(text)).into_iter().partition(|at| at / MILLISECOND % 1000 < 100);
        (high.len() as f64, usual.len() as f64)
    };
    let (high, usual) = counts(&format!("{text}rate = 100"));
    assert_near(high, 4000.0, "in a surge");
    assert_near(usual, 1800.0, "between");
    assert_eq!(counts(&text).1, 0.0);
}

#[test]
fn a_bad_distribution_or_burst_is_named() {
    for (time, problem) in [
        ("{ normal = '1ms' }", "`normal` is no distribution"),
        ("['1ms', '2ms']", "one of the keys uniform"),
        ("{ uniform = ['2ms', '1ms'] }", "the lower first"),
        ("{ exponential = 5 }", "such as 20ms"),
        ("{ log-normal = { median = '2ms', p99 = '1ms' } }", "no lower"),
        ("{ log-normal = { median = '2ms', sigma = nan } }", "from 0 to 10"),
        ("{ choice = [] }", "a list of values"),
        ("{ choice = { 1.5ms = 1 } }", "quoted values"),
        ("{ choice = { '1ms' = 0 } }", "above 0"),
        ("{ exponential = '1ms' } }]\ngraph = true #", "fixed times"),
    ] {
        assert_refused(
            &stream(&format!("work = [{{ time = {time} }}]")),
            &["line 7, key `job.stream.work.time`", problem],
        );
    }
    for (keys, parts) in [
        ("rounds = { uniform = [0, 2] }", ["line 7, key `job.stream.rounds`", "from 1 to"]),
        ("burst = 2", ["line 7, key `job.stream.burst`", "add a `rate`"]),
        ("surge = { every = '1s', lasts = '2s', rate = 1 }", ["line 7, key `job.stream.surge.lasts`", "shorten"]),
        ("surge = { every = '1s', lasts = '1s', rate = 1 }\nperiod = '1s'", ["line 7", "`rate` instead"]),
    ] {
        assert_refused(&stream(&format!("{keys}\nwork = [{{ time = '1ms' }}]")), &parts);
    }
}
