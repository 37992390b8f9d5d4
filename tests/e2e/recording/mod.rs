//! `--record` and `policy replay`.

mod exactness;
mod files;
mod harmless;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;
use crate::wat_policy::{self, save};

const FEW: &str = "gpu 0 repeat 20 [mix 5] check";
const RECORD: &str = "--policy witness.wasm --record test.rec";
/// `witness.wasm` traps at the second of these.
const TRAPS: &str = "hint trap once hint trap twice";

/// A machine with two GPUs, `witness.wasm`, and `fixed.wasm`, which is the same without its trap.
fn machine() -> Machine {
    let machine = Machine::new().with_variable("CUGATE_SIM_GPUS", "2");
    let hooks = include_str!("../../policies/witness.wat");
    let fixed = hooks.replace("$fixed i32 (i32.const 0)", "$fixed i32 (i32.const 1)");
    save(&machine, "witness.wasm", &wat_policy::build("witness", hooks));
    save(&machine, "fixed.wasm", &wat_policy::build("witness", &fixed));
    machine
}

/// The report of `policy replay ARGUMENTS --json`, whose verdict must agree with the exit status.
#[track_caller]
fn replay(machine: &Machine, arguments: &str, verdict: &str) -> Value {
    let outcome = machine.cugate(&format!("policy replay {arguments} --json")).finish();
    let (_, code) = [("ok", 0), ("parted", 3), ("faulted", 4)].into_iter().find(|(it, _)| *it == verdict).unwrap();
    assert_eq!(outcome.status.code(), Some(code), "{}{}", outcome.stdout, outcome.stderr);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["verdict"], verdict);
    report
}

fn parts(report: &Value) -> Vec<&Value> {
    report["instances"].as_array().unwrap().iter().flat_map(|it| it["parts"].as_array().unwrap()).collect()
}

/// Every instance in the file is whole, and `policy` decides as it did. Gives the report.
#[track_caller]
fn assert_exact(machine: &Machine, policy: &str, instances: usize) -> Value {
    let report = replay(machine, &format!("test.rec --policy {policy}"), "ok");
    let (recording, parts) = (&report["recording"], parts(&report));
    assert!(recording["instances"] == instances && recording["inputs_left_out"] == 0, "{report:#}");
    assert!(parts.len() == instances && parts.iter().all(|part| part["compared"] == true), "{report:#}");
    report
}

fn stop(arbiter: Process) -> Outcome {
    arbiter.signal(Signal::TERM);
    arbiter.finish()
}

/// Runs the script under a policy that has these flags, in the arbiter or else in the job.
fn record(machine: &Machine, is_shared: bool, flags: &str, script: &str) {
    if !is_shared {
        return drop(machine.run(flags, script).succeeds());
    }
    let arbiter = machine.serve(flags);
    machine.run("", script).succeeds();
    wait_until("the job to leave", || !machine.status().unwrap().to_string().contains("\"queues\""));
    assert!(stop(arbiter).status.success());
}

/// Waits until the recording, which is being written, has this many inputs of its first instance.
fn wait_for_inputs(machine: &Machine, count: u64) {
    wait_until("the inputs to reach the file", || {
        let listing = serde_json::from_str(&machine.cugate("policy replay test.rec --json").finish().stdout);
        listing.is_ok_and(|listing: Value| parts(&listing)[0]["last_input"].as_u64() >= Some(count))
    });
}
