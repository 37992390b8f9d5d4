//! `cugate evict` and `cugate restore`, and what users are shown.

use super::*;
use crate::operating::{get, metrics_address};
use crate::wat_policy::assert_says;

#[test]
fn each_kind_of_memory_leaves_the_card_works_from_the_host_and_comes_back() {
    for kind in KINDS {
        let machine = Machine::new();
        let mut job = started(&machine, "--swappable --name job", &format!("keep {kind} {} 2", 32 << 10));
        assert_eq!(on_card(&machine), 64, "{kind}");
        for _ in 0..2 {
            assert_says(&machine.cugate("evict job").succeeds().stdout, &["64.0 MiB is off the card"]);
            ask(&mut job);
            assert_eq!(
                (on_card(&machine), figure(&settled(&machine, "job"), "off_card_bytes")),
                (0, 64 * MIB),
                "{kind}"
            );
            assert_says(&machine.cugate("restore job").succeeds().stdout, &["64.0 MiB is on it"]);
            assert_eq!(on_card(&machine), 64, "{kind}");
            ask(&mut job);
        }
        let status = settled(&machine, "job");
        assert_eq!(["evictions", "restores", "moved_bytes"].map(|key| figure(&status, key)), [2, 2, 256 * MIB]);
        assert_eq!(ends_right(job).stderr, "");
    }
}

#[test]
fn many_small_allocations_share_their_pages_and_move() {
    let machine = Machine::new();
    let mut job = started(&machine, "--swappable --name job", "keep plain 1 4000");
    assert_eq!(on_card(&machine), 4);
    machine.cugate("evict job").succeeds();
    assert_eq!(on_card(&machine), 0);
    ask(&mut job);
    ends_right(job);
}

#[test]
fn the_variable_makes_all_processes_of_a_job_swappable() {
    let machine = Machine::new();
    let script = r#"exec 3<&0; "$0" keep plain 8192 <&3 & "$0" keep async 32768; wait"#;
    let mut command = on_small_card(machine.runner("--name job"));
    let mut job = command.env("CUGATE_SWAPPABLE", "1").args(["sh", "-c", script]).arg(client()).start();
    job.wait_until("both", |job| job.numbers("status").len() == 2);
    machine.wait_for_job("job", |job| figure(job, "on_card_bytes") == 40 * MIB);
    machine.cugate("evict job").succeeds();
    assert_eq!((on_card(&machine), figure(&settled(&machine, "job"), "evictions")), (0, 1));
    assert_eq!(job.succeeds().stdout.matches("right").count(), 2);
}

#[test]
fn what_cannot_move_stays_and_is_shown() {
    let machine = Machine::new();
    let script = "gpu 0 allocate array 16 allocate plain 8 say ready await-line round-trip";
    let mut job = on_small_card(machine.run("--swappable --name job", script)).start();
    job.wait_for_stdout("ready");
    machine.wait_for_job("job", |job| job["usage"]["memory_bytes"].as_u64() >= Some(24 * MIB));
    machine.cugate("evict job").succeeds();
    let status = settled(&machine, "job");
    assert_eq!((on_card(&machine), figure(&status, "on_card_bytes")), (16, 0));
    assert!((14 * MIB..=16 * MIB).contains(&figure(&status, "fixed_bytes")), "{status}");
    assert_says(
        &machine.cugate("status").succeeds().stdout,
        &["OFF CARD", "MiB cannot move", "evicted by hand", "1 out, 0 in"],
    );
    job.succeeds();
}

#[test]
fn what_a_pool_keeps_unused_is_freed_and_no_longer_counted() {
    let machine = Machine::new();
    let script = "gpu 0 keep allocate async 32 allocate async 64 free sync say ready await-line round-trip";
    let mut job = on_small_card(machine.run("--swappable --name job", script)).start();
    job.wait_for_stdout("ready");
    machine.wait_for_job("job", |job| job["usage"]["memory_bytes"] == 96 * MIB);
    machine.cugate("evict job").succeeds();
    let status = settled(&machine, "job");
    assert_eq!(["off_card_bytes", "fixed_bytes"].map(|key| figure(&status, key)), [32 * MIB, 0]);
    assert_eq!((on_card(&machine), &status["usage"]["memory_bytes"]), (0, &(32 * MIB).into()));
    job.succeeds();
}

#[test]
fn a_job_that_cannot_be_moved_is_named_with_the_remedy() {
    let machine = Machine::new();
    let refusal = |command| {
        let outcome = machine.cugate(command).finish();
        assert!(!outcome.status.success(), "{outcome:?}");
        outcome.stderr
    };
    let mut first = started(&machine, "--swappable --name first", &format!("keep plain {LARGE}"));
    machine.cugate("evict first").succeeds();
    let second = started(&machine, "--name second", &format!("keep plain {LARGE}"));
    assert_says(&refusal("evict second"), &["not swappable", "--swappable"]);
    assert_says(&refusal("evict third"), &["no job `third`"]);
    assert_says(&refusal("restore first"), &["needs 80.0 MiB on the card", "48.0 MiB free", "evict or end"]);
    ask(&mut first);
    ends_right(second);
    machine.cugate("restore first").succeeds();
    assert_eq!(on_card(&machine), 80);
    ends_right(first);
}

#[test]
fn traces_and_metrics_show_each_move() {
    let machine = Machine::new();
    let mut arbiter = machine.serve("--trace all.json --metrics 127.0.0.1:0");
    let job = started(&machine, "--swappable --name job --trace job.json", "keep plain 8192");
    for command in ["evict job", "restore job", "evict job"] {
        machine.cugate(command).succeeds();
    }
    let metrics = get(&metrics_address(&mut arbiter), "/metrics");
    for (name, value) in [("off_card_bytes", 8 * MIB), ("evictions_total", 2), ("moved_bytes_total", 24 * MIB)] {
        let line = metrics.lines().find(|line| line.starts_with(&format!("cugate_job_{name}{{")));
        assert!(line.is_some_and(|line| line.ends_with(&format!(" {value}"))), "{name}: {metrics}");
    }
    ends_right(job);
    arbiter.signal(rustix::process::Signal::TERM);
    arbiter.succeeds();
    for trace in ["job.json", "all.json"] {
        let events = machine.json(trace);
        let of = |category: &str, key: &str| -> Vec<Value> {
            let events = events.as_array().unwrap().iter().filter(|event| event["cat"] == category);
            events.map(|event| event["args"][key].clone()).collect()
        };
        assert_eq!(of("move", "direction"), ["out", "in", "out"]);
        assert_eq!(of("residency", "off_card"), [0, 8 * MIB, 0, 8 * MIB]);
        let kinds: Vec<_> =
            machine.report(trace)["events"].as_array().unwrap().iter().map(|it| it["kind"].clone()).collect();
        assert_eq!(kinds.iter().filter(|kind| *kind == "move").count(), 3, "{kinds:?}");
    }
}
