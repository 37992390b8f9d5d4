//! Shares of the simulated GPU, by its own log. The margins allow for a busy machine.

use crate::harness::*;

const SECOND: u64 = 1_000_000_000;

/// Each keeps about 40 ms of work queued, so that it never runs dry for long.
const SHORT: &str = "repeat 200 [mix 200]";
const LONG: &str = "repeat 25 [mix 1600]";
const REPLAYED: &str = "repeat 10 [replay]";

fn start(machine: &Machine, flags: &str, work: &str) -> (Process, u32) {
    let graph = "capture global repeat 8 [mix 500] end-capture";
    let script =
        format!("gpu 0 stream 1 {graph} {work} check pid record 0 until-line [{work} sync-event 0 record 0] check");
    let mut client = machine.run(flags, &script).start();
    let pid = client.workload_pid().as_raw_pid() as u32;
    (client, pid)
}

/// What runs in the next two seconds of the GPU's time.
fn window(machine: &Machine) -> Vec<Operation> {
    let latest = || machine.operations().iter().map(|operation| operation.end).max().unwrap();
    let start = latest();
    wait_until("the window to pass", || latest() > start + 2 * SECOND);
    machine.operations().into_iter().filter(|operation| (start..start + 2 * SECOND).contains(&operation.end)).collect()
}

#[test]
fn a_limit_holds_on_an_idle_gpu() {
    for (flags, work) in [("", SHORT), ("", REPLAYED), ("--policy limit", LONG)] {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy limit");
        let (client, _) = start(&machine, &format!("{flags} --label limit=50%"), work);
        let share = gpu_time(&window(&machine), |_| true) as f64 / (2 * SECOND) as f64;
        assert!((0.25..0.56).contains(&share), "{flags} {work}: {share}");
        client.succeeds();
    }
}

#[test]
fn fair_splits_by_weight_whatever_the_kernels() {
    for (heavy, light) in [(SHORT, LONG), (LONG, SHORT), (SHORT, REPLAYED)] {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy fair");
        let [(first, pid), (second, _)] =
            [("--weight 70", heavy), ("--weight 30", light)].map(|(flags, work)| start(&machine, flags, work));
        let share = share(&window(&machine), |operation| operation.pid == pid);
        assert!((0.6..0.8).contains(&share), "{heavy} beside {light}: {share}");
        _ = [first, second].map(Process::succeeds);
    }
}

#[test]
fn priority_takes_the_gpu_and_set_hands_it_over() {
    let machine = Machine::new();
    let (low, _) = start(&machine, "--name low", SHORT);
    let (high, pid) = start(&machine, "--priority 10", SHORT);
    let share_of_high = || share(&window(&machine), |operation| operation.pid == pid);
    let before = share_of_high();
    machine.cugate("set low priority=20").succeeds();
    let after = share_of_high();
    assert!((0.75..1.0).contains(&before) && after < 0.25, "{before}, then {after}");
    _ = [low, high].map(Process::succeeds);
}

#[test]
fn status_reports_the_gpu_time_that_was_used() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy passthrough");
    let script = "gpu 0 repeat 10 [grid 1 32 repeat 100 [mix 200] grid 2 32 repeat 20 [mix 1500] check] await-line";
    let clients = ["a", "b"].map(|name| machine.run(&format!("--name {name}"), script).start());
    for name in ["a", "b"] {
        let job = machine.wait_for_job(name, |job| job["usage"]["launches"] == 1200);
        let ratio = job["usage"]["gpu_time_ns"].as_f64().unwrap() / 0.5e9;
        assert!((0.85..1.15).contains(&ratio), "{name}: {ratio}");
    }
    _ = clients.map(Process::succeeds);
}
