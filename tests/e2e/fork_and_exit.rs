//! Forks, exits and signals at awkward moments.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::*;
use crate::scheduled::Scheduled;
use crate::wat_policy;

#[test]
fn children_forked_before_init_are_scheduled() {
    let script = "route resolver repeat 3 [fork [gpu 0 repeat 10 [mix 50] check]] gpu 0 repeat 10 [mix 50] check reap";
    for scheduled in Scheduled::each() {
        let summary = scheduled.matches_native(script);
        assert_eq!([&summary["launches"], &summary["processes"]], [40, 4], "{}", scheduled.name);
    }
}

#[test]
fn children_forked_after_init_get_the_drivers_error_and_disturb_nothing() {
    let script = "gpu 0 thread [bind stream 1 repeat 2000 [mix 20] check] \
                  repeat 20 [mix 100 fork [try [spin 1] try [sync] hint from child] reap] join mix 5 check";
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], 2021, "{}", scheduled.name);
    }
}

#[test]
fn a_child_that_outlives_its_parent_does_not_keep_the_client() {
    let scheduled = Scheduled::shared("gated", "");
    let mut command = scheduled.runner("");
    command.args(["sh", "-c", r#""$0" gpu 0 mix 5 check fork [sleep 600000000] say gone exit 0; read line; true"#]);
    let mut job = command.arg(workload()).start();
    job.wait_for_stdout("gone");
    wait_until("the client to leave", || !scheduled.machine.status().unwrap().to_string().contains("\"queues\""));
    job.succeeds();
}

#[test]
fn a_fork_from_inside_init() {
    for scheduled in Scheduled::each() {
        scheduled.run("route resolver gpu 0 mix 5 check").env("CUGATE_SIM_FORK", "1").succeeds();
        assert_eq!(scheduled.summary()["launches"], 1, "{}", scheduled.name);
    }
}

#[test]
fn forks_during_reloads() {
    let scheduled = Scheduled::embedded("ask");
    let mut client =
        scheduled.run("gpu 0 mix 5 say ready until-line [mix 5 fork [try [spin 1]] reap sleep 1000] check").start();
    client.wait_for_stdout("ready");
    for name in ["second", "third", "fourth"] {
        std::fs::write(scheduled.machine.path("policy.wasm"), wat_policy::harmless(name)).unwrap();
        client.wait_for_stderr(&format!("policy {name} is active"));
    }
    client.succeeds();
    assert_eq!(scheduled.summary()["reloads"], 3);
}

#[test]
fn launches_from_exit_handlers_and_thread_destructors() {
    let work = "bind stream per-thread mix 5 check stream 1 mix 5 check say ran";
    let script =
        format!("at-exit [gpu 0 {work}] gpu 0 at-exit [{work}] thread [bind mix 5 at-thread-exit [{work}]] join");
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(&script)["launches"], 7, "{}", scheduled.name);
    }
}

/// A job whose work is held, and one whose work is behind a gate.
fn stopped_jobs(script: &str) -> [(Process, Scheduled); 2] {
    let cases =
        [(Scheduled::embedded("closed"), "--max-hold 10m"), (Scheduled::shared("closed", "--max-hold 10m"), "")];
    cases.map(|(scheduled, flags)| {
        let mut client = scheduled.runner(flags).arg(workload()).arg(script).start();
        client.wait_for_stdout("waiting");
        (client, scheduled)
    })
}

#[test]
fn an_exit_while_held_or_gated_keeps_its_status() {
    for (client, scheduled) in
        stopped_jobs("gpu 0 thread [bind mix 5 sync sleep 600000000] sleep 100000 say waiting exit 42")
    {
        assert_eq!(client.finish().status.code(), Some(42), "{}", scheduled.name);
    }
}

#[test]
fn ctrl_c_while_held_or_gated() {
    for (client, scheduled) in stopped_jobs("gpu 0 thread [sleep 100000 say waiting] mix 5 sync") {
        client.signal_group(Signal::INT);
        assert_eq!(client.finish().status.signal(), Some(Signal::INT.as_raw()), "{}", scheduled.name);
    }
}

#[test]
fn a_program_closes_every_descriptor_and_reuses_the_numbers() {
    let work = "repeat 10 [repeat 20 [mix 100] check sleep 5000]";
    for scheduled in Scheduled::each() {
        scheduled.run(&format!("gpu 0 {work} close-descriptors open-decoys {work} check-decoys")).succeeds();
        assert_eq!(scheduled.summary()["launches"], 400, "{}", scheduled.name);
        scheduled.run(&format!("close-descriptors open-decoys gpu 0 {work} check-decoys")).succeeds();
        assert_eq!(scheduled.summary()["launches"], 200, "{}", scheduled.name);
    }
}
