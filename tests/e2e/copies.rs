//! The newer calls that copy are scheduled as copies.

use crate::harness::*;
use crate::scheduled::Scheduled;

const CALLS: [&str; 4] = ["attributes", "layers", "fabric", "decompress"];

#[test]
fn each_is_counted_by_every_route_and_twin() {
    let scheduled = Scheduled::embedded("ask");
    for call in CALLS {
        for prefix in ["route dlsym", "route resolver", "per-thread route dlsym", "per-thread route resolver"] {
            let stream = if prefix.starts_with("per-thread") { "default" } else { "1" };
            let script = format!("{prefix} gpu 0 stream {stream} allocate plain 1 fill copy-by {call} sync read-back");
            assert_eq!(scheduled.matches_native(&script)["copies"], 2, "{script}");
        }
    }
}

#[test]
fn each_waits_while_its_job_is_closed() {
    for call in CALLS {
        let scheduled = Scheduled::shared("closed", "--max-hold 10m");
        let copies = || scheduled.machine.operations().iter().filter(|operation| operation.kind == "copy").count();
        let mut client = scheduled.run(&format!("gpu 0 stream 1 allocate plain 1 copy-by {call} sync")).start();
        let waits =
            || scheduled.machine.status().is_some_and(|status| status["gpus"][0]["jobs"][0]["state"] == "waiting");
        client.wait_until("the copy to be stopped", |_| waits());
        assert_eq!(copies(), 0, "{call}");
        scheduled.set_mode("open");
        client.succeeds();
        assert_eq!(copies(), 1, "{call}");
    }
}
