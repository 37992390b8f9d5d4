//! Hints and requests in replayed traces.

use cugate_core::{Hook, MICROSECOND, MILLISECOND, Nanos, SECOND};
use cugate_simulate::Scenario;
use cugate_trace::Record;

use crate::rig::*;

const HOG: &str = "duration = '1ms'\n[[job]]\nname = 'hog'\n[[job.stream]]\nwork = [{ time = '1ms', count = 50 }]";

fn server(marks: &str) -> Scenario {
    parse(&format!(
        "duration = '2s'\n[[job]]\nname = 'a'\n[[job.stream]]\nname = 'chat'\n{marks} = true\n\
         period = '20ms'\nrounds = 3\ndeadline = '5ms'\nwork = [{{ time = '500us', count = 2 }}]"
    ))
}

fn replay(records: Vec<Record>, last: Option<Nanos>, duration: Nanos) -> Scenario {
    let mut scenario = Scenario::replay(records, last).unwrap();
    scenario.set_duration(duration).unwrap();
    scenario
}

/// Its requests and its misses.
fn counts(scenario: &Scenario) -> (u64, Option<u64>) {
    let stream = &run(scenario).streams[0];
    (stream.requests, stream.deadline_misses)
}

fn beside_hog(mut scenario: Scenario) -> Scenario {
    scenario.combine(parse(HOG)).unwrap();
    scenario
}

fn hints(scenario: &Scenario) -> Vec<String> {
    heard(
        scenario,
        |_, _, hook| if let Hook::Hint { key, value, .. } = hook { Some(format!("{key}={value}")) } else { None },
    )
}

#[test]
fn requests_and_misses_are_as_in_the_recorded_scenario() {
    for marks in ["requests", "hints"] {
        let replayed = replay(timeline(&server(marks)), None, 1980 * MILLISECOND);
        assert_eq!(counts(&replayed), (99, Some(0)), "{marks}");
        assert_eq!(counts(&beside_hog(server(marks))), (100, Some(100)), "{marks}");
        assert_eq!(counts(&beside_hog(replayed)), (99, Some(99)), "{marks}");
    }
}

#[test]
fn threads_with_streams_of_their_own_are_replayed_side_by_side() {
    let stream = |name: &str, period: &str, time: &str, rounds: u32| {
        format!(
            "[[job.stream]]\nname = '{name}'\nrequests = true\nperiod = '{period}'\ndeadline = '{period}'\n\
             rounds = {rounds}\nwork = [{{ time = '{time}', blocks = 1 }}]\n"
        )
    };
    let streams = stream("short", "5ms", "1ms", 1) + &stream("long", "100ms", "20ms", 4);
    let mut records = timeline(&parse(&format!("duration = '1s'\n[[job]]\nname = 'a'\n{streams}")));
    let found = |records: &[Record]| {
        let streams = run(&replay(records.to_vec(), None, 990 * MILLISECOND)).streams;
        Vec::from_iter(streams.iter().map(|stream| (stream.name(), stream.requests, stream.deadline_misses)))
    };
    assert_eq!(found(&records), [("a/thread-1".into(), 198, Some(0)), ("a/thread-2".into(), 10, Some(0))]);
    for opener in [|_| 9, |thread| if thread == 1 { 9 } else { thread }] as [fn(u32) -> u32; 2] {
        let mut handed = records.clone();
        for record in &mut handed {
            if let Record::RequestBegan { opening, .. } = record {
                opening.thread = opener(opening.thread);
            }
        }
        assert_eq!(found(&handed).len(), 1, "a request that another thread serves is not split from its work");
    }
    for record in &mut records {
        if let Record::Work { queue, .. } = record {
            *queue = 1;
        }
    }
    assert_eq!(found(&records).len(), 1, "threads that share a stream are one");
}

#[test]
fn a_policy_hears_what_was_recorded() {
    let recorded = server("hints");
    assert_eq!(hints(&replay(timeline(&recorded), None, SECOND))[..150], hints(&recorded)[..150]);

    let recorded = server("requests");
    let replayed = requests(&replay(timeline(&recorded), None, SECOND));
    assert_eq!(replayed.len(), 51);
    for (replayed, recorded) in replayed.iter().zip(requests(&recorded)).skip(1) {
        // The replay begins with the first launch.
        let shifted = |time: Nanos| time - 45 * MICROSECOND;
        assert_eq!((&replayed.name, replayed.arrival), (&recorded.name, shifted(recorded.arrival)));
        assert_eq!(replayed.deadline, recorded.deadline.map(shifted));
    }
}

#[test]
fn several_are_open_at_once_and_all_end_when_the_trace_repeats() {
    let recorded = parse(
        "duration = '100ms'\n[[job]]\nname = 'a'\n\
         [[job.stream]]\nrequests = true\nrounds = 7\nwork = [{ time = '1ms' }]\n\
         [[job.stream]]\nrequests = true\nperiod = '9ms'\nwork = [{ time = '2ms', kind = 'copy' }]",
    );
    let changes = heard(&replay(timeline(&recorded), None, SECOND), |_, _, hook| match hook {
        Hook::RequestBegan(_) => Some(1),
        Hook::RequestEnded(..) => Some(-1),
        _ => None,
    });
    let open = changes.iter().scan(0, |open, change| {
        *open += change;
        Some(*open)
    });
    assert_eq!(open.max(), Some(2));
    assert!(changes.len() > 300, "{}", changes.len());
}

#[test]
fn the_last_part_keeps_what_still_held() {
    let mut records = timeline(&server("requests"));
    let tagged = timeline(&server("hints")).into_iter().filter(|record| matches!(record, Record::Hint { .. }));
    records.extend(tagged.take(2).zip(["old", "new"]).map(|(mut record, text)| {
        if let Record::Hint { key, value, .. } = &mut record {
            (*key, *value) = ("phase".into(), text.into());
        }
        record
    }));
    // The cut is in the middle of a request.
    let scenario = replay(records, Some(41_500 * MICROSECOND), 30 * MILLISECOND);
    assert_eq!(counts(&scenario), (2, Some(0)));
    assert_eq!(Vec::from_iter(hints(&scenario).into_iter().filter(|hint| hint.starts_with("phase"))), ["phase=new"]);
}

#[test]
fn requests_that_never_get_their_turn_are_overdue() {
    let mut scenario = replay(timeline(&server("requests")), Some(184 * MILLISECOND), SECOND);
    scenario
        .combine(parse(&format!("gpu.slice = '1h'\ngpu.mps = true\n{}", HOG.replace("time = '1ms'", "time = '1h'"))))
        .unwrap();
    let stream = &run(&scenario).streams[0];
    // Ten requests in each of 5.46 repeats.
    assert_eq!((stream.requests, stream.overdue, stream.deadline_misses), (0, 54, Some(54)));
}

#[test]
fn a_deadline_with_no_request_is_that_of_its_round() {
    let mut records = timeline(&parse(
        "duration = '1s'\n[[job]]\nname = 'a'\n[[job.stream]]\nhints = true\nperiod = '10ms'\ndeadline = '4ms'\nwork = [{ time = '3ms' }]",
    ));
    records.retain(|record| !matches!(record, Record::Hint { key, .. } if key == "request"));
    let scenario = replay(records, None, 990 * MILLISECOND);
    assert_eq!(counts(&scenario), (99, Some(0)));
    assert_eq!(counts(&beside_hog(scenario)), (99, Some(99)));
}

#[test]
fn the_end_of_a_request_stands_for_a_wait_that_was_not_recorded() {
    let mut records = timeline(&parse(
        "duration = '1s'\n[[job]]\nname = 'a'\n[[job.stream]]\nrequests = true\nperiod = '4ms'\nwork = [{ time = '1ms' }]",
    ));
    records.retain(|record| !matches!(record, Record::Synchronized { .. }));
    let stream = &run(&replay(records, None, 900 * MILLISECOND)).streams[0];
    assert_eq!((stream.requests, stream.response_p50_ns / (100 * MICROSECOND)), (225, 10));
}
