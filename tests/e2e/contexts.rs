//! Missing, several, broken and destroyed contexts, and the identity of GPUs.

use serde_json::Value;

use crate::harness::*;
use crate::scheduled::{Scheduled, assert_gated_and_charged, same_in_every_mode};

#[test]
fn a_thread_without_a_context_gets_the_drivers_errors_and_keeps_none() {
    same_in_every_mode(
        "gpu 0 load-library thread [try [spin 1] try [sync] try [sync-context] try [allocate plain 1] try [stream 1] current] join \
         stream 1 unbind try [mix 1] api library repeat 20 [mix 200] check current",
        20,
    );
}

#[test]
fn a_launch_with_no_context_current_is_gated_and_charged() {
    assert_gated_and_charged("gpu 0 load-library api library stream 1 unbind", &[]);
}

#[test]
fn a_launch_with_another_context_current_is_gated_and_charged() {
    assert_gated_and_charged("gpu 0 load-library api library stream 1 bind-other", &[]);
}

#[test]
fn a_launch_leaves_another_context_current() {
    let work = "repeat 20 [mix 200] current";
    same_in_every_mode(
        &format!("gpu 0 load-library api library stream 1 bind-other {work} check {work} destroy-stream current"),
        40,
    );
}

#[test]
fn several_contexts_work_side_by_side() {
    let own =
        "thread [new-context 0 stream 1 repeat 50 [mix 50] check stream default mix 5 check current destroy-context]";
    same_in_every_mode(&format!("gpu 0 repeat 3 [{own}] repeat 50 [mix 50] join check current"), 203);
}

#[test]
fn a_stream_handle_is_reused_while_its_work_runs() {
    same_in_every_mode(
        "gpu 0 repeat 1500 [stream 1 spin 20 destroy-stream] sync-context priority -1 stream 1 mix 5 check",
        1501,
    );
}

#[test]
fn a_context_ends_with_work_tracked() {
    let work = "stream 1 repeat 20 [mix 300] stream default mix 300";
    let script = format!(
        "repeat 3 [new-context 0 {work} destroy-context] gpu 0 {work} release gpu 0 {work} reset try [spin 1] gpu 0 {work} check"
    );
    same_in_every_mode(&script, 126);
}

#[test]
fn a_sticky_error_passes_through_and_a_reset_clears_it() {
    let script = "gpu 0 stream 1 mix 500 trap try [sync] repeat 3 [try [mix 1]] sleep 10000 try [sync-context] reset gpu 0 mix 5 check";
    same_in_every_mode(script, 3);
}

#[test]
fn work_lost_to_a_sticky_error_leaves_the_job_idle() {
    let scheduled = Scheduled::shared("gated", "");
    let mut client =
        scheduled.run("gpu 0 stream 1 wait-flag trap repeat 50 [spin 1000000] set-flag 1 say lost await-line").start();
    client.wait_for_stdout("lost");
    scheduled.machine.wait_for_job("job", |job| job["state"] == "idle");
    client.succeeds();
}

#[test]
fn one_process_uses_two_gpus() {
    for scheduled in Scheduled::each() {
        let script = "init thread [gpu 1 repeat 100 [mix 50] check] gpu 0 repeat 100 [mix 50] check join";
        scheduled.run(script).env("CUGATE_SIM_GPUS", "2").succeeds();
        assert_eq!(scheduled.summary()["launches"], 200, "{}", scheduled.name);
    }
}

#[test]
fn gpus_go_by_uuid_whatever_their_ordinal() {
    let machine = Machine::new();
    let cases = [("a", "0,1"), ("b", "1,0"), ("c", "1"), ("d", "GPU-51b00001")];
    let clients = cases.map(|(name, visible)| {
        let mut command = machine.run(&format!("--name {name}"), "gpu 0 mix 5 check uuid await-line");
        let mut client = command.env("CUGATE_SIM_GPUS", "2").env("CUDA_VISIBLE_DEVICES", visible).start();
        client.wait_for_stdout("\n");
        machine.wait_for_job(name, |job| job["usage"]["launches"] == 1);
        client
    });
    let status = machine.status().unwrap();
    let jobs_beside = |client: &Process| -> Vec<Value> {
        let uuid = client.stdout().trim().replace("uuid ", "");
        let gpu = status["gpus"].as_array().unwrap().iter().find(|gpu| gpu["device"]["uuid"] == uuid).unwrap();
        gpu["jobs"].as_array().unwrap().iter().map(|job| job["name"].clone()).collect()
    };
    assert_eq!(jobs_beside(&clients[0]), ["a"]);
    assert_eq!(jobs_beside(&clients[1]), ["b", "c", "d"]);
}

#[test]
fn a_mig_instance_goes_by_its_own_uuid_and_prefix() {
    for (mig, uuid) in
        [("0", "GPU-51b00000-0000-4000-8000-000000000000"), ("1", "MIG-51b00100-0000-4000-8000-000000000000")]
    {
        let machine = Machine::new();
        let client = machine.run("--name job", "gpu 0 mix 5 check await-line").env("CUGATE_SIM_MIG", mig).start();
        machine.wait_for_job("job", |_| true);
        assert_eq!(machine.status().unwrap()["gpus"][0]["device"]["uuid"], uuid);
        client.succeeds();
    }
}
