//! `cugate report`.

use std::fs;
use std::sync::Arc;

use cugate_core::{Attributes, MILLISECOND, Mode, Shape};
use cugate_trace::{Reason, Record, Refuser, Timing, Writer};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Machine, Start, wait_until};
use crate::wat_policy::{self, assert_says};

const HOSTILE: &str = "</text><script>&\x1b[2J\u{ffff}";

/// Ten milliseconds, left unfinished: client 1 runs from 0 to 2 and from 8 to 10, and client 2 between.
fn write_trace(machine: &Machine) {
    let writer = Writer::create(machine.path("trace.json")).unwrap();
    let at = |ms: u64| (5000 + ms) * MILLISECOND;
    let work = |client, name: &str, issued, start, ms: u64| {
        let shape = Arc::new(Shape { name: name.into(), ..Shape::default() });
        Record::Work {
            client,
            queue: 1,
            thread: 0,
            shape,
            issued: at(issued),
            start: at(start),
            duration: ms * MILLISECOND,
            timing: Timing::Estimated,
        }
    };
    let client = |client, name: &str| Record::Client {
        client,
        name: name.into(),
        job: String::new(),
        attributes: Attributes::default(),
        gpu: String::new(),
    };
    let mode = |ms, mode| Record::Mode {
        client: 2,
        queue: None,
        at: at(ms),
        mode,
        stopped: mode == Mode::Closed,
        reason: Reason::default(),
    };
    let (reason, released_by) = Default::default();
    let records = [
        client(1, "serve"),
        client(2, HOSTILE),
        mode(0, Mode::Closed),
        work(1, "_Z3addPf", 0, 0, 2),
        mode(2, Mode::Gated),
        Record::Held { client: 2, queue: 1, start: at(1), duration: MILLISECOND, reason, released_by },
        work(2, HOSTILE, 1, 2, 6),
        Record::Policy { at: at(5), kind: "swap".into(), text: HOSTILE.into() },
        work(1, "_Z3addPf", 7, 8, 2),
        Record::Api { client: 1, name: "cudaLaunchKernel".into(), calls: 2, time: 9000 },
        Record::Dropped { at: at(9), count: 4 },
        Record::Hint { client: 1, at: at(1), key: "phase".into(), value: HOSTILE.into(), from_operator: false },
        Record::Memory { client: 1, at: at(0), bytes: 3 << 30 },
        Record::Refused { client: 2, at: at(3), bytes: 1 << 20, by: Refuser::Policy },
        Record::Policy { at: at(4), kind: "log".into(), text: format!("said {HOSTILE}") },
        Record::Metric { at: at(6), gpu: HOSTILE.into(), name: "turns".into(), value: 7.0 },
    ];
    records.into_iter().for_each(|record| writer.write(record));
    writer.flush().unwrap();
}

fn fields<const N: usize>(row: &Value, keys: [&str; N]) -> Value {
    keys.iter().map(|key| row[key].clone()).collect()
}

/// The name and launches of each row in one of the report's tables.
fn launches_in(machine: &Machine, table: &str) -> Vec<Value> {
    machine.report("trace.json")[table]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| fields(row, ["name", "launches"]))
        .collect()
}

#[test]
fn it_sums_by_client_and_kernel_within_a_window() {
    let machine = Machine::new();
    write_trace(&machine);
    let keys = ["launches", "gpu_busy", "held_ns", "closed_ns", "delay_p99_ns"];
    let whole = machine.report("trace.json");
    assert_eq!(fields(&whole, ["version", "span_ns", "estimated", "dropped"]), json!([1, 10_000_000, 3, 4]));
    assert_eq!(fields(&whole["clients"][0], keys), json!([2, 0.4, 0, 0, 1_000_000]));
    assert_eq!(fields(&whole["clients"][1], keys), json!([1, 0.6, 1_000_000, 2_000_000, 1_000_000]));
    assert_eq!(fields(&whole["kernels"][1], ["name", "launches", "gpu_time_ns"]), json!(["add", 2, 4_000_000]));

    let part = machine.report("trace.json --from 1ms --span 4ms");
    assert_eq!(fields(&part["clients"][0], keys), json!([1, 0.25, 0, 0, 0]));
    assert_eq!(fields(&part["clients"][1], keys), json!([1, 0.75, 1_000_000, 1_000_000, 1_000_000]));
}

#[test]
fn names_stay_text_in_the_tables_and_the_timeline() {
    let machine = Machine::new();
    write_trace(&machine);
    let tables = machine.cugate("report trace.json --svg timeline.svg").succeeds().stdout;
    assert_says(
        &tables,
        &["3 launches in 10ms", "estimated", "4 records were dropped", "40.0%", "cudaLaunchKernel", "4.5µs"],
    );
    let svg = fs::read_to_string(machine.path("timeline.svg")).unwrap();
    assert_says(&svg, &["<title>add (2ms)</title>", "&lt;/text&gt;&lt;script&gt;&amp;", "times are estimated"]);
    let marks =
        ["<title>phase=&lt;", "memory, to 3.0 GiB", "of 1.0 MiB failed: the policy refused", "<title>said &lt;"];
    assert_says(&svg, &marks);
    assert_says(&svg, &["at the end 7 (turns, &lt;"]);
    assert!(!tables.contains('\x1b') && !svg.contains(['\x1b', '\u{ffff}']) && !svg.contains("<script"));
}

#[test]
fn mistakes_are_explained_and_lose_nothing() {
    let machine = Machine::new();
    write_trace(&machine);
    fs::write(machine.path("other.json"), "{}").unwrap();
    let cases = [
        ("missing.json", "cannot read the trace missing.json"),
        ("other.json", "cugate run --trace"),
        ("trace.json --from 1s", "lasts 10ms"),
        ("trace.json --svg ./trace.json", "the trace itself"),
    ];
    for (arguments, cause) in cases {
        let outcome = machine.cugate(&format!("report {arguments}")).finish();
        assert!(!outcome.status.success());
        assert_says(&outcome.stderr, &[cause]);
    }
    assert_eq!(machine.report("trace.json")["launches"], 3);

    Writer::create(machine.path("trace.json")).unwrap();
    assert_eq!(machine.report("trace.json --svg empty.svg")["launches"], 0);
}

#[test]
fn a_run_of_two_processes_is_traced_in_both_placements() {
    for flags in ["--policy fifo", ""] {
        let machine = Machine::new();
        let work = "gpu 0 stream 1 repeat 20 [spin 500] sync";
        machine.run(&format!("{flags} --trace trace.json"), &format!("fork [{work}] {work} reap")).succeeds();
        assert!(machine.json("trace.json").is_array());
        assert_eq!(launches_in(&machine, "kernels"), [json!(["spin", 20]), json!(["spin", 20])]);
    }
}

#[test]
fn hints_allocations_and_the_policys_log_and_metrics_are_traced_in_both_placements() {
    let hooks = r#"(data (i32.const 6000) "seen")
        (func $hint (type $hint)
          (call $host.log (i32.const 6000) (i32.const 4))
          (call $host.set-metric (i32.const 6000) (i32.const 4) (f64.const 5)))"#;
    for is_shared in [false, true] {
        let (machine, flags) = (Machine::new(), "--policy p.wasm --trace trace.json");
        wat_policy::save(&machine, "p.wasm", &wat_policy::build("teller", hooks));
        let arbiter = is_shared.then(|| machine.serve(flags));
        let script = "gpu 0 spin 50 sync allocate plain 2 hint phase one spin 50 sync await-line";
        let job = machine.run(if is_shared { "" } else { flags }, script).start();
        let is_there = |wanted: fn(&Record) -> bool| {
            cugate_trace::read(machine.path("trace.json")).is_ok_and(|records| records.iter().any(wanted))
        };
        wait_until("the metric", || {
            is_there(|it| matches!(it, Record::Metric { name, value: 5.0, .. } if name == "seen"))
        });
        job.succeeds();
        if let Some(arbiter) = arbiter {
            arbiter.signal(Signal::TERM);
            arbiter.finish();
        }
        assert!(is_there(|it| matches!(it, Record::Hint { key, value, .. } if key == "phase" && value == "one")));
        assert!(is_there(|it| matches!(it, Record::Memory { bytes, .. } if *bytes == 2 << 20)));
        assert!(is_there(
            |it| matches!(it, Record::Policy { kind, text, .. } if kind == "log" && text.contains("seen"))
        ));
    }
}

#[test]
fn work_that_the_program_waited_for_is_placed_at_the_end_of_the_wait() {
    let machine = Machine::new();
    let round = "set-flag 0 wait-flag spin 100 thread [sleep 2000 set-flag 1] sync join";
    machine.run("--trace trace.json", &format!("gpu 0 stream 1 repeat 40 [{round}]")).succeeds();
    let delay = machine.report("trace.json")["clients"][0]["delay_p50_ns"].as_u64().unwrap();
    assert!(delay >= 1_800_000, "kernels that were blocked for 2 ms started after {delay} ns");
}

#[test]
fn a_recorded_run_replays_in_the_simulator() {
    let machine = Machine::new();
    machine.run("--trace trace.json", "gpu 0 stream 1 repeat 30 [repeat 4 [spin 500] sync]").succeeds();
    let replayed = machine.cugate("simulate --policy fair --scenario trace.json --json").succeeds().stdout;
    let replayed: Value = serde_json::from_str(&replayed).unwrap();
    let round = replayed["alone"][0]["p50_ns"].as_u64().unwrap();
    assert!((1_900_000..3_000_000).contains(&round), "four kernels of 500 µs took {round} ns");
}

#[test]
fn the_arbiter_traces_every_job() {
    let machine = Machine::new();
    let arbiter = machine.serve("--trace trace.json");
    for name in ["first", "second"] {
        machine.run(&format!("--name {name}"), "gpu 0 repeat 20 [spin 500] sync").succeeds();
    }
    arbiter.signal(Signal::TERM);
    arbiter.finish();
    assert_eq!(launches_in(&machine, "clients"), [json!(["first", 20]), json!(["second", 20])]);
}

#[test]
fn both_traces_and_their_replays_have_the_attributes_as_last_set() {
    let machine = Machine::new();
    let arbiter = machine.serve("--trace arbiter.json");
    let script = "gpu 0 spin 500 sync say ready await-line repeat 9 [spin 500 sync]";
    let mut job = machine.run("--name job --trace job.json", script).start();
    job.wait_for_stdout("ready");
    machine.cugate("set job priority=7").succeeds();
    wait_until("the job to hear of it", || {
        fs::read_to_string(machine.path("job.json")).unwrap().contains(r#""priority":7"#)
    });
    job.send_line();
    job.succeeds();
    arbiter.signal(Signal::TERM);
    arbiter.finish();
    machine.cugate("simulate --policy fair --scenario arbiter.json --timeline replay.json").succeeds();
    for trace in ["job.json", "arbiter.json", "replay.json"] {
        assert_eq!(machine.report(trace)["clients"][0]["priority"], 7, "{trace}");
    }
}

#[test]
fn a_reset_flushes_the_trace_and_a_kill_leaves_it_readable() {
    let machine = Machine::new();
    let mut job = machine.run("--trace trace.json", "gpu 0 repeat 20 [spin 50] sync reset pid await-line").start();
    job.workload_pid();
    job.signal_group(Signal::KILL);
    job.finish();
    assert_eq!(machine.report("trace.json")["launches"], 20);
}
