//! Gates inside graphs: they stop a graph, and never change what it does.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;

use crate::harness::*;
use crate::scheduled::Scheduled;

static GRAPHS: LazyLock<PathBuf> = LazyLock::new(|| compile("graphs", "graphs", "*.c -l:libcuda.so.1"));

fn graphs(mut runner: Command, arguments: &str) -> Command {
    runner.arg(&*GRAPHS).args(arguments.split_whitespace());
    runner
}

fn native(arguments: &str) -> Outcome {
    let machine = Machine::new();
    machine.command(&*GRAPHS).args(arguments.split_whitespace()).env("LD_LIBRARY_PATH", simulated_driver()).succeeds()
}

#[track_caller]
fn assert_same_lines(found: &str, expected: &str, case: &str) {
    let difference = found.lines().zip(expected.lines()).enumerate().find(|(_, (found, expected))| found != expected);
    assert_eq!((difference, found.len()), (None, expected.len()), "{case}");
}

fn nodes_run(machine: &Machine) -> usize {
    machine.operations().iter().filter(|operation| operation.kind == "node" && operation.busy > 0).count()
}

#[test]
fn random_use_of_graphs_gives_the_native_results_when_gated() {
    for seed in 1..=8 {
        let (scheduled, arguments) = (Scheduled::shared("gated", ""), format!("random {seed} 600"));
        let outcome = graphs(scheduled.runner(""), &arguments).succeeds();
        assert_same_lines(&outcome.stdout, &native(&arguments).stdout, &arguments);
        assert_eq!(outcome.stderr, "");
        let is_inner_gate =
            |operation: &Operation| operation.kind == "node" && operation.argument == 1 && operation.busy == 0;
        assert!(scheduled.machine.operations().iter().any(is_inner_gate), "{arguments}: no twin ran");
    }
}

#[test]
fn random_use_of_graphs_gives_the_native_results_while_the_mode_changes() {
    for seed in 9..=12 {
        let (scheduled, arguments) = (Scheduled::shared("gated", ""), format!("random {seed} 1500"));
        let client = graphs(scheduled.runner(""), &arguments).start();
        for mode in [0, 1, 2, 1, 0, 3].into_iter().cycle().take_while(|_| !client.has_exited()) {
            // It fails before the job has joined, and after it has left.
            scheduled.machine.cugate(&format!("set job priority={mode}")).finish();
        }
        assert_same_lines(&client.succeeds().stdout, &native(&arguments).stdout, &arguments);
    }
}

/// A gated job, whose graph of 41 kernels has been replayed so often, and is now held up at its 21st by the flag.
fn halted_halfway(scheduled: &Scheduled, replays: usize) -> Process {
    let graph = "capture global repeat 20 [mix 300] await repeat 20 [mix 300] end-capture";
    let script = format!(
        "gpu 0 stream 1 {graph} set-flag 1 repeat {replays} [replay check] set-flag 0 replay \
         await-line set-flag 1 say released check"
    );
    let client = scheduled.run(&script).start();
    wait_until("half of the graph", || nodes_run(&scheduled.machine) == 40 * replays + 20);
    client
}

/// Closes the job, and lets its graph run on to the next gate.
fn stop(scheduled: &Scheduled, client: &mut Process) {
    let before = nodes_run(&scheduled.machine);
    scheduled.set_mode("closed");
    client.send_line();
    client.wait_for_stdout("released");
    let job = scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    // The rest of the graph would take 6 ms. A busy processor only makes this check weaker.
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(nodes_run(&scheduled.machine) <= before + 1 && job["usage"]["ungated_graphs"] == 0);
}

#[test]
fn a_graph_stops_at_its_next_kernel_and_goes_on_from_there() {
    for replays in [0, 3] {
        let scheduled = Scheduled::shared("gated", "--max-hold 10m");
        let mut client = halted_halfway(&scheduled, replays);
        stop(&scheduled, &mut client);
        scheduled.set_mode("gated");
        client.succeeds();
        assert_eq!(nodes_run(&scheduled.machine), 40 * (replays + 1));
    }
}

#[test]
fn a_graph_at_a_gate_finishes_when_the_arbiter_is_killed() {
    let scheduled = Scheduled::shared("gated", "--max-hold 10m");
    let mut client = halted_halfway(&scheduled, 2);
    stop(&scheduled, &mut client);
    scheduled.arbiter.as_ref().unwrap().signal(Signal::KILL);
    client.succeeds();
}

#[test]
fn an_open_job_launches_its_own_executable() {
    let scheduled = Scheduled::shared("open", "");
    let summary = scheduled
        .matches_native("gpu 0 stream 1 capture global repeat 20 [mix 300] end-capture repeat 3 [replay] check");
    assert_eq!([&summary["gates"], &summary["ungated_graphs"]], [0, 0]);
    assert_eq!(scheduled.machine.operations().iter().filter(|operation| operation.kind == "node").count(), 60);
}

#[test]
fn gates_go_by_time_and_not_by_count() {
    let scheduled = Scheduled::shared("gated", "");
    let graph = "capture global repeat 100 [mix 2] repeat 10 [mix 500] end-capture";
    scheduled.matches_native(&format!("gpu 0 stream 1 {graph} repeat 2 [replay check]"));
    let operations = scheduled.machine.operations();
    let last_launch = operations.iter().rfind(|operation| operation.kind == "graph").unwrap().submitted;
    let is_gate =
        |operation: &&Operation| operation.kind == "node" && operation.busy == 0 && operation.submitted >= last_launch;
    let gates = operations.iter().filter(is_gate).count();
    assert!((10..=12).contains(&gates), "{gates} gates");
}

#[test]
fn graphs_that_cannot_have_gates_run_as_they_are_and_are_counted() {
    let scheduled = Scheduled::shared("gated", "");
    assert_eq!(graphs(scheduled.runner(""), "ungatable").succeeds().stdout, native("ungatable").stdout);
    assert_eq!(scheduled.summary()["ungated_graphs"], 4);

    let script = "gpu 0 stream 1 capture global allocate async 1 mix 200 mix 200 free end-capture await-line";
    let _client = scheduled.run(script).start();
    scheduled.machine.wait_for_job("job", |job| job["usage"]["ungated_graphs"] == 1);
    assert!(scheduled.machine.cugate("status").succeeds().stdout.contains("graphs of job that run to their end"));
}

#[test]
fn a_gpu_that_is_nearly_full_gets_no_twin() {
    let graph = "capture global repeat 4 [mix 200] end-capture";
    let summary = Scheduled::shared("gated", "")
        .matches_native(&format!("gpu 0 stream 1 allocate plain 81800 {graph} replay check"));
    assert_eq!(summary["ungated_graphs"], 1);
}

#[test]
fn our_copies_keep_no_user_object_alive() {
    for (mode, launches) in [("open", 1), ("gated", 1), ("gated", 3)] {
        let (scheduled, arguments) = (Scheduled::shared(mode, ""), format!("objects {launches}"));
        let found = graphs(scheduled.runner(""), &arguments).succeeds().stdout;
        assert_eq!(found.matches("released: 1").count(), 2, "{mode}: {found}");
        assert_eq!(found, native(&arguments).stdout);
    }
}

#[test]
fn using_and_dropping_twins_breaks_no_capture() {
    let scheduled = Scheduled::shared("gated", "");
    assert_eq!(graphs(scheduled.runner(""), "beside-capture").succeeds().stdout, native("beside-capture").stdout);
    assert!(scheduled.summary()["gates"].as_u64() > Some(20));
}

/// Natively these graphs fit in their stream, so no launch waits for the flag.
#[test]
fn gates_never_fill_a_stream_whose_work_waits_for_the_launching_thread() {
    for (nodes, replays) in
        [("1500 [mix 110]", 1), ("150 [mix 110]", 6), ("300 [mix 110 fill]", 1), ("2 [mix 110]", 130)]
    {
        let graph = format!("allocate plain 1 capture global await repeat {nodes} end-capture");
        let script = format!("gpu 0 stream 1 {graph} repeat 3 [set-flag 0 repeat {replays} [replay] set-flag 1 check]");
        Scheduled::shared("gated", "--max-hold 10m").matches_native(&script);
    }
}

/// The driver waits for the context's work when it has instantiated so many nodes.
#[test]
fn no_twin_is_built_while_work_waits_for_the_launching_thread() {
    for (before, after) in
        [("", "await"), ("", "stream 2 await"), ("", "stream per-thread wait-flag"), ("stream per-thread await", "")]
    {
        let graph = "stream 1 capture global repeat 2500 [mix 1] end-capture";
        let script = format!("gpu 0 {before} {graph} {after} stream 1 replay set-flag 1 check");
        let summary = Scheduled::shared("gated", "--max-hold 10m").matches_native(&script);
        assert_eq!(summary["ungated_graphs"], 1, "{script}");
    }
}

#[test]
fn a_program_that_never_synchronizes_gets_its_twin() {
    for stream in ["1", "per-thread"] {
        let graph = "capture global repeat 2 [mix 200] end-capture";
        let script = format!("gpu 0 stream 2 spin 5000 stream {stream} {graph} repeat 5 [replay] check");
        let summary = Scheduled::shared("gated", "").matches_native(&script);
        assert!(summary["ungated_graphs"] == 0 && summary["gates"].as_u64() >= Some(10), "{stream}: {summary}");
    }
}

#[test]
fn constant_change_leaves_nothing_behind() {
    for how in ["instantiate", "update", "set"] {
        let (scheduled, arguments) = (Scheduled::shared("gated", ""), format!("churn {how} 2000 3 70"));
        let (outcome, native) = (graphs(scheduled.runner(""), &arguments).succeeds(), native(&arguments));
        assert_eq!(
            (outcome.stdout, outcome.stderr.lines().last()),
            (native.stdout, native.stderr.lines().last()),
            "{how}"
        );
    }
}

#[test]
fn programmatic_dependent_launches_overlap_between_gates() {
    let chain = "api chained repeat 200 [mix 100]";
    for work in [chain.to_owned(), format!("capture global {chain} end-capture replay")] {
        let scheduled = Scheduled::shared("gated", "");
        let again = if work == chain { chain } else { "replay" };
        // The flag keeps a slow launching thread from leaving gaps.
        scheduled
            .matches_native(&format!("gpu 0 stream 1 {work} check {again} check wait-flag {again} set-flag 1 check"));
        let operations = scheduled.machine.operations();
        let kernels: Vec<_> = operations.iter().filter(|operation| operation.busy > 0).skip(400).collect();
        let overlapped = kernels.windows(2).filter(|pair| pair[0].overlaps(pair[1])).count();
        assert!((160..195).contains(&overlapped), "{work}: {overlapped} of 199 overlapped");
    }
}
