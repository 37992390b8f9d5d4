//! A label that a bundled policy is made to read never goes without effect in silence.

use crate::harness::{Machine, Start};
use crate::simulation::simulate;
use crate::wat_policy::{self, assert_says, save};

const BRIEF: &str = "gpu 0 mix 5 check";
const WARNING: &str = "the label `";

#[test]
fn run_warns_in_both_placements_and_goes_on() {
    let cases: [(&str, &str, &[&str]); 6] = [
        ("limit", "limit=25", &["`limit` does not cap the job", "`25` is not a percentage", "with the % sign"]),
        ("deadline", "deadline=20", &["`deadline` gives the job no deadline", "such as 20ms"]),
        ("fair", "limit=25%", &["`limit` does not cap the job", "policy `fair` does not read it"]),
        ("priority", "limit=25", &["policy `priority` does not read it", "with the % sign"]),
        ("limit", "limit=25% --label team=a", &[]),
        ("theirs.wasm", "limit=25 --label deadline=soon", &[]),
    ];
    for (policy, label, expected) in cases {
        let machine = Machine::new();
        save(&machine, "theirs.wasm", &wat_policy::harmless("theirs"));
        let _arbiter = machine.serve(&format!("--policy {policy}"));
        for (flags, remedy) in
            [(String::new(), "`cugate policy use limit`"), (format!("--policy {policy}"), "`--policy limit`")]
        {
            let said = machine.run(&format!("{flags} --label {label}"), BRIEF).succeeds().stderr;
            assert_says(&said, expected);
            assert_eq!(said.matches(WARNING).count(), expected.len().min(1), "{said}");
            assert_eq!(said.contains(remedy), said.contains("does not read it"), "{said}");
        }
    }
}

#[test]
fn set_warns_of_the_labels_that_it_sets() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy limit");
    let mut job = machine.run("--name job --label deadline=5ms", "gpu 0 spin 1 await-line").start();
    machine.wait_for_job("job", |_| true);
    let set = |changes: &str| machine.cugate(&format!("set job {changes}")).succeeds().stderr;
    assert_says(&set("label.limit=25"), &["`limit` does not cap the job", "with the % sign"]);
    job.wait_for_stderr("with the % sign");
    assert_says(&set("label.deadline=9ms"), &["policy `limit` does not read it", "cugate policy use deadline"]);
    for changes in ["weight=5", "label.limit=25%", "label.limit=25 label.limit=", "label.team=a"] {
        assert_eq!(set(changes), "", "{changes}");
    }
    job.succeeds();
}

#[test]
fn a_job_is_told_when_a_change_of_policy_voids_its_label() {
    let machine = Machine::new();
    save(&machine, "theirs.wasm", &wat_policy::harmless("theirs"));
    let arbiter = machine.serve("--policy limit");
    // Before its first use of CUDA, no GPU's scheduler knows of it.
    let mut job = machine.run("--label limit=25%", "say started await-line gpu 0").start();
    job.wait_for_stdout("started");
    for policy in ["fair", "fair", "limit", "theirs.wasm"] {
        machine.cugate(&format!("policy use {policy}")).succeeds();
    }
    job.wait_for_stderr("theirs.wasm has replaced policy `limit`, so the label `limit` holds only if");
    machine.cugate("policy use limit").succeeds();
    arbiter.signal(rustix::process::Signal::TERM);
    arbiter.finish();
    let _successor = machine.serve("--policy fifo");
    job.wait_for_stderr("policy `fifo` does not read it");
    let said = job.succeeds().stderr;
    assert_eq!(
        (said.matches("policy `fair` does not read it").count(), said.matches(WARNING).count()),
        (1, 3),
        "{said}"
    );
}

#[test]
fn the_warnings_agree_with_the_policies() {
    let machine = Machine::new();
    let limits = ["25%", "0.25", "25", "1", "0", "0.1%", "0.09%", "100%", "101%", "half"].map(|value| ("limit", value));
    let deadlines = ["20ms", "300µs", "1.5S", "0", "20", "-1ms", "soon"].map(|value| ("deadline", value));
    for (key, value) in limits.into_iter().chain(deadlines) {
        let flags = format!("--policy {key} --scenario weights --duration 1ms --job 1.label.{key}={value}");
        let ignored = simulate(&machine, &flags)["policies"][0]["messages"].to_string().contains("ignoring");
        let said = machine.runner(&format!("--policy {key} --label {key}={value}")).arg("true").succeeds().stderr;
        assert_eq!(said.contains(WARNING), ignored, "{key}={value}: {said}");
    }
}
