//! The streams of green contexts are scheduled like any others, and one such context ends alone.

use serde_json::{Value, json};

use crate::harness::*;
use crate::scheduled::{Scheduled, assert_gated_and_charged, same_in_every_mode};

/// A driver whose `cuStreamGetCtx` refuses a green context's stream.
const OLDER_DRIVER: [(&str, &str); 1] = [("CUGATE_SIM_VERSION", "12050")];

#[test]
fn work_is_gated_and_charged_with_the_green_context_current() {
    for stream in ["1", "legacy", "per-thread"] {
        assert_gated_and_charged(&format!("gpu 0 green 0 bind-green stream {stream}"), &[]);
    }
}

#[test]
fn work_is_gated_and_charged_with_the_primary_or_nothing_current() {
    assert_gated_and_charged("gpu 0 green 0 stream 1", &[]);
    assert_gated_and_charged("gpu 0 load-library api library green 0 stream 1 unbind", &[]);
}

#[test]
fn work_is_gated_and_charged_on_an_older_driver() {
    assert_gated_and_charged("gpu 0 green 0 stream 1", &OLDER_DRIVER);
    assert_gated_and_charged("gpu 0 green 0 bind-green stream 1", &OLDER_DRIVER);
}

fn progress(job: &Value) -> Value {
    json!({"state": job["state"], "queues": job["clients"][0]["queues"], "launches": job["usage"]["launches"]})
}

#[test]
fn destroying_one_leaves_the_work_of_other_contexts_tracked() {
    let scheduled = Scheduled::shared("open", "");
    let blocked = "wait-flag repeat 10 [mix 5]";
    let script = format!(
        "gpu 0 stream 1 {blocked} green 1 stream 2 {blocked} green 0 stream 3 mix 5 check hint at before await-line \
         destroy-green hint at after await-line set-flag 1 stream 1 check stream 2 check hint at end await-line"
    );
    let mut client = scheduled.run(&script).start();
    let expected = [("before", "running", 3, 1), ("after", "running", 2, 1), ("end", "idle", 2, 21)];
    for (mark, state, queues, launches) in expected {
        let expected = json!({"state": state, "queues": queues, "launches": launches});
        if state == "idle" {
            scheduled.machine.wait_for_job("job", |job| job["state"] == state);
        } else {
            scheduled.machine.wait_for_job("job", |job| job["usage"]["launches"] != 0);
        }
        assert_eq!(progress(&scheduled.job_at(mark)), expected, "{mark}");
        client.send_line();
    }
    client.succeeds();
}

#[test]
fn memory_allocated_under_one_stays_counted_when_it_is_destroyed() {
    let scheduled = Scheduled::embedded("ask");
    let script = "gpu 0 green 0 bind-green allocate plain 64 bind destroy-green memory-info free memory-info";
    let outcome = scheduled.runner("--memory 100MiB").arg(workload()).arg(script).succeeds();
    assert_eq!(outcome.numbers("memory"), [36, 100]);
}

#[test]
fn results_are_the_same_in_every_mode() {
    let work = "repeat 10 [mix 100]";
    let round = format!(
        "green 0 stream 1 {work} record 0 bind-green stream legacy {work} check current bind \
         green none stream 2 wait-event 0 {work} green 0 stream 1 stream-context {work} sync-context verify \
         {work} destroy-green try [query] try [mix 1] try [destroy-stream]"
    );
    // The second green context gets the handles of the first.
    let again = round.replace("stream 1", "stream 3");
    same_in_every_mode(&format!("gpu 0 {round} {again} stream 2 {work} check"), 110);
}

#[test]
fn destroying_one_may_end_the_primary_context() {
    let work = "repeat 10 [mix 100]";
    same_in_every_mode(
        &format!(
            "gpu 0 stream 1 {work} green 0 stream 2 release {work} destroy-green try [sync-context] gpu 0 stream 1 {work} check"
        ),
        30,
    );
}
