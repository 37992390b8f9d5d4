//! A replay gives a policy all that it had, and finds where another decides otherwise or faults.

use std::fs;

use serde_json::json;

use super::*;
use crate::outputs::refusal;
use crate::wat_policy::assert_says;

const VARIED: &str = "request 0 first 3000 20000 gpu 0 stream 1 repeat 20 [mix 50] check allocate plain 1 fill \
                      hint phase one api graph mix 5 check api kernel end-request 0 gpu 1 repeat 20 [mix 5] check";

#[test]
fn all_that_a_policy_can_read_comes_again_on_each_gpu_in_both_placements() {
    for (is_shared, placement) in [(false, "embedded"), (true, "shared")] {
        let machine = machine();
        let tenant = format!("--user-tenant {}=research", rustix::process::geteuid().as_raw());
        record(&machine, is_shared, &format!("{RECORD} {}", if is_shared { &tenant } else { "" }), VARIED);
        let report = assert_exact(&machine, "witness.wasm", 2);
        let [one, other] = [0, 1].map(|index| &report["instances"][index]);
        assert!(one["gpu"] != other["gpu"] && one["placement"] == placement, "{report:#}");
        assert!(parts(&report).iter().all(|part| part["last_input"].as_u64() > Some(25)), "{report:#}");
        assert_eq!(report["recording"]["finished"], true);
    }
}

#[test]
fn each_process_of_a_job_has_its_own_instance() {
    let machine = machine();
    record(&machine, false, RECORD, &format!("route resolver repeat 3 [fork [{FEW}]] {FEW} reap"));
    assert_exact(&machine, "witness.wasm", 4);
}

#[test]
fn a_successor_gets_the_state_that_was_saved_for_it() {
    for is_shared in [false, true] {
        let machine = machine();
        let arbiter = is_shared.then(|| machine.serve(RECORD));
        let script = format!("{FEW} say ready await-line repeat 20 [mix 5] check");
        let mut job = machine.run(if is_shared { "" } else { RECORD }, &script).start();
        job.wait_for_stdout("ready");
        save(&machine, "witness.wasm", &fs::read(machine.path("fixed.wasm")).unwrap());
        let hashes = || {
            let listing = machine.cugate("policy replay test.rec").finish().stdout;
            listing.matches("witness (sha256").count()
        };
        wait_until("the successor", || hashes() == 2);
        job.succeeds();
        assert!(arbiter.is_none_or(|arbiter| stop(arbiter).status.success()));
        let report = assert_exact(&machine, "fixed.wasm", 2);
        assert_ne!(report["instances"][0]["sha256"], report["instances"][1]["sha256"]);
    }
}

#[test]
fn a_trap_comes_again_at_the_same_input_until_it_is_fixed() {
    for is_shared in [false, true] {
        let machine = machine();
        record(&machine, is_shared, RECORD, &format!("{FEW} {TRAPS} mix 5 check"));
        let report = replay(&machine, "test.rec --policy witness.wasm", "faulted");
        let [trapped, restarted] = parts(&report)[..] else { panic!("{report:#}") };
        assert!(trapped["parting"].is_null() && restarted["parting"].is_null(), "{report:#}");
        assert_eq!(trapped["faults"], json!([trapped["recorded_fault"]]));
        let last = trapped["recorded_fault"]["inputs"].as_array().unwrap().last().unwrap();
        assert_eq!((&last["hook"], &last["arguments"]["value"]), (&json!("hint"), &json!("twice")));

        let shown = machine.cugate("policy replay test.rec --policy witness.wasm").finish().stdout;
        assert_says(&shown, &["witness.wasm faults at input", "key=trap value=twice", "unreachable", "FAIL"]);
        let shown = machine.cugate("policy replay test.rec --policy fixed.wasm").succeeds().stdout;
        assert_says(&shown, &["the same up to the fault", "fixed.wasm does not fault", "ok: no fault"]);
    }
}

#[test]
fn a_projects_recording_fails_its_tests_until_the_trap_is_fixed() {
    let machine = machine();
    fs::create_dir_all(machine.path("mine/recordings")).unwrap();
    record(&machine, true, "--policy witness.wasm --record mine/recordings/night.rec", &format!("{FEW} {TRAPS}"));
    let failed = machine.cugate("policy test mine --policy witness.wasm").finish();
    assert_eq!(failed.status.code(), Some(1));
    assert_says(&failed.stdout, &["FAIL  mine/recordings/night.rec", "expected 0, found one", "value=twice"]);
    for policy in ["fixed.wasm", "fair"] {
        let passed = machine.cugate(&format!("policy test mine --policy {policy}")).succeeds().stdout;
        assert_says(&passed, &["ok    mine/recordings/night.rec (inputs replayed: ", "1 of 1 passed"]);
    }
}

#[test]
fn a_simulation_is_recorded_row_by_row_and_is_not_changed_by_it() {
    let machine = machine();
    let simulate = |flags: &str| machine.cugate(&format!("simulate --scenario churn {flags}")).succeeds().stdout;
    assert_eq!(simulate(RECORD), simulate("--policy witness.wasm"));
    assert_exact(&machine, "witness.wasm", 3);
    simulate("--policy fair --sweep turn=2ms,9ms --duration 200ms --record test.rec");
    let report = assert_exact(&machine, "fair", 2);
    assert_eq!([0, 1].map(|row| &report["instances"][row]["settings"]["turn"]), ["2ms", "9ms"]);
}

#[test]
fn a_policy_runs_out_of_the_recorded_fuel_unless_it_is_given_more() {
    let (machine, long) = (machine(), "x".repeat(250));
    record(&machine, false, &format!("{RECORD} --policy-limit fuel=5000"), &format!("{FEW} hint key {long}"));
    let report = replay(&machine, "test.rec --policy witness.wasm", "faulted");
    let first = parts(&report)[0];
    assert_eq!(first["faults"], json!([first["recorded_fault"]]));
    assert_says(&first["recorded_fault"].to_string(), &["fuel", &long]);
    replay(&machine, "test.rec --policy witness.wasm --policy-limit fuel=1M", "ok");
}

#[test]
fn the_first_decision_that_differs_is_shown_with_the_inputs_before_it() {
    let machine = machine();
    let gating = "(func $hint (type $hint) (call $host.set-job-mode (local.get 0) (i32.const 1)))";
    save(&machine, "one.wasm", &wat_policy::harmless("one"));
    save(&machine, "other.wasm", &wat_policy::build("other", gating));
    let script = format!("{FEW} hint key \x1b\u{202e}red hint key again");
    record(&machine, false, "--policy one.wasm --record test.rec", &script);
    for (policies, first) in [("other.wasm", "recorded:"), ("one.wasm --policy other.wasm", "one.wasm:")] {
        let report = replay(&machine, &format!("test.rec --policy {policies}"), "parted");
        let decisions = [json!([]), json!([{"set-job-mode": [1, "gated"]}])];
        assert_eq!([0, 1].map(|side| parts(&report)[0]["parting"]["decisions"][side]["actions"].clone()), decisions);
        let shown = machine.cugate(&format!("policy replay test.rec --policy {policies}")).finish().stdout;
        assert_says(&shown, &["the decisions part at input", first, "no change", "set-job-mode 1 gated"]);
        assert!(shown.contains("value=\\u{1b}\\u{202e}red") && !shown.contains("again"), "{shown}");
    }
    replay(&machine, "test.rec --policy other.wasm --faults-only", "ok");
}

#[test]
fn a_bundled_policy_gets_the_recorded_settings_and_only_its_own_instances() {
    let machine = machine();
    let arbiter = machine.serve("--policy priority --set min-share=20% --record test.rec");
    let busy = "gpu 0 until-line [repeat 10 [mix 200] check sleep 1000]";
    let jobs = [("low", 0), ("high", 5)].map(|(name, priority)| {
        let job = machine.run(&format!("--name {name} --priority {priority}"), busy).start();
        machine.wait_for_job(name, |job| job["usage"]["launches"].as_u64() > Some(300));
        job
    });
    machine.cugate("policy use fair").succeeds();
    jobs.into_iter().for_each(|job| drop(job.succeeds()));
    stop(arbiter);
    for (policy, number) in [("priority", 1), ("fair", 2)] {
        let report = replay(&machine, &format!("test.rec --policy {policy}"), "ok");
        assert!(parts(&report).len() == 1 && report["instances"][0]["number"] == number, "{report:#}");
    }
    assert_eq!(replay(&machine, "test.rec", "ok")["instances"][0]["settings"]["min-share"], "20%");
    replay(&machine, "test.rec --policy priority --set min-share=45%", "parted");
    replay(&machine, "test.rec --policy fair --instance 1", "parted");
    for (flags, says) in [
        ("--policy priority --set min-shar=1%", "its settings are"),
        ("--policy priority --set min-share=lots", "change them with --set"),
        ("--policy priority --instance 3", "give one from 1 to 2"),
        ("--policy fair --policy fifo --policy priority", "two policies at most"),
    ] {
        assert_says(&refusal(&mut machine.cugate(&format!("policy replay test.rec {flags}"))), &[says]);
    }
}

#[test]
fn a_fault_late_in_a_long_run_outlasts_the_bound() {
    for is_shared in [false, true] {
        let machine = machine();
        let many = "repeat 3000 [mix 1] check";
        record(&machine, is_shared, &format!("{RECORD} --record-size 64KiB"), &format!("gpu 0 {many} {TRAPS} {many}"));
        assert!(fs::metadata(machine.path("test.rec")).unwrap().len() <= 64 << 10);
        let report = replay(&machine, "test.rec --policy witness.wasm", "faulted");
        let faulted = parts(&report).into_iter().find(|part| part["recorded_fault"].is_object()).unwrap();
        assert!(faulted["exact"] == false && faulted["faults"][0].is_object(), "{report:#}");
        assert!(parts(&report)[0]["compared"] == true && parts(&report)[0]["parting"].is_null(), "{report:#}");
        let shown = machine.cugate("policy replay test.rec --policy fixed.wasm").succeeds().stdout;
        assert_says(&shown, &["are left out", "not exact", "its bound is 64.0 KiB"]);
    }
}

#[test]
fn the_sample_of_version_1_replays_exactly() {
    let machine = Machine::new();
    fs::copy(repository("tests/compat/recording-1/serve.rec"), machine.path("test.rec")).unwrap();
    fs::copy(repository("tests/compat/0.1.0/policy.wasm"), machine.path("policy.wasm")).unwrap();
    let report = assert_exact(&machine, "policy.wasm", 1);
    assert_eq!(Vec::from_iter(parts(&report).iter().map(|part| &part["last_input"])), [43]);
}
