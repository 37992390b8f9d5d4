//! Traces that are long or come from a pipe.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use cugate_core::{MICROSECOND, Opening, Shape};
use cugate_trace::{MAX_SIZE, Record, Timing, Writer};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

use crate::harness::{CUGATE, Machine, Start};
use crate::outputs::refusal;
use crate::wat_policy::assert_says;

const READERS: [&str; 3] = ["report", "explain", "simulate --policy fair --scenario"];

fn write(machine: &Machine, records: impl Iterator<Item = Record>) {
    let writer = Writer::create(machine.path("trace.json")).unwrap();
    for (index, record) in records.enumerate() {
        writer.write(record);
        if index.is_multiple_of(Writer::CAPACITY / 2) {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap();
}

/// Takes 4 µs of each 10, and has waited for a time of its own.
fn launch(index: u64, shape: Arc<Shape>) -> Record {
    let (start, duration) = ((1 + index) * 10 * MICROSECOND, 4 * MICROSECOND);
    Record::Work {
        client: 1,
        queue: 1,
        thread: 1,
        shape,
        issued: start - index,
        start,
        duration,
        timing: Timing::Exact,
    }
}

/// As under `ulimit -d`.
fn in_little_memory(mut command: Command) -> Command {
    let limit = Rlimit { current: Some(160 << 20), maximum: Some(160 << 20) };
    // SAFETY: the closure makes only a system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Data, limit)?)) };
    command
}

#[test]
fn a_million_launches_are_reported_and_explained_in_little_memory() {
    const LAUNCHES: u64 = 1_000_000;
    let (machine, shape) = (Machine::new(), Arc::new(Shape::default()));
    let opening = Opening { number: 1, thread: 1, name: String::new(), waited: 0, allowed: None };
    let (began, ended) = (10 * MICROSECOND, (1 + LAUNCHES) * 10 * MICROSECOND);
    let request = [
        Record::RequestBegan { client: 1, at: began, opening },
        Record::RequestEnded { client: 1, at: ended, number: 1 },
    ];
    let log = (0..100_000).map(|line| Record::Policy { at: began + line, kind: "log".into(), text: "a line".into() });
    let swap = Record::Policy { at: began, kind: "swap".into(), text: "after the log".into() };
    write(&machine, (0..LAUNCHES).map(|index| launch(index, shape.clone())).chain(request).chain(log).chain([swap]));
    let run = |arguments| -> Value {
        serde_json::from_str(&in_little_memory(machine.cugate(arguments)).succeeds().stdout).unwrap()
    };

    let report = run("report trace.json --json --svg timeline.svg");
    let client = &report["clients"][0];
    assert_eq!(json!([report["launches"], client["gpu_time_ns"]]), json!([LAUNCHES, 4 * MICROSECOND * LAUNCHES]));
    assert!((client["gpu_busy"].as_f64().unwrap() - 0.4).abs() < 1e-6, "{client}");
    assert!((499_500..=500_000).contains(&client["delay_p50_ns"].as_u64().unwrap()), "{client}");
    let events = report["events"].as_array().unwrap();
    assert_eq!(report["events_left_out"], 100_001 - events.len());
    assert!(events.len() < 100_000 && events.iter().any(|event| event["kind"] == "swap"));
    assert!(fs::metadata(machine.path("timeline.svg")).unwrap().len() < 100_000);

    let parts = &run("explain trace.json --json")["slowest"][0]["parts"];
    assert_eq!(parts[0]["kind"], "unexamined", "{parts}");
    assert!(parts.as_array().unwrap().iter().any(|part| part["kind"] == "gpu"), "{parts}");
}

#[test]
fn endless_names_are_refused_and_a_window_of_them_is_not() {
    let machine = Machine::new();
    let named = |index| Arc::new(Shape { name: format!("{index}{}", "x".repeat(400)).into(), ..Shape::default() });
    write(&machine, (0..110_000).map(|index| launch(index, named(index))));
    assert_says(&refusal(&mut in_little_memory(machine.cugate("report trace.json"))), &["limit of 64 MiB", "--span"]);
    assert_eq!(machine.report("trace.json --span 1ms")["launches"], 100);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let machine = Machine::new();
    write(&machine, [launch(0, Arc::default())].into_iter());
    File::options().write(true).open(machine.path("trace.json")).unwrap().set_len(MAX_SIZE + 1).unwrap();
    for reader in READERS {
        assert_says(&refusal(&mut machine.cugate(&format!("{reader} trace.json"))), &["limit of 16 GiB", "head -c"]);
    }
    for reader in &READERS[..2] {
        assert_says(&refusal(&mut machine.cugate(&format!("{reader} /dev/zero"))), &["not a cugate trace"]);
    }
}

#[test]
fn a_pipe_gives_what_its_file_does() {
    let machine = Machine::new();
    machine.cugate("simulate --policy priority --duration 400ms --timeline trace.json").succeeds();
    assert!(fs::metadata(machine.path("trace.json")).unwrap().len() > 1 << 20, "it must be longer than a scenario");
    fs::write(machine.path("s.toml"), "version = 1\n[[job]]\nname = 'a'\nstream = [{ work = [{ time = '9ms' }] }]")
        .unwrap();
    for (reader, file) in READERS.map(|reader| (reader, "trace.json")).into_iter().chain([(READERS[2], "s.toml")]) {
        let mut piped = machine.command("sh");
        piped.args(["-c", &format!(r#"cat {file} | "$0" {reader} /dev/stdin"#), CUGATE]);
        assert_eq!(piped.succeeds().stdout, machine.cugate(&format!("{reader} {file}")).succeeds().stdout, "{reader}");
    }
}
