//! Running work that waits for a later launch: no bundled policy keeps that launch back for long.
//!
//! `--max-hold` is longer than a test may take, so only the policy's own rule can end a stall. The unit tests under
//! policies/ check how soon it does, in virtual time.

use crate::harness::*;

#[track_caller]
fn finishes_under_every_policy(script: &str) {
    let script = format!("gpu 0 {script} count");
    let native = Machine::new().native(&script).succeeds().stdout;
    // By default no job is capped, an arbiter ranks no streams, and the minimum share ends a stall after a second.
    let variants = ["limit --set limit=50%", "priority --set streams=on --set min-share=0%"];
    for policy in cugate_wasm::BUNDLED.iter().map(|(name, _)| *name).chain(variants) {
        let (machine, flags) = (Machine::new(), format!("--policy {policy} --max-hold 10m"));
        assert_eq!(machine.run(&flags, &script).succeeds().stdout, native, "{policy}, embedded");
        let _arbiter = machine.serve(&flags);
        assert_eq!(machine.run("", &script).succeeds().stdout, native, "{policy}, shared");
    }
}

#[test]
fn a_kernel_spins_until_a_later_one_runs() {
    finishes_under_every_policy("stream 1 await mix 1 stream 2 repeat 1000 [mix 1] raise check stream 1 check");
}

#[test]
fn kernels_on_many_streams_spin_until_the_last_one_runs() {
    let spinners: String = (1..8).map(|stream| format!("stream {stream} await mix 1 ")).collect();
    let checks: String = (1..8).map(|stream| format!("stream {stream} check ")).collect();
    finishes_under_every_policy(&format!("{spinners} stream 8 raise sync {checks}"));
}

#[test]
fn a_kernel_spins_until_one_of_a_lower_priority_runs() {
    finishes_under_every_policy(
        "priority -1 stream 1 await mix 1 sleep 20000 priority 0 stream 2 repeat 20 [mix 1] raise check stream 1 check",
    );
}

#[test]
fn a_launching_thread_has_a_lock_that_a_callback_needs() {
    for priority in [0, -1] {
        finishes_under_every_policy(&format!(
            "lock priority {priority} stream 1 callback mix 5 sleep 20000 \
             priority 0 stream 2 repeat 20 [mix 5] unlock check stream 1 check"
        ));
    }
}

#[test]
fn a_kernel_waits_for_the_host_while_more_launches_follow_on_its_stream() {
    finishes_under_every_policy("stream 1 await repeat 200 [mix 50] set-flag 1 check");
}
