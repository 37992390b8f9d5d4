//! Under MPS jobs are gated as ever, background jobs overlap, and everything that reports says so.

use serde_json::Value;

use crate::harness::*;
use crate::scheduled::assert_gated_and_charged;

const MPS: (&str, &str) = ("CUGATE_SIM_MPS", "1");

#[test]
fn a_closed_gate_stops_a_job_under_mps() {
    assert_gated_and_charged("gpu 0", &[MPS]);
}

#[test]
fn status_and_doctor_say_whether_jobs_are_under_mps() {
    let machine = Machine::new();
    let _arbiter = machine.serve("");
    let join = |name: &str, variables: &[(&str, &str)]| {
        let client =
            machine.run(&format!("--name {name}"), "gpu 0 mix 5 await-line").envs(variables.iter().copied()).start();
        machine.wait_for_job(name, |_| true);
        client
    };
    let says = |command: &str, text: &str| machine.cugate(command).succeeds().stdout.contains(text);
    std::fs::write(machine.path("control"), "").unwrap();
    let _old_driver = join("old", &[("CUGATE_SIM_VERSION", "12020"), ("CUDA_MPS_PIPE_DIRECTORY", ".")]);
    let _new_driver = join("new", &[MPS]);
    assert_eq!(machine.status().unwrap()["gpus"][0]["mps"], true);
    assert!(says("status", "), under MPS") && says("doctor --simulated-gpu", "jobs under MPS"));

    let _outside = join("outside", &[]);
    assert_eq!(machine.status().unwrap()["gpus"][0]["mps"], false);
    assert!(says("status", "partly under MPS"));

    let doctor = |mps: &str| {
        let mut command = machine.cugate("doctor");
        command.env("LD_LIBRARY_PATH", simulated_driver()).env(MPS.0, mps).succeeds().stdout
    };
    assert!(doctor("1").contains("under MPS: jobs run side by side") && doctor("0").contains("without MPS"));
}

/// Each simulated trainer fills less than half of the GPU, so side by side they get nearly twice its time.
fn takes_turns(policy: &str) -> bool {
    let machine = Machine::new();
    let scenario = "version = 1\nduration = '1s'\n[gpu]\nmps = true\n\
        [[job]]\nname = 'serve'\npriority = 10\nlabels = { deadline = '5ms' }\n\
        [[job.stream]]\nperiod = '20ms'\nwork = [{ time = '100us' }]\n\
        [[job]]\nname = 'train'\ncount = 2\n[[job.stream]]\nwork = [{ time = '200us', count = 200, blocks = 400 }]";
    std::fs::write(machine.path("scenario.toml"), scenario).unwrap();
    let outcome = machine.cugate(&format!("simulate --json --scenario scenario.toml --policy {policy}")).succeeds();
    let outcome: Value = serde_json::from_str(&outcome.stdout).unwrap();
    outcome["policies"][0]["streams"][1]["gpu_share"].as_f64().unwrap() < 1.3
}

#[test]
fn background_jobs_overlap_unless_told_to_take_turns() {
    for policy in ["priority", "deadline", "interactive"] {
        assert!(!takes_turns(policy), "{policy}");
    }
    assert!(takes_turns("priority --set mps-turn=10ms") && takes_turns("fair"));
}
