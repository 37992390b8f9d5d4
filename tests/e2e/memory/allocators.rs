//! The account of every allocator, and the cap over it.

use super::MIB;
use crate::harness::*;
use crate::scheduled::Scheduled;
use crate::wat_policy;

const COUNTED: [&str; 11] = [
    "plain",
    "pitched",
    "managed",
    "async",
    "pool",
    "domain-pool",
    "managed-pool",
    "physical",
    "mapped",
    "array",
    "layered",
];

fn wait_for_usage(machine: &Machine, mebibytes: u64) {
    machine.wait_for_job("job", |job| job["usage"]["memory_bytes"] == mebibytes * MIB);
}

#[test]
fn usage_follows_every_allocator_and_returns_to_zero() {
    let machine = Machine::new();
    let steps = COUNTED.map(|kind| format!("allocate {kind} 64 await-line free sync await-line")).join(" ");
    let script =
        format!("gpu 0 stream 1 allocate host-physical 32 try [allocate plain 90000] try [free-unknown] {steps}");
    let mut client = machine.run("--name job", &script).start();
    for mebibytes in COUNTED.into_iter().flat_map(|_| [64, 0]) {
        wait_for_usage(&machine, mebibytes);
        client.send_line();
    }
    assert_eq!(client.succeeds().numbers("status"), [2, 1]);
}

#[test]
fn the_end_of_a_context_gives_back_what_it_owned() {
    let machine = Machine::new();
    let script = "gpu 0 allocate plain 64 allocate physical 2 await-line reset await-line";
    let mut client = machine.run("--name job", script).start();
    wait_for_usage(&machine, 66);
    client.send_line();
    wait_for_usage(&machine, 2);
    client.succeeds();
}

#[test]
fn without_a_cap_the_drivers_results_pass_through() {
    let steps = COUNTED
        .map(|kind| format!("try [allocate {kind} 0] try [allocate {kind} 90000 free] allocate {kind} 8 memory-info"));
    Scheduled::embedded("ask").matches_native(&format!("gpu 0 stream 1 {} try [free-unknown]", steps.join(" ")));
}

#[test]
fn the_cap_holds_for_every_allocator_in_both_placements() {
    let machine = Machine::new();
    for (flags, kind) in ["--policy fifo", ""].into_iter().flat_map(|flags| COUNTED.map(|kind| (flags, kind))) {
        let more = format!("try [allocate {kind} 64]");
        let script = format!(
            "gpu 0 stream 1 memory-info {more} memory-info {more} free sync {more} try [allocate host-physical 64 allocate host-pool 64]"
        );
        let outcome = machine.run(&format!("{flags} --memory 100MiB"), &script).succeeds();
        assert_eq!(
            outcome.stdout, "memory 100 of 100\nstatus 0\nmemory 36 of 100\nstatus 2\nstatus 0\nstatus 0\n",
            "{flags} {kind}"
        );
    }
}

#[test]
fn every_level_of_a_mipmapped_array_counts() {
    let script = "gpu 0 allocate mipmapped 60 memory-info try [allocate mipmapped 45] free memory-info";
    let outcome = Machine::new().run("--memory 100MiB", script).succeeds();
    assert_eq!(outcome.stdout, "memory 40 of 100\nstatus 2\nmemory 100 of 100\n");
}

#[test]
fn the_cap_covers_a_jobs_processes_together_and_spares_a_neighbour() {
    for flags in ["--policy fifo", ""] {
        let machine = Machine::new();
        let script = "fork [gpu 0 allocate plain 64 pid sleep 600000000] await-line gpu 0 try [allocate plain 64] \
                      await-line try [allocate plain 64]";
        let mut job = machine.run(&format!("{flags} --memory 100MiB"), script).start();
        let worker = job.workload_pid();
        job.send_line();
        job.wait_for_stdout("status");
        machine.run(flags, "gpu 0 allocate plain 4096").succeeds();
        rustix::process::kill_process(worker, rustix::process::Signal::KILL).unwrap();
        let status = || std::fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
        wait_until("the worker to die", || ["State:\tZ", "Threads:\t1\n"].iter().all(|line| status().contains(line)));
        assert_eq!(job.succeeds().numbers("status"), [2, 0], "{flags}");
    }
}

#[test]
fn the_cap_is_for_each_gpu() {
    let script = "gpu 0 allocate plain 64 gpu 1 try [allocate plain 64] try [allocate plain 64]";
    let outcome = Machine::new().run("--memory 100MiB", script).env("CUGATE_SIM_GPUS", "2").succeeds();
    assert_eq!(outcome.numbers("status"), [0, 2]);
}

#[test]
fn the_cap_outlasts_an_ejected_policy() {
    let machine = Machine::new();
    std::fs::write(machine.path("bad.wasm"), wat_policy::build("bad", "(func $launch (type $launch) unreachable)"))
        .unwrap();
    let script = "gpu 0 until-line [mix 5 check] try [allocate plain 64] try [allocate plain 64]";
    let mut client = machine.run("--policy bad.wasm --memory 100MiB", script).start();
    client.wait_for_stderr("eject");
    assert_eq!(client.succeeds().numbers("status"), [0, 2]);
}

#[test]
fn a_policy_refuses_allocations_only_where_it_has_the_right() {
    let stingy = "(func $allow-allocation (type $allow-allocation) (i64.lt_u (local.get 1) (i64.const 10000000)))";
    let script = "gpu 0 try [allocate plain 1] try [allocate plain 64]";
    for (right, expected) in [("", [0, 0]), ("--refuse-allocations", [0, 2])] {
        let machine = Machine::new();
        std::fs::write(machine.path("stingy.wasm"), wat_policy::build("stingy", stingy)).unwrap();
        let flags = format!("--policy stingy.wasm {right}");
        assert_eq!(machine.run(&flags, script).succeeds().numbers("status"), expected);
        let _arbiter = machine.serve(&flags);
        assert_eq!(machine.run("", script).succeeds().numbers("status"), expected);
    }
}
