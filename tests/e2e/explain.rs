//! `cugate explain`, on traces that are made up, simulated and recorded.

use std::fs;
use std::sync::Arc;

use cugate_core::{Attributes, MILLISECOND, Mode, Nanos, Opening, Shape};
use cugate_trace::{Reason, Record, Timing, Writer};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Machine, Start};
use crate::outputs::refusal;
use crate::wat_policy::assert_says;

const SERVE: u32 = 1;
const TRAIN: u32 = 2;

fn at(ms: u64) -> Nanos {
    (5000 + ms) * MILLISECOND
}

fn client(client: u32, name: &str, gpu: &str, priority: i32) -> Record {
    let attributes = Attributes { priority, ..Attributes::default() };
    Record::Client { client, name: name.into(), job: name.into(), attributes, gpu: gpu.into() }
}

/// Each thread has the queue of its own number.
fn work(client: u32, thread: u32, name: &str, [issued, start, end]: [u64; 3]) -> Record {
    let shape = Arc::new(Shape { name: name.into(), ..Shape::default() });
    let (issued, start, duration) = (at(issued), at(start), (end - start) * MILLISECOND);
    Record::Work { client, queue: thread, thread, shape, issued, start, duration, timing: Timing::Exact }
}

fn reason(by: &str, job: &str, ms: u64) -> Reason {
    Reason { by: by.into(), job: job.into(), at: at(ms) }
}

fn mode(queue: Option<u32>, mode: Mode, reason: Reason) -> Record {
    let stopped = queue.is_none() && mode == Mode::Closed;
    Record::Mode { client: SERVE, queue, at: reason.at, mode, stopped, reason }
}

/// Of the thread of its own number.
fn request(number: u64, [arrival, began, end]: [u64; 3], allowed: u64) -> [Record; 2] {
    let (waited, allowed) = ((began - arrival) * MILLISECOND, Some(allowed * MILLISECOND));
    let opening = Opening { number, thread: number as u32, name: "chat".into(), waited, allowed };
    [
        Record::RequestBegan { client: SERVE, at: at(began), opening },
        Record::RequestEnded { client: SERVE, at: at(end), number },
    ]
}

fn with_trace(records: impl IntoIterator<Item = Record>) -> Machine {
    let machine = Machine::new();
    let writer = Writer::create(machine.path("trace.json")).unwrap();
    let clients = [client(SERVE, "serve", "a", 1), client(TRAIN, "train", "a", 0), client(3, "far", "b", 0)];
    let origin = work(3, 1, "elsewhere", [0, 0, 100]);
    clients.into_iter().chain([origin]).chain(records).for_each(|record| writer.write(record));
    writer.finish().unwrap();
    machine
}

/// The parts of each request add up to its latency.
#[track_caller]
fn explain(machine: &Machine, flags: &str) -> Value {
    let shown = machine.cugate(&format!("explain trace.json --json {flags}")).succeeds().stdout;
    let explanation: Value = serde_json::from_str(&shown).unwrap();
    for slow in explanation["slowest"].as_array().unwrap() {
        let sum: u64 = slow["parts"].as_array().unwrap().iter().map(|part| part["time_ns"].as_u64().unwrap()).sum();
        assert_eq!(slow["latency_ns"], sum, "{slow:#}");
    }
    explanation
}

fn each(list: &Value, pick: impl Fn(&Value) -> Value) -> Value {
    list.as_array().unwrap().iter().map(pick).collect()
}

fn ms(nanos: &Value) -> Value {
    json!(nanos.as_u64().map(|nanos| nanos / MILLISECOND))
}

fn parts(slow: &Value) -> Value {
    let (cause, behind) = ("cause", "behind");
    each(&slow["parts"], |it| {
        json!([it["kind"], ms(&it["time_ns"]), it[cause]["hook"], ms(&it[cause]["at_ns"]), it[behind]["kernel"]])
    })
}

#[test]
fn each_moment_goes_to_what_kept_the_request_then() {
    let (reason_held, released_by) = (reason("launch", "serve", 30), "timer".into());
    let records = [
        mode(None, Mode::Closed, reason("job-busy", "train", 1)),
        work(TRAIN, 1, "long", [1, 1, 15]),
        work(TRAIN, 1, "short", [1, 15, 23]),
        mode(None, Mode::Gated, reason("timer", "", 16)),
        work(SERVE, 1, "first", [8, 26, 30]),
        Record::Held {
            client: SERVE,
            queue: 1,
            start: at(30),
            duration: 6 * MILLISECOND,
            reason: reason_held,
            released_by,
        },
        work(SERVE, 2, "sibling", [35, 36, 38]),
        work(SERVE, 1, "second", [30, 38, 39]),
    ];
    let machine = with_trace(request(1, [6, 7, 47], 40).into_iter().chain(records));
    let expected = json!([
        ["host", 9, null, null, null],
        ["closed", 8, "job-busy", 1, "long"],
        ["behind", 7, null, null, "short"],
        ["held", 6, "launch", 30, null],
        ["gpu", 5, null, null, null],
        ["waiting", 3, null, null, null],
        ["behind", 2, null, null, "sibling"],
        ["host", 1, null, null, null],
    ]);
    assert_eq!(parts(&explain(&machine, "")["slowest"][0]), expected);
    let shown = machine.cugate("explain trace.json").succeeds().stdout;
    let lines = [
        "1. serve, request 1 chat: 41ms from 0.006000s, 1ms past its deadline",
        "closed by `job-busy` of train at 0.001000s, behind train (long)",
        "held by `launch` of serve at 0.030000s until `timer`, with no other work running",
        "behind its job's other work (sibling)",
    ];
    assert_says(&shown, &lines);
}

#[test]
fn a_kernel_is_interrupted_by_later_work_and_not_by_what_it_interrupted() {
    let records =
        [work(TRAIN, 1, "paused", [0, 0, 4]), work(SERVE, 1, "own", [1, 1, 10]), work(TRAIN, 1, "next", [0, 4, 9])];
    let machine = with_trace(request(1, [1, 1, 10], 40).into_iter().chain(records));
    let expected = json!([["interrupted", 5, null, null, "next"], ["gpu", 4, null, null, null]]);
    assert_eq!(parts(&explain(&machine, "")["slowest"][0]), expected);
}

#[test]
fn time_in_the_queue_goes_to_what_kept_the_work_before_it() {
    let records = [
        mode(None, Mode::Closed, reason("timer", "", 1)),
        mode(None, Mode::Gated, reason("timer", "", 7)),
        work(TRAIN, 1, "long", [1, 1, 7]),
        work(SERVE, 1, "earlier", [1, 7, 10]),
        work(SERVE, 1, "own", [11, 11, 13]),
    ];
    let machine = with_trace(request(1, [2, 11, 13], 40).into_iter().chain(records));
    let shown = machine.cugate("explain trace.json").succeeds();
    let lines = [
        "5ms  45%  queued, while earlier work was closed by `timer` at 0.001000s, behind train (long)",
        "3ms  27%  queued, while earlier work was on the GPU",
        "2ms  18%  on the GPU",
        "1ms   9%  queued in the application, with nothing launched",
    ];
    assert_eq!(Vec::from_iter(shown.stdout.lines().skip(3).map(str::trim)), lines);
}

#[test]
fn a_queue_that_is_closed_keeps_only_its_own_requests() {
    let records = [
        mode(None, Mode::Gated, reason("job-joined", "serve", 0)),
        mode(Some(1), Mode::Closed, reason("request-began", "serve", 2)),
        mode(Some(1), Mode::Gated, reason("request-ended", "serve", 6)),
        work(SERVE, 1, "one", [1, 6, 9]),
        work(SERVE, 2, "two", [2, 3, 6]),
    ];
    let machine =
        with_trace([request(1, [1, 1, 9], 50), request(2, [2, 2, 6], 3)].into_iter().flatten().chain(records));
    let kinds =
        |slow: &Value| json!([slow["number"], each(&slow["parts"], |it| json!([it["kind"], ms(&it["time_ns"])]))]);
    let (one, two) = (
        json!([1, [["gpu", 3], ["closed", 3], ["closed", 1], ["waiting", 1]]]),
        json!([2, [["gpu", 3], ["waiting", 1]]]),
    );
    assert_eq!(each(&explain(&machine, "")["slowest"], kinds), json!([one, two]));
    for flags in ["--late", "--from 2ms"] {
        assert_eq!(each(&explain(&machine, flags)["slowest"], kinds), json!([two]), "{flags}");
    }
    assert_eq!(each(&explain(&machine, "--top 1")["slowest"], kinds), json!([one]));
}

#[test]
fn hints_and_waits_stand_in_for_requests_even_if_the_work_is_written_late() {
    let hint = |ms, key: &str, value: &str| Record::Hint {
        client: SERVE,
        at: at(ms),
        key: key.into(),
        value: value.into(),
        from_operator: false,
    };
    let wait = |client, thread, ms| Record::Synchronized { client, thread, at: at(ms) };
    let waits = [wait(SERVE, 1, 4), wait(SERVE, 2, 6), wait(SERVE, 1, 20), wait(TRAIN, 1, 90), wait(SERVE, 1, 91)];
    let work = [
        work(SERVE, 1, "a", [1, 1, 4]),
        work(SERVE, 2, "b", [2, 4, 6]),
        work(SERVE, 1, "c", [10, 12, 15]),
        work(SERVE, 1, "d", [11, 15, 20]),
        work(TRAIN, 7, "e", [30, 30, 90]),
    ];
    let times = |explanation: Value| {
        each(&explanation["slowest"], |it| json!([it["known_from"], ms(&it["arrival_ns"]), ms(&it["latency_ns"])]))
    };
    let machine = with_trace(waits.iter().chain(&work).cloned());
    assert_eq!(times(explain(&machine, "")), json!([["waits", 10, 10], ["waits", 2, 4], ["waits", 1, 3]]));
    assert_eq!(times(explain(&machine, "--job train")), json!([["waits", 30, 60]]));

    let hints = [
        hint(9, "deadline", "5ms"),
        hint(9, "request", "begin"),
        hint(21, "request", "end"),
        hint(22, "request", "begin"),
    ];
    let explanation = explain(&with_trace(waits.into_iter().chain(work).chain(hints)), "");
    assert_eq!(json!([explanation["late"], explanation["never_ended"]]), json!([1, 1]));
    assert_eq!(times(explanation), json!([["hints", 9, 12]]));

    // A deadline may come before its request or within it, and is no other's.
    let edges = |from, to| [hint(from, "request", "begin"), hint(to, "request", "end")];
    let ([begin, end], before) = (edges(10, 16), hint(1, "deadline", "3ms"));
    let hints =
        [before].into_iter().chain(edges(2, 9)).chain([begin, hint(11, "deadline", "8ms"), end]).chain(edges(20, 25));
    assert_eq!(each(&explain(&with_trace(hints), "")["slowest"], |it| ms(&it["deadline_ns"])), json!([2, 9, null]));
}

#[test]
fn names_stay_text_and_mistakes_are_explained() {
    let hostile = "\x1b[2J\u{202e}\n";
    let records = [
        client(SERVE, hostile, "a", 1),
        client(TRAIN, &format!("{hostile}2"), "a", 0),
        mode(None, Mode::Closed, reason(hostile, hostile, 0)),
        work(TRAIN, 1, hostile, [0, 0, 5]),
        work(SERVE, 1, "mine", [1, 5, 6]),
    ];
    let machine = with_trace(request(1, [1, 1, 6], 9).into_iter().chain(records));
    let refused = |arguments: &str| refusal(&mut machine.cugate(&format!("explain {arguments}")));
    let [plain, json] =
        ["", "--json"].map(|flag| machine.cugate(&format!("explain trace.json {flag}")).succeeds().stdout);
    for shown in [&plain, &json, &refused("trace.json --job other")] {
        assert!(!shown.contains(['\x1b', '\u{202e}']) && shown.contains("[2J"), "{shown}");
    }
    assert_eq!(plain.lines().count(), 5, "{plain}");
    assert_says(&refused("trace.json --from 50ms"), &["no request to explain", "--from"]);
    assert_says(&refused("missing.json"), &["cannot read the trace missing.json"]);
    assert_says(&refusal(&mut with_trace([]).cugate("explain trace.json")), &["has no request", "mark requests"]);
}

#[test]
fn a_simulated_run_is_explained_with_the_simulators_own_figures() {
    let machine = Machine::new();
    let scenario = "version = 1\nduration = '1s'\n\
        [[job]]\nname = 'serve'\nstream = [{ period = '51ms', requests = true, work = [{ time = '1ms', count = 2 }] }]\n\
        [[job]]\nname = 'train'\npriority = 5\nstream = [{ period = '20ms', work = [{ time = '1ms', count = 9 }] }]";
    fs::write(machine.path("s.toml"), scenario).unwrap();
    let report = crate::simulation::simulate(&machine, "--policy priority --scenario s.toml --timeline trace.json");
    let explanation = explain(&machine, "--top 1");
    assert_eq!(explanation["simulated"], true);
    let [found, simulated] = [&explanation["p99_ns"], &report["policies"][0]["streams"][0]["response_p99_ns"]];
    assert!((found.as_f64().unwrap() / simulated.as_f64().unwrap() - 1.0).abs() < 0.01, "{found} and {simulated}");
    let parts = explanation["slowest"][0]["parts"].as_array().unwrap();
    let closed = parts.iter().find(|part| part["kind"] == "closed").unwrap();
    assert_eq!(
        [&closed["cause"]["hook"], &closed["cause"]["about"], &closed["behind"]["job"]],
        ["job-busy", "train", "train"]
    );
    assert_eq!(parts.iter().find(|part| part["kind"] == "gpu").unwrap()["time_ns"], 2 * MILLISECOND);
}

#[test]
fn a_real_run_is_explained_in_both_placements() {
    for is_shared in [false, true] {
        let (machine, flags) = (Machine::new(), "--policy fifo --trace trace.json");
        let arbiter = is_shared.then(|| machine.serve(flags));
        let script = "gpu 0 stream 1 spin 500 sync request 0 first 3000 1000 repeat 5 [spin 500] sync end-request 0";
        machine.run(if is_shared { "" } else { flags }, script).succeeds();
        if let Some(arbiter) = arbiter {
            arbiter.signal(Signal::TERM);
            arbiter.finish();
        }
        let explanation = explain(&machine, "");
        let slow = &explanation["slowest"][0];
        assert!(slow["name"] == "first" && explanation["requests"] == 1 && explanation["late"] == 1, "{explanation:#}");
        let kinds = each(&slow["parts"], |part| part["kind"].clone()).to_string();
        assert_says(&kinds, &["host", "gpu"]);
    }
}
