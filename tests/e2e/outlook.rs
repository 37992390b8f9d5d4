//! What the optional interfaces show a policy: requests, pending work, other GPUs and tenants.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::wat_policy::{WIT, build_against, save};

const BUSY: &str = "until-line [mix 5 check sleep 1000]";

fn machine() -> Machine {
    let machine = Machine::new().with_variable("CUGATE_SIM_GPUS", "2");
    let hooks = include_str!("../policies/onlooker.wat");
    save(&machine, "policy.wasm", &build_against(WIT, "informed-policy", "onlooker", hooks));
    machine
}

/// The policy's status on a GPU, once it meets the condition.
#[track_caller]
fn policy_when(machine: &Machine, gpu: usize, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for("the policy to hear of it", || Some(machine.status()?["gpus"][gpu]["policy"].clone()).filter(&condition))
}

fn embedded_log(machine: &Machine, script: &str) -> Vec<String> {
    let said = machine.run("--policy policy.wasm", script).succeeds().stderr;
    said.lines().map(|line| line.strip_prefix("cugate: policy: ").unwrap().into()).collect()
}

#[test]
fn overlapping_requests_are_one_span_of_hints_and_each_is_its_own_request() {
    let script = "gpu 0 mix 5 check request 0 slow 0 0 request 1 quick 3000 20000 mix 5 check end-request 1 \
                  thread [end-request 0] join end-request 0 hint deadline 7ms hint request begin hint request end";
    let expected =
        ["begin", "slow", "17000us", "quick", "", "ended", "end", "ended", "7ms", "begin", "", "end", "ended"];
    let machine = machine();
    assert_eq!(embedded_log(&machine, script), expected);

    let _arbiter = machine.serve("--policy policy.wasm");
    machine.run("", script).succeeds();
    let policy = policy_when(&machine, 0, |policy| policy["log"].as_array().unwrap().len() == expected.len());
    assert_eq!(policy["log"], json!(expected));
    assert_eq!([&policy["metrics"]["quick"], &policy["metrics"][""]], [20e6, 7e6]);
    assert_eq!(policy["metrics"]["slow"], Value::Null);
}

#[test]
fn an_open_request_reaches_a_later_gpu_and_the_next_arbiter_and_ends_with_its_process() {
    let machine = machine();
    let arbiter = machine.serve("--policy policy.wasm");
    let script = format!("request 0 gone 0 0 end-request 0 request 1 early 0 0 gpu 0 {BUSY}");
    let job = machine.run("", &script).start();
    policy_when(&machine, 0, |policy| policy["log"] == json!(["begin", "early"]));
    arbiter.signal(Signal::TERM);
    arbiter.finish();
    let _arbiter = machine.serve("--policy policy.wasm");
    policy_when(&machine, 0, |policy| policy["log"] == json!(["begin", "early"]));
    job.succeeds();
    policy_when(&machine, 0, |policy| policy["log"] == json!(["begin", "early", "end", "ended"]));
}

#[test]
fn requests_do_nothing_without_cugate_and_do_no_harm_in_a_forked_child() {
    let script = "request 0 a 0 1 fork [request 1 b 0 1 end-request 0] reap gpu 0 mix 5 check \
                  fork [request 1 c 0 1 end-request 1] reap repeat 2000 [request 2 leaked 0 0] end-request 0 say done";
    let machine = machine();
    assert_eq!(machine.native(script).succeeds().stdout, "done\n");
    for flags in ["--policy priority", ""] {
        let outcome = machine.run(flags, script).succeeds();
        assert_eq!(outcome.stdout + &outcome.stderr, "done\n");
    }
}

#[test]
fn work_that_cannot_finish_is_pending_in_every_mode() {
    // A job's priority is the number of its mode.
    for mode in 0..4 {
        let machine = machine();
        let _arbiter = machine.serve("--policy policy.wasm --max-hold 10m");
        let script = "gpu 0 stream 1 wait-flag repeat 7 [mix 50] await-line set-flag 1 check await-line";
        let mut job = machine.run(&format!("--name job --priority {mode}"), script).start();
        let policy = policy_when(&machine, 0, |policy| policy["metrics"]["launches"] == 7.0);
        assert_eq!(policy["metrics"]["time"], 7.0 * 100e3, "unmeasured launches in mode {mode}");
        machine.cugate("set job priority=0").succeeds();
        job.send_line();
        policy_when(&machine, 0, |policy| policy["metrics"] == json!({"launches": 0.0, "time": 0.0}));
        job.succeeds();
    }
}

#[test]
fn each_gpu_hears_of_the_others_that_a_job_is_on() {
    let machine = machine();
    let _arbiter = machine.serve("--policy policy.wasm");
    let mut command = machine.runner("");
    let both = r#""$0" 'gpu 0 mix 5 check await-line' <&3 & "$0" 'gpu 1 mix 5 check await-line' <fifo; wait"#;
    machine.command("mkfifo").arg("fifo").succeeds();
    let job = command.args(["sh", "-c", &format!("exec 3<&0; {both}")]).arg(workload()).start();
    let second = std::fs::File::create(machine.path("fifo")).unwrap();
    let logs = [0, 1].map(|gpu| policy_when(&machine, gpu, |policy| policy["metrics"]["others"] == 1.0)["log"].clone());
    let [a, b] = [0, 1].map(|gpu| machine.status().unwrap()["gpus"][gpu]["device"]["uuid"].clone());
    assert_eq!(logs, [json!([a, b]), json!([b, a])]);
    drop(second);
    policy_when(&machine, 0, |policy| policy["metrics"]["others"] == 0.0);
    job.succeeds();

    let mut log = embedded_log(&machine, "gpu 0 mix 5 check gpu 1 mix 5 check");
    log.sort();
    assert_eq!(json!(log), json!([a, a, b, b]));
}

#[test]
fn a_jobs_tenant_is_its_users_until_the_operator_sets_another_which_outlasts_the_arbiter() {
    let (machine, me) = (machine(), rustix::process::geteuid().as_raw());
    std::fs::write(machine.path("config.toml"), format!("[user-tenant]\n{me} = ' research '\n")).unwrap();
    let arbiter = machine.serve("--policy policy.wasm --config config.toml");
    let job = machine.run("--name job --label tenant=boss", &format!("gpu 0 {BUSY}")).start();
    policy_when(&machine, 0, |policy| policy["log"] == json!(["research"]));
    machine.cugate("set job tenant=research/vision").succeeds();
    policy_when(&machine, 0, |policy| policy["log"] == json!(["research", "research/vision"]));
    assert!(machine.cugate("status").succeeds().stdout.contains("tenant    research/vision: job"));

    arbiter.signal(Signal::KILL);
    arbiter.finish();
    let _arbiter = machine.serve(&format!("--policy policy.wasm --config config.toml --user-tenant {me}=sales"));
    machine.wait_for_job("job", |job| job["tenant"] == "research/vision");
    let other = machine.run("--name other", &format!("gpu 0 {BUSY}")).start();
    machine.wait_for_job("other", |job| job["tenant"] == "sales");
    job.succeeds();
    other.succeeds();
}
