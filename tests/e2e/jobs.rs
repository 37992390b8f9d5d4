//! A job's attributes and hints, and the commands that change them and the policy.

use serde_json::{Value, json};

use crate::harness::*;
use crate::scheduled::Scheduled;

const FOUR_WORKERS: &str = "repeat 4 [fork [gpu 0 repeat 5 [mix 100] check await-line]] reap";

fn attributes(job: &Value) -> Value {
    json!([job["priority"], job["weight"], job["labels"]])
}

#[test]
fn attributes_cover_four_workers_by_flag_or_by_variable() {
    let machine = Machine::new();
    let by_flag =
        machine.run("--name flags --priority -3 --weight 7 --label team=a --label limit=50%", FOUR_WORKERS).start();
    let variables = [("NAME", "variables"), ("PRIORITY", "-3"), ("WEIGHT", "7"), ("LABELS", "team=a,limit=50%")];
    let by_variable =
        machine.run("", FOUR_WORKERS).envs(variables.map(|(name, value)| (format!("CUGATE_{name}"), value))).start();
    for name in ["flags", "variables"] {
        let job = machine.wait_for_job(name, |job| job["usage"]["launches"] == 20);
        assert_eq!(attributes(&job), json!([-3, 7, {"team": "a", "limit": "50%"}]));
        assert_eq!(job["clients"].as_array().unwrap().len(), 4);
    }
    _ = [by_flag, by_variable].map(Process::succeeds);
}

#[test]
fn set_changes_a_job_by_name_or_id_and_later_workers_do_not_undo_it() {
    let machine = Machine::new();
    let script = "fork [gpu 0 mix 5 check sleep 600000000] await-line gpu 0 mix 5 check await-line";
    let mut client = machine.run("--name old --priority 1", script).start();
    let id = machine.wait_for_job("old", |job| job["usage"]["launches"] == 1)["id"].clone();
    machine.cugate("set old priority=5 label.team=b").succeeds();
    machine.cugate(&format!("set {id} weight=30 name=new")).succeeds();
    client.send_line();
    let job = machine.wait_for_job("new", |job| job["usage"]["launches"] == 2);
    assert_eq!(attributes(&job), json!([5, 30, {"team": "b"}]));

    for (arguments, mention) in
        [("old weight=1", "old"), ("new colour=red", "memory"), ("new weight=2 priority=high", "high")]
    {
        let outcome = machine.cugate(&format!("set {arguments}")).finish();
        assert!(!outcome.status.success() && outcome.stderr.contains(mention), "{outcome:?}");
    }
    assert_eq!(attributes(&machine.wait_for_job("new", |_| true)), attributes(&job));
}

#[test]
fn a_mode_set_for_a_job_stops_all_of_its_workers() {
    let scheduled = Scheduled::shared("closed", "--max-hold 10m");
    let client = scheduled.run(FOUR_WORKERS).start();
    let waiting =
        |job: &Value| job["clients"].as_array().unwrap().iter().filter(|client| client["state"] == "waiting").count();
    scheduled.machine.wait_for_job("job", |job| waiting(job) == 4);
    assert_eq!(gpu_time(&scheduled.machine.operations(), |_| true), 0);
    scheduled.set_mode("open");
    client.succeeds();
}

#[test]
fn policy_use_swaps_live_and_a_bad_one_leaves_the_old() {
    let machine = Machine::new();
    let client =
        machine.run("--name job --summary summary.json", "gpu 0 until-line [repeat 50 [mix 100] check] count").start();
    machine.wait_for_job("job", |job| job["usage"]["launches"] != 0);
    let policy = || machine.status().unwrap()["gpus"][0]["policy"].clone();
    assert_eq!(policy()["name"], "priority");
    for name in ["fifo", "fit", "limit --set limit=50%", "fair --set turn=3ms"] {
        machine.cugate(&format!("policy use {name}")).succeeds();
    }
    for bad in ["fair --set turn=never", "fair --set tern=1ms", "absent.wasm"] {
        assert!(!machine.cugate(&format!("policy use {bad}")).finish().status.success(), "{bad}");
    }
    let policy = policy();
    assert_eq!(json!([policy["name"], policy["settings"]["turn"], policy["reloads"]]), json!(["fair", "3ms", 4]));
    let launches = client.succeeds().numbers("launches")[0];
    assert_eq!(machine.json("summary.json")["launches"], launches);
}

#[test]
fn hints_reach_the_policy_from_the_application_and_the_operator() {
    let script = "hint early first gpu 0 mix 5 check hint deadline 20ms mix 5 check await-line";
    let embedded = Scheduled::embedded("ask");
    let log = embedded.run(script).succeeds().stderr.replace("cugate: policy: ", "");
    assert_eq!(log, "early\nfirst\ndeadline\n20ms\n");

    let shared = Scheduled::shared("open", "");
    let client = shared.run(script).start();
    shared.machine.wait_for_job("job", |job| job["usage"]["launches"] == 2);
    shared.machine.cugate("set job hint.phase=eval").succeeds();
    let log = shared.machine.status().unwrap()["gpus"][0]["policy"]["log"].clone();
    assert_eq!(log, json!(["early", "first", "deadline", "20ms", "phase", "eval"]));
    client.succeeds();
}

#[test]
fn a_hint_does_nothing_without_cugate() {
    let outcome = Machine::new().native("hint request begin gpu 0 mix 5 check hint request end").succeeds();
    assert_eq!(outcome.stdout + &outcome.stderr, "");
}
