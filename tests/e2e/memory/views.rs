//! What a program is told of the GPU's memory.

use super::CARD;
use crate::harness::*;
use crate::scheduled::Scheduled;

const ASK: &str = "total-memory memory-info nvml";

#[test]
fn every_call_shows_the_cap_and_the_jobs_own_use() {
    let machine = Machine::new();
    let mut neighbour = machine.native("gpu 0 allocate plain 512 say ready await-line").start();
    neighbour.wait_for_stdout("ready");
    for (flags, route) in [("", "link"), ("", "dlsym"), ("--policy fifo", "resolver")] {
        let outcome =
            machine.run(&format!("{flags} --memory 4GiB"), &format!("route {route} gpu 0 allocate plain 96 {ASK}"));
        let expected = "total 4096\nmemory 4000 of 4096\nused 96 free 4000 of 4096\n";
        assert_eq!({ outcome }.succeeds().stdout, expected, "{flags} {route}");
    }
}

#[test]
fn the_calls_for_mig_and_confidential_computing_show_it_too() {
    let outcome = Machine::new().run("--memory 4GiB", "gpu 0 allocate plain 96 nvml-others").succeeds();
    assert_eq!(outcome.stdout, "instance 4096 protected 4096 unprotected 0\nused 96 free 4000 of 4096\n");
}

#[test]
fn a_process_with_no_context_sees_the_cap_and_what_the_others_hold() {
    let machine = Machine::new();
    let script = r#"mkfifo in; "$0" 'gpu 0 allocate plain 96 say ready await-line' <in | {
        exec 3>in; read -r _; "$0" nvml; "$0" 'init total-memory'; }; "$0" nvml"#;
    let outcome = machine.runner("--memory 4GiB").args(["sh", "-c", script]).arg(workload()).succeeds();
    assert_eq!(outcome.stdout, "used 96 free 4000 of 4096\ntotal 4096\nused 0 free 4096 of 4096\n");
}

#[test]
fn free_memory_is_never_more_than_the_card_has() {
    let machine = Machine::new();
    let mut neighbour =
        machine.native(&format!("gpu 0 allocate physical {} say ready await-line", CARD - 1000)).start();
    neighbour.wait_for_stdout("ready");
    assert_eq!(machine.run("--memory 4GiB", "nvml").succeeds().stdout, "used 0 free 1000 of 4096\n");
}

#[test]
fn a_cap_above_the_cards_size_does_not_enlarge_it() {
    let script = format!("gpu 0 allocate plain 96 {ASK} try [allocate physical {CARD}]");
    let (outcome, free) = (Machine::new().run("--memory 1TiB", &script).succeeds(), CARD - 96);
    assert_eq!(
        outcome.stdout,
        format!("total {CARD}\nmemory {free} of {CARD}\nused 96 free {free} of {CARD}\nstatus 2\n")
    );
}

#[test]
fn a_percentage_is_of_the_card() {
    let outcome = Machine::new().run("--memory 12.5%", "nvml init total-memory").succeeds();
    assert_eq!(outcome.stdout, "used 0 free 10240 of 10240\ntotal 10240\n");
}

#[test]
fn without_a_cap_nothing_changes() {
    for scheduled in [Scheduled::embedded("open"), Scheduled::shared("gated", "")] {
        scheduled.matches_native(&format!("nvml gpu 0 allocate plain 96 {ASK} nvml-others"));
    }
}
