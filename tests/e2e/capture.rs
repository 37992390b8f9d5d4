//! A capture gets nothing of ours and is never broken, and its graph's launches are scheduled.

use crate::harness::*;
use crate::scheduled::Scheduled;
use crate::wat_policy;

const MODES: [&str; 3] = ["global", "thread-local", "relaxed"];

#[test]
fn capture_with_work_pending_in_every_mode() {
    for scheduled in Scheduled::each() {
        for (mode, stream) in MODES.into_iter().zip(["blocking stream 1", "stream per-thread", "stream 1"]) {
            // The pause lets our helper threads meet the capture while they have work to look at.
            let script = format!(
                "gpu 0 repeat 5 [mix 2000] {stream} repeat 5 [mix 2000] capture {mode} repeat 20 [mix 200] sleep 30000 \
                 mix 1 end-capture repeat 3 [replay] check stream default check"
            );
            let summary = scheduled.matches_native(&script);
            assert_eq!([&summary["kernels"], &summary["graphs"]], [10, 3], "{}: {mode}", scheduled.name);
        }
    }
}

#[test]
fn a_stream_joins_a_capture_by_an_event() {
    let script = "gpu 0 stream 2 repeat 5 [spin 2000] stream 1 capture global mix 100 record 0 \
                  stream 2 wait-event 0 repeat 9 [spin 200] sleep 20000 record 1 \
                  stream 1 wait-event 1 mix 100 end-capture replay check stream 2 mix 1 check";
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], 7, "{}", scheduled.name);
    }
}

#[test]
fn another_thread_works_during_a_capture() {
    let script = "gpu 0 thread [bind capture-mode relaxed stream 1 repeat 30 [repeat 10 [mix 100] check]] \
                  stream 1 repeat 30 [capture global mix 10 sleep 500 mix 10 end-capture replay] check join";
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], 330, "{}", scheduled.name);
    }
}

#[test]
fn a_capture_that_the_application_breaks_gives_the_same_errors() {
    let script =
        "gpu 0 stream 1 capture global spin 1 try [sync] try [spin 1] try [end-capture] repeat 5 [mix 100] check";
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], 5, "{}", scheduled.name);
    }
}

#[test]
fn nothing_is_held_during_a_capture_and_the_graph_waits_its_turn() {
    let scheduled = Scheduled::shared("closed", "--max-hold 10m");
    let mut client = scheduled.run("gpu 0 stream 1 capture global repeat 9 [mix 5] end-capture replay check").start();
    client.wait_for_stdout("nodes 9");
    let job = scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    assert_eq!(job["usage"]["gpu_time_ns"], 0);
    assert!(scheduled.machine.operations().iter().all(|operation| operation.busy == 0));
    scheduled.set_mode("open");
    client.succeeds();
}

/// `capture` must print what it does without cugate, beside pending work and whatever the mode.
#[track_caller]
fn assert_left_alone(capture: &str, then: &str, graphs: u64) {
    for prefix in ["", "per-thread route resolver"] {
        for scheduled in Scheduled::each() {
            let script = format!("{prefix} gpu 0 stream 1 repeat 5 [mix 2000] {capture} {then} mix 5 check");
            let summary = scheduled.matches_native(&script);
            assert_eq!([&summary["kernels"], &summary["graphs"]], [6, graphs], "{}: {script}", scheduled.name);
        }
    }
    for scheduled in [Scheduled::embedded("closed"), Scheduled::shared("closed", "")] {
        let summary = scheduled.matches_native(&format!("gpu 0 stream 1 {capture}"));
        assert_eq!([&summary["launches"], &summary["held"], &summary["gates"]], [0; 3], "{}", scheduled.name);
    }
}

#[test]
fn a_recapture_is_left_alone() {
    let nodes = "repeat 9 [mix 200] sleep 30000 mix 1 end-capture";
    assert_left_alone(&format!("capture global {nodes} recapture global {nodes}"), "replay", 1);
}

#[test]
fn a_capture_to_a_graphics_command_list_is_left_alone() {
    assert_left_alone("capture-graphics repeat 9 [mix 200] sleep 30000 mix 1 end-graphics", "", 0);
}

#[test]
fn a_reload_during_a_capture() {
    for mode in MODES {
        let scheduled = Scheduled::embedded("ask");
        let script = format!(
            "gpu 0 stream 1 mix 100000 capture {mode} mix 5 say capturing await-line mix 5 end-capture replay check"
        );
        let mut client = scheduled.run(&script).start();
        client.wait_for_stdout("capturing");
        std::fs::write(scheduled.machine.path("policy.wasm"), wat_policy::harmless("second")).unwrap();
        client.wait_for_stderr("policy second is active");
        assert_eq!(client.succeeds().numbers("nodes"), [2]);
    }
}
