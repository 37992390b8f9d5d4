//! `cugate simulate`, `policy check` and `policy list`.

use std::fs;

use serde_json::Value;

use crate::harness::{Machine, Start, repository};
use crate::wat_policy;

const SMALL: &str = r#"version = 1
duration = "1s"

[[job]]
name = "tick"
priority = 3

[[job.stream]]
period = "10ms"
deadline = "2ms"
work = [{ time = "1ms", count = 3 }]
"#;

#[track_caller]
pub fn simulate(machine: &Machine, flags: &str) -> Value {
    serde_json::from_str(&machine.cugate(&format!("simulate --json {flags}")).succeeds().stdout).unwrap()
}

/// A figure of the stream with this name, or of the job with this name if it has but one.
#[track_caller]
pub fn figure(streams: &Value, name: &str, key: &str) -> f64 {
    let stream = streams.as_array().unwrap().iter().find(|stream| stream["job"] == name || stream["stream"] == name);
    stream.unwrap()[key].as_f64().unwrap()
}

fn machine_with(scenario: impl AsRef<[u8]>) -> Machine {
    let machine = Machine::new();
    fs::write(machine.path("s.toml"), scenario).unwrap();
    machine
}

#[track_caller]
fn refusal(machine: &Machine, arguments: &str) -> String {
    let outcome = machine.cugate(arguments).finish();
    assert!(!outcome.status.success(), "{outcome:?}");
    outcome.stderr
}

#[test]
fn figures_match_arithmetic() {
    let report = simulate(&machine_with(SMALL), "--policy passthrough --scenario s.toml");
    let of = |key| figure(&report["policies"][0]["streams"], "tick", key);
    assert_eq!([of("requests"), of("deadline_misses"), of("throughput"), of("gpu_share")], [100.0, 100.0, 100.0, 0.3]);
    assert!((3.0e6..3.03e6).contains(&of("p99_ns")), "{report:#}");
    assert_eq!(report["policies"][0]["launches"], 300);
    assert_eq!(report["alone"], report["policies"][0]["streams"]);
}

#[test]
fn runs_repeat_exactly_and_the_digest_tells_policies_apart() {
    let (machine, flags) = (Machine::new(), "--policy priority --policy fair --policy priority --scenario churn");
    let report = simulate(&machine, flags);
    assert_eq!(report, simulate(&machine, flags));
    let digest = |index: usize| &report["policies"][index]["digest"];
    assert_eq!(digest(0), digest(2));
    assert_ne!(digest(0), digest(1));
}

#[test]
fn the_table_says_that_it_is_simulated_and_keeps_names_harmless() {
    let machine = machine_with(SMALL.replace("tick", r"\u001b[31mtick\n"));
    let table = machine.cugate("simulate --policy fair --scenario s.toml").succeeds().stdout;
    assert!(table.contains("simulated GPU") && table.contains(r"\u{1b}[31mtick") && table.contains("30.0%"), "{table}");
    assert!(!table.contains('\x1b'));
}

#[test]
fn files_work_as_people_save_them() {
    let run = |text: &str| simulate(&machine_with(text), "--policy priority --scenario s.toml");
    let typed = SMALL.replace("\"10ms\"", "' 10 MS '").replace("= 3\n", "= \"3\"\n").replace("\"1ms\"", "\"1000µs\"");
    assert_eq!(run(&format!("\u{feff}{}", typed.replace('\n', " \r\n"))), run(SMALL));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_key() {
    for (right, wrong, expected) in [
        ("version = 1", "", ["line 1, key `version`", "version = 1"]),
        ("version = 1", "version = 2\nnew = true", ["line 1, key `version`", "newer cugate"]),
        ("\"1s\"", "1", ["line 2, key `duration`", "such as 20ms"]),
        ("\"1s\"", "\"2h\"", ["line 2, key `duration`", "at most 1h"]),
        ("\"10ms\"", "10ms", ["line 9, key `period`", "quoted"]),
        ("priority = 3", "priorty = 3", ["line 6", "unknown field `priorty`, expected one of `name`, `priority`"]),
        ("priority = 3", "weight = 0", ["line 6, key `job.weight`", "from 1 to"]),
        ("count = 3", "count = 3000000", ["line 11, key `job.stream.work.count`", "to 1000000"]),
        ("deadline = \"2ms\"", "rate = 5", ["line 9, key `job.stream.period`", "keep one"]),
        ("deadline = \"2ms\"", "waits-for = \"x\"", ["line 10, key `job.stream.waits-for`", "no other stream"]),
    ] {
        let message = refusal(&machine_with(SMALL.replace(right, wrong)), "simulate --policy fair --scenario s.toml");
        assert!(message.contains("s.toml") && expected.iter().all(|part| message.contains(part)), "{wrong}: {message}");
    }
    let huge = format!("{SMALL}#{}", "x".repeat(1 << 20));
    assert!(refusal(&machine_with(huge), "simulate --policy fair --scenario s.toml").contains("1 MiB"));
}

#[test]
fn an_unknown_name_gets_the_known_ones() {
    let machine = Machine::new();
    for (arguments, known) in [
        ("simulate --policy fair --scenario nope", "inference-vs-training"),
        ("simulate --policy fair --policy limit --set nope=1", "limit, burst"),
        ("simulate --policy fair --job nope.weight=1", "serve, resnet50"),
        ("policy check fair --set nope=1", "turn, well-used"),
    ] {
        let message = refusal(&machine, arguments);
        assert!(message.contains("nope") && message.contains(known), "{message}");
    }
}

#[test]
fn traces_recorded_alone_combine_into_the_scenario_that_they_came_from() {
    let machine = Machine::new();
    let whole = fs::read_to_string(repository("host/sim/simulate/scenarios/inference-vs-training.toml")).unwrap();
    for (job, name) in whole.split("[[job]]").skip(1).zip(["serve", "train"]) {
        fs::write(machine.path("s.toml"), format!("version = 1\n[[job]]{}", job.replace("priority = 10", ""))).unwrap();
        simulate(&machine, &format!("--policy passthrough --scenario s.toml --duration 3s --timeline {name}.json"));
    }
    let policies = "--policy passthrough --policy priority --duration 3s";
    let direct = simulate(&machine, &format!("{policies} --scenario inference-vs-training"));
    let traces = "--scenario serve.json --scenario train.json --job serve.priority=10";
    let replayed = simulate(&machine, &format!("{policies} {traces}"));
    for policy in 0..2 {
        for (job, key) in [("serve", "p50_ns"), ("serve", "throughput"), ("resnet50", "throughput")] {
            let [direct, replayed] =
                [&direct, &replayed].map(|run| figure(&run["policies"][policy]["streams"], job, key));
            assert!((replayed / direct - 1.0).abs() < 0.05, "{policy} {job} {key}: {direct} and {replayed}");
        }
    }
    assert_eq!(
        simulate(&machine, "--policy fair --scenario train.json --last 1s")["duration_ns"]
            .as_u64()
            .unwrap()
            .div_ceil(1e8 as u64),
        10
    );

    let before = fs::read(machine.path("serve.json")).unwrap();
    assert!(
        refusal(&machine, "simulate --policy fair --scenario serve.json --timeline ./serve.json")
            .contains("another file")
    );
    assert!(before == fs::read(machine.path("serve.json")).unwrap());
}

#[test]
fn a_timeline_holds_each_policy_s_run() {
    let machine = machine_with(SMALL);
    simulate(&machine, "--policy fair --policy fifo --scenario s.toml --timeline t.json");
    let records = cugate_trace::read(machine.path("t.json")).unwrap();
    let work = |of| {
        records
            .iter()
            .filter(|record| matches!(record, cugate_trace::Record::Work { client, .. } if *client == of))
            .count()
    };
    assert_eq!([work(1), work(2)], [300, 300]);
    assert!(machine.json("t.json").to_string().contains("fifo: tick"));
}

#[test]
fn a_scenario_of_0_1_0_loads() {
    let machine = machine_with(include_str!("../compat/0.1.0/scenario.toml"));
    let report = simulate(&machine, "--policy priority --scenario s.toml");
    let streams = &report["policies"][0]["streams"];
    assert_eq!([figure(streams, "load", "requests"), figure(streams, "decode", "deadline_misses")], [50.0, 0.0]);
    assert!(figure(streams, "train", "gpu_share") > 0.8, "{report:#}");
}

#[test]
fn check_describes_a_good_policy_and_passes_it() {
    let report = Machine::new().cugate("policy check fair --max-hold 1s").succeeds().stdout;
    for part in ["turn=8ms", "cugate:scheduler@0.1.0", "cugate:scheduler/host", "cost per call", "ok    churn"] {
        assert!(report.contains(part), "{part}: {report}");
    }
}

#[test]
fn check_fails_traps_starvation_and_watchdog_hits() {
    let machine = Machine::new();
    for (policy, expected) in [("panic", ["traps", "falling"]), ("never-release", ["watchdog hits", "starvation"])] {
        fs::write(machine.path("p.wasm"), wat_policy::load(policy)).unwrap();
        let outcome = machine.cugate("policy check p.wasm --scenario weights").finish();
        assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
        assert!(
            expected.iter().all(|part| outcome.stdout.contains(part)) && !outcome.stdout.contains('\x1b'),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_job_that_is_open_only_in_name_is_rescued() {
    let machine = machine_with(
        "version = 1\n[[job]]\nname = 'first'\n[[job.stream]]\nwork = [{ time = '20us', count = 1000 }]\n\
         [[job]]\nname = 'other'\n[[job.stream]]\nwork = [{ time = '1ms', count = 500 }]",
    );
    fs::write(machine.path("p.wasm"), wat_policy::load("flicker")).unwrap();
    let run = |flags| {
        let report =
            simulate(&machine, &format!("--policy p.wasm --scenario s.toml --max-hold 1s --duration 3s {flags}"));
        let outcome = &report["policies"][0];
        (outcome["watchdog_hits"].as_u64().unwrap(), figure(&outcome["streams"], "first", "gpu_share") > 0.005)
    };
    assert_eq!([run("--min-progress 0%"), run("")], [(0, false), (1, true)]);
}

#[test]
fn list_agrees_with_each_readme() {
    let machine = Machine::new();
    let listing: Value = serde_json::from_str(&machine.cugate("policy list --json").succeeds().stdout).unwrap();
    let text = machine.cugate("policy list").succeeds().stdout;
    let readme = |name: &str| fs::read_to_string(repository(&format!("policies/{name}/README.md"))).unwrap();
    assert_eq!(listing["policies"].as_array().unwrap().len(), 9);
    for policy in listing["policies"].as_array().unwrap() {
        let name = policy["name"].as_str().unwrap();
        for setting in policy["settings"].as_array().unwrap() {
            let [key, fallback, about] = ["key", "fallback", "about"].map(|field| setting[field].as_str().unwrap());
            assert!(text.contains(&format!("{key}={fallback}")), "{text}");
            let row = format!("| `{key}` | `{fallback}` | {about} |");
            assert!(readme(name).contains(&row) || readme("priority").contains(&row), "{name}: {row}");
        }
    }
}
