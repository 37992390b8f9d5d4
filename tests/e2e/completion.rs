//! A call that returns shows only that the work it waited for has finished, and no other.

use std::ffi::OsString;

use crate::harness::*;
use crate::scheduled::Scheduled;

/// At `hint at waiting` one launch is behind the flag, and `finished` others may have been reported. After a line the
/// script must set the flag and wait for another.
#[track_caller]
fn assert_one_launch_waits(scheduled: &Scheduled, mut client: Process, finished: u64) {
    let job = scheduled.job_at("waiting");
    assert!(job["state"] == "running" && job["usage"]["launches"].as_u64() <= Some(finished), "{job:#}");
    client.send_line();
    scheduled.machine.wait_for_job("job", |job| job["state"] == "idle" && job["usage"]["launches"] == finished + 1);
    client.succeeds();
}

#[test]
fn a_synchronous_copy_does_not_finish_what_another_thread_launched_meanwhile() {
    let late_return = compile("late_return.so", "lookup", "-shared -fPIC late_return.c");
    let mut preload = OsString::from("LD_PRELOAD=");
    preload.push(std::env::join_paths([library(), &late_return]).unwrap());
    let script = "gpu 0 thread [bind allocate plain 1 read-back] await-line wait-flag mix 5 say launched \
                  join hint at waiting await-line set-flag 1 check await-line";
    let scheduled = Scheduled::shared("open", "");
    let mut client = scheduled.runner("").arg("env").arg(preload).arg(workload()).arg(script).start();
    client.wait_for_stdout("copied");
    client.send_line();
    client.wait_for_stdout("launched");
    std::fs::write(scheduled.machine.path("return"), "").unwrap();
    assert_one_launch_waits(&scheduled, client, 1);
}

/// Event 0 is recorded behind a launch that waits, and `reuse` gives its handle another meaning.
#[track_caller]
fn assert_the_event_forgets_its_stream(reuse: &str) {
    let scheduled = Scheduled::shared("open", "");
    let script = format!(
        "gpu 0 stream 1 wait-flag mix 5 record 0 {reuse} sync-event 0 hint at waiting await-line set-flag 1 check await-line"
    );
    assert_one_launch_waits(&scheduled, scheduled.run(&script).start(), 0);
}

#[test]
fn a_new_event_with_a_destroyed_ones_handle_finishes_nothing() {
    assert_the_event_forgets_its_stream("destroy-event 0 create-event 0");
}

#[test]
fn an_event_recorded_again_on_an_idle_context_finishes_nothing() {
    assert_the_event_forgets_its_stream("green 0 record-context 0");
}
