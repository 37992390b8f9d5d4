//! Shares of the simulated GPU, by its own log.

use std::ops::Range;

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

/// A process that wakes late stretches the simulated GPU's slices, so on a busy machine a measurement
/// is repeated until one is undisturbed.
#[track_caller]
fn settles_within(range: Range<f64>, case: &str, mut measure: impl FnMut() -> f64) {
    wait_until(&format!("{case} to be within {range:?}"), || {
        let measured = measure();
        println!("{case}: {measured:.3}");
        range.contains(&measured)
    });
}

#[test]
fn a_limit_holds_on_an_idle_gpu() {
    for (flags, work) in [("", SHORT), ("", REPLAYED), ("--policy limit", LONG)] {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy limit");
        let (client, _) = start(&machine, &format!("{flags} --label limit=50%"), work);
        settles_within(0.45..0.54, work, || gpu_time(&window(&machine), |_| true) as f64 / (2 * SECOND) as f64);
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
        let case = format!("{heavy} beside {light}");
        settles_within(0.65..0.75, &case, || share(&window(&machine), |operation| operation.pid == pid));
        _ = [first, second].map(Process::succeeds);
    }
}

#[test]
fn priority_takes_the_gpu_and_set_hands_it_over() {
    let machine = Machine::new();
    let (low, _) = start(&machine, "--name low", SHORT);
    let (high, pid) = start(&machine, "--priority 10", SHORT);
    let share_of_high = || share(&window(&machine), |operation| operation.pid == pid);
    // The lower job keeps its minimum share.
    settles_within(0.85..0.999, "the higher job", share_of_high);
    machine.cugate("set low priority=20").succeeds();
    settles_within(0.001..0.15, "the job that was overtaken", share_of_high);
    _ = [low, high].map(Process::succeeds);
}

#[test]
fn status_reports_the_gpu_time_that_was_used() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy passthrough");
    let script = "gpu 0 repeat 10 [grid 1 32 repeat 100 [mix 200] grid 2 32 repeat 20 [mix 1500] check] await-line";
    settles_within(0.9..1.1, "reported over true time, beside another job", || {
        let clients = ["a", "b"].map(|name| machine.run(&format!("--name {name}"), script).start());
        let job = machine.wait_for_job("a", |job| job["usage"]["launches"] == 1200);
        _ = clients.map(Process::succeeds);
        job["usage"]["gpu_time_ns"].as_f64().unwrap() / (SECOND / 2) as f64
    });
}
