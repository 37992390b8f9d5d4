//! Shares of the simulated GPU, by its own log. Each is measured once, in a way that a busy processor does not upset.
//! bundled_policies.rs has the exact shares, in virtual time.

use std::ops::Range;

use rustix::time::{ClockId, clock_gettime};

use crate::harness::*;

const SECOND: u64 = 1_000_000_000;
/// The watchdog would open a job that a late arbiter keeps waiting.
const NO_WATCHDOG: &str = "--max-hold 10m";

/// Each is 40 ms of work.
const SHORT: &str = "repeat 200 [mix 200]";
const LONG: &str = "repeat 25 [mix 1600]";
const LONGER_THAN_A_SLICE: &str = "repeat 8 [mix 5000]";
const UNEVEN: &str = "repeat 4 [mix 1000 mix 3000 mix 6000]";
const REPLAYED: &str = "repeat 10 [replay]";
const PREPARE: &str = "gpu 0 stream 1 capture global repeat 8 [mix 500] end-capture";

/// The present on the log's clock.
fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

#[track_caller]
fn assert_within(range: Range<f64>, measured: f64, case: &str) {
    assert!(range.contains(&measured), "{case}: {measured:.3} is not within {range:?}");
}

/// Starts two jobs once both have joined. Neither synchronizes, so each keeps its stream full until it gets a line.
fn start_rivals(machine: &Machine, jobs: [(&str, &str, &str); 2]) -> ([Process; 2], [u32; 2]) {
    let mut clients = jobs.map(|(name, flags, work)| {
        let script = format!("{PREPARE} pid await-line until-line [{work}] check");
        let client = machine.run(&format!("--name {name} {flags}"), &script).start();
        machine.wait_for_job(name, |_| true);
        client
    });
    let pids = clients.each_mut().map(|client| client.workload_pid().as_raw_pid() as u32);
    clients.iter_mut().for_each(Process::send_line);
    (clients, pids)
}

/// The work that began while the other job had work submitted and unfinished. Only this shows the policy's choice.
fn contested(mut operations: Vec<Operation>, pids: [u32; 2]) -> Vec<Operation> {
    operations.retain(|operation| operation.busy > 0);
    // Each job has one stream, so its operations are in order of submission and of ending too.
    let spans = pids.map(|pid| {
        let own = operations.iter().filter(|operation| operation.pid == pid);
        own.map(|operation| operation.submitted..operation.end).collect::<Vec<_>>()
    });
    operations.retain(|operation| {
        let others = &spans[usize::from(operation.pid == pids[0])];
        let unfinished = others.get(others.partition_point(|span| span.end <= operation.start));
        unfinished.is_some_and(|span| span.contains(&operation.start))
    });
    operations
}

/// The first job's part of the next three seconds of contested GPU time. What it submitted before now is left
/// to run first, since that may have no gates.
fn next_share(machine: &Machine, pids: [u32; 2]) -> f64 {
    let called = now();
    wait_for("three seconds of contested work", || {
        let operations = machine.operations();
        let earlier = operations.iter().filter(|operation| operation.submitted < called && operation.pid == pids[0]);
        let from = earlier.map(|operation| operation.end).max().unwrap_or(0);
        let (mut window, mut left) = (contested(operations, pids), 3 * SECOND);
        window.retain(|operation| operation.start >= from);
        let end = window.iter().position(|operation| {
            left = left.saturating_sub(operation.busy);
            left == 0
        })?;
        Some(share(&window[..end], |operation| operation.pid == pids[0]))
    })
}

/// A late scheduler lets a job run into debt, so the span ends with a kernel launched after all else was charged.
#[test]
fn a_limit_holds_on_an_idle_gpu() {
    for (embedded, work, launches) in [(false, SHORT, 200), (false, REPLAYED, 10), (true, LONG, 25)] {
        let (machine, policy) = (Machine::new(), format!("--policy limit {NO_WATCHDOG}"));
        let arbiter = (!embedded).then(|| machine.serve(&policy));
        let flags = format!("--name job --label limit=50% {}", if embedded { &policy } else { "" });
        let script = format!("{PREPARE} repeat 25 [{work}] check await-line mix 1 check");
        let client = machine.run(&flags, &script).start();
        if arbiter.is_some() {
            machine.wait_for_job("job", |job| job["usage"]["launches"] == 25 * launches && job["state"] == "idle");
        }
        client.succeeds();
        let mut operations = machine.operations();
        operations.retain(|operation| operation.busy > 0);
        let span = operations.last().unwrap().end - operations[0].submitted;
        assert_within(0.0..0.54, gpu_time(&operations, |_| true) as f64 / span as f64, work);
    }
}

#[test]
fn fair_splits_by_weight_whatever_the_kernels() {
    for (heavy, light) in
        [(SHORT, LONG), (LONG, SHORT), (SHORT, REPLAYED), (UNEVEN, REPLAYED), (SHORT, LONGER_THAN_A_SLICE)]
    {
        let machine = Machine::new();
        // A job whose reports come late would seem to waste its turns, and be run beside the other.
        let _arbiter = machine.serve(&format!("--policy fair --set well-used=0% {NO_WATCHDOG}"));
        let (clients, pids) =
            start_rivals(&machine, [("heavy", "--weight 70", heavy), ("light", "--weight 30", light)]);
        assert_within(0.65..0.75, next_share(&machine, pids), &format!("{heavy} beside {light}"));
        _ = clients.map(Process::succeeds);
    }
}

#[test]
fn priority_takes_the_gpu_and_set_hands_it_over() {
    let machine = Machine::new();
    let _arbiter = machine.serve(&format!("--policy priority {NO_WATCHDOG}"));
    let (clients, pids) = start_rivals(&machine, [("high", "--priority 10", SHORT), ("low", "", SHORT)]);
    // The lower job keeps its minimum share.
    assert_within(0.85..0.999, next_share(&machine, pids), "the higher job");
    machine.cugate("set low priority=20").succeeds();
    assert_within(0.001..0.15, next_share(&machine, pids), "the job that was overtaken");
    machine.cugate("policy use passthrough").succeeds();
    _ = clients.map(Process::succeeds);
}

/// An idle job stands beside it, whose time slices it must not take to be in its long kernels. The flag keeps the
/// launching thread's delays out of every interval.
#[test]
fn long_kernels_and_graphs_that_stop_are_charged_what_they_used() {
    for (prepare, work, launches) in
        [("", UNEVEN, 240), ("capture global repeat 80 [mix 500] end-capture repeat 2 [replay check]", "replay", 22)]
    {
        let machine = Machine::new();
        let _arbiter = machine.serve(&format!("--policy limit {NO_WATCHDOG}"));
        let _idle = machine.run("--name idle", "gpu 0 stream 1 await-line").start();
        machine.wait_for_job("idle", |_| true);
        let script =
            format!("gpu 0 stream 1 {prepare} repeat 20 [set-flag 0 wait-flag {work} set-flag 1 check] await-line");
        let _client = machine.run("--name job --label limit=50%", &script).start();
        let job = machine.wait_for_job("job", |job| job["usage"]["launches"] == launches);
        assert_eq!(job["usage"]["ungated_graphs"], 0);
        let ratio = job["usage"]["gpu_time_ns"].as_f64().unwrap() / gpu_time(&machine.operations(), |_| true) as f64;
        assert_within(0.9..1.1, ratio, work);
    }
}

/// Each round waits for a flag until all of it is submitted, so the launching thread's delays are in no interval.
#[test]
fn status_reports_the_gpu_time_that_was_used() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy passthrough");
    let work = "grid 1 32 repeat 100 [mix 200] grid 2 32 repeat 20 [mix 1500]";
    let script = format!("gpu 0 repeat 10 [set-flag 0 wait-flag {work} set-flag 1 check] await-line");
    let client = machine.run("--name job", &script).start();
    let job = machine.wait_for_job("job", |job| job["usage"]["launches"] == 1200);
    client.succeeds();
    let ratio = job["usage"]["gpu_time_ns"].as_f64().unwrap() / gpu_time(&machine.operations(), |_| true) as f64;
    assert_within(0.95..1.05, ratio, "reported over true time");
}
