//! Holds and gates: they stop work, and no wait outlasts `--max-hold`.

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::scheduled::Scheduled;

fn kernels_run(machine: &Machine) -> usize {
    machine.operations().iter().filter(|operation| operation.kind == "kernel").count()
}

/// With no patience to run out, `fifo` deadlocks the script until `--max-hold` nears.
#[track_caller]
fn finishes_under_fifo(script: &str) {
    let machine = Machine::new();
    machine.run("--policy fifo --set patience=10m --max-hold 300ms --summary summary.json", script).succeeds();
    assert_ne!(machine.json("summary.json")["held"], 0);
    let _arbiter = machine.serve("--policy fifo --set patience=10m --max-hold 300ms");
    machine.run("", script).succeeds();
}

#[test]
fn a_kernel_that_spins_until_a_held_one_runs() {
    finishes_under_fifo("gpu 0 stream 1 await mix 1 stream 2 raise sync stream 1 check");
}

#[test]
fn a_held_launch_keeps_a_lock_that_a_callback_needs() {
    finishes_under_fifo("gpu 0 lock stream 1 callback mix 5 stream 2 mix 5 unlock check stream 1 check");
}

#[test]
fn a_throttled_launch_is_what_the_work_in_flight_waits_for() {
    let script = "gpu 0 stream 1 mix 500 check wait-flag repeat 10 [mix 500] set-flag 1 check";
    assert_eq!(Scheduled::embedded("gated").matches_native(script)["launches"], 11);
}

#[test]
fn a_closed_gate_stops_the_gpu_while_the_cpu_runs_ahead() {
    let scheduled = Scheduled::shared("gated", "--max-hold 10m");
    let mut client =
        scheduled.run("gpu 0 mix 5 check say ready await-line repeat 100 [mix 200] say ahead check").start();
    client.wait_for_stdout("ready");
    scheduled.set_mode("closed");
    client.send_line();
    client.wait_for_stdout("ahead");
    scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    assert_eq!(kernels_run(&scheduled.machine), 1);
    scheduled.set_mode("gated");
    client.succeeds();
    assert_eq!(kernels_run(&scheduled.machine), 101);
    assert_ne!(scheduled.summary()["gates"], 0);
}

#[test]
fn launches_are_held_where_the_driver_has_no_gates() {
    let scheduled = Scheduled::shared("gated", "--max-hold 10m");
    let script = "gpu 0 mix 5 check say ready await-line repeat 20 [mix 200] check";
    let mut client = scheduled.run(script).env("CUGATE_SIM_WAITS", "0").start();
    client.wait_for_stdout("ready");
    scheduled.set_mode("closed");
    client.send_line();
    scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    assert_eq!(kernels_run(&scheduled.machine), 1);
    scheduled.set_mode("gated");
    assert_eq!(client.succeeds().stderr.lines().count(), 1);
    assert_eq!(scheduled.summary()["gates"], 0);
}

#[test]
fn an_open_queue_gets_no_gate_and_no_hold() {
    let summary = Scheduled::shared("open", "").matches_native("gpu 0 repeat 500 [mix 20] check");
    assert_eq!([&summary["gates"], &summary["held"]], [0, 0]);
}

#[test]
fn calls_that_block_behind_a_closed_gate_finish() {
    for blocks in ["repeat 3000 [mix 5]", "free", "load-module", "sync-context", "round-trip"] {
        let scheduled = Scheduled::shared("closed", "--max-hold 300ms");
        let began = Instant::now();
        scheduled.run(&format!("gpu 0 allocate plain 1 stream 1 mix 5 {blocks} check")).succeeds();
        // Behind an arbiter that gets no processor, the client's own watchdog opens the gate, and later.
        let outwaited_the_arbiter = began.elapsed() > Duration::from_millis(600);
        let hits = &scheduled.machine.status().unwrap()["gpus"][0]["policy"]["watchdog_hits"];
        assert!(hits.as_u64() > Some(0) || outwaited_the_arbiter, "{blocks}");
    }
}

#[test]
fn a_closed_gate_does_not_delay_the_end_of_a_context_or_process() {
    for end in [
        "new-context 0 mix 5 destroy-context",
        "gpu 0 mix 5 reset",
        "gpu 0 mix 5 release",
        "gpu 0 mix 5",
        "gpu 0 at-exit [sync] mix 5",
    ] {
        Scheduled::shared("closed", "--max-hold 10m").run(end).succeeds();
    }
}

#[test]
fn a_swap_to_passthrough_opens_a_closed_gate() {
    let scheduled = Scheduled::shared("closed", "--max-hold 10m");
    let client = scheduled.run("gpu 0 repeat 2000 [mix 5] check").start();
    scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    scheduled.machine.cugate("policy use passthrough").succeeds();
    client.succeeds();
}

#[test]
fn work_that_nobody_waits_for_is_seen_to_finish() {
    for mode in ["open", "gated", "ask"] {
        let scheduled = Scheduled::shared(mode, "");
        let script = "gpu 0 repeat 3 [mix 5] stream per-thread repeat 3 [mix 5] thread [bind stream per-thread mix 5] \
                      stream 1 repeat 3 [mix 5] destroy-stream await-line";
        let client = scheduled.run(script).start();
        scheduled.machine.wait_for_job("job", |job| job["usage"]["launches"] == 10 && job["state"] == "idle");
        client.succeeds();
    }
}

#[test]
fn fifo_runs_one_queue_at_a_time() {
    let script = "gpu 0 repeat 3 [thread [bind stream 1 repeat 40 [mix 300] check]] join";
    let machine = Machine::new();
    machine.run("--policy fifo --set patience=10m --max-hold 10m", script).succeeds();
    let kernels: Vec<_> = machine.operations().into_iter().filter(|operation| operation.busy > 0).collect();
    assert_eq!(kernels.len(), 120);
    assert!(!kernels.windows(2).any(|pair| pair[0].overlaps(&pair[1])));
}
