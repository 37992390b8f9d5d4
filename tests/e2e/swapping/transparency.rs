//! A program cannot tell that its memory is ours, or that it moves.

use super::*;
use crate::wat_policy::assert_says;

fn without_pid(stdout: &str) -> &str {
    stdout.split_once('\n').unwrap().1
}

#[test]
fn threads_that_do_everything_during_moves_keep_every_byte() {
    for seed in 1..=4 {
        let machine = Machine::new();
        // The low one is closed much of the time.
        let _arbiter = machine.serve("--policy limit --max-hold 1min");
        let flags = format!("--swappable --name job {}", if seed % 2 == 0 { "--label limit=30%" } else { "" });
        let job = machine.runner(&flags).arg(client()).args(["random", &seed.to_string(), "4"]).start();
        machine.wait_for_job("job", |job| figure(job, "on_card_bytes") > 0);
        for _ in 0..12 {
            machine.cugate("evict job").succeeds();
            machine.cugate("restore job").succeeds();
        }
        assert_eq!(figure(&settled(&machine, "job"), "evictions"), 12);
        let outcome = job.succeeds();
        assert!(outcome.numbers("steps")[0] >= 800 && outcome.stderr.is_empty(), "{outcome:?}");
    }
}

#[test]
fn questions_and_mistakes_get_the_drivers_answers_wherever_the_memory_is() {
    let machine = Machine::new();
    let native = machine.command(client()).arg("questions").env("LD_LIBRARY_PATH", simulated_driver()).succeeds();
    for (flags, evicted) in [("", false), ("", true), ("--memory 1GiB --memory-strict", true)] {
        let mut job = machine.runner(&format!("--swappable --name job {flags}")).arg(client()).arg("questions").start();
        job.wait_for_stdout("ready");
        if evicted {
            machine.cugate("evict job").succeeds();
        }
        job.send_line();
        job.wait_for_stdout("reset\n");
        let is_empty =
            |job: &Value| ["on_card_bytes", "off_card_bytes", "host_bytes"].iter().all(|key| figure(job, key) == 0);
        machine.wait_for_job("job", |job| is_empty(job) && job["usage"]["memory_bytes"] == 0);
        assert_eq!(without_pid(&job.succeeds().stdout), without_pid(&native.stdout));
    }
}

#[test]
fn the_spare_fails_no_allocation_and_is_not_kept_without_need() {
    let machine = Machine::new();
    for (flags, script, free) in [
        ("", "allocate plain 24 memory-info allocate plain 1000 memory-info", &[998, 0][..]),
        ("", "allocate plain 1008 allocate array 16 memory-info", &[0]),
        ("", "allocate plain 24 free memory-info", &[1024]),
        ("--memory 512MiB --memory-strict", "allocate plain 256 memory-info allocate plain 256", &[256]),
    ] {
        let mut job = machine.run(&format!("--swappable {flags}"), &format!("gpu 0 {script}"));
        assert_eq!(job.env("CUGATE_SIM_MEMORY", "1GiB").succeeds().numbers("memory"), free, "{script}");
    }
}

#[test]
fn memory_that_a_stream_freed_long_ago_does_not_make_another_wait_for_its_later_work() {
    let script = "gpu 0 stream 1 allocate async 1 allocate async 80 free sleep 100000 wait-flag free \
                  stream 2 allocate async 80 sync set-flag 1";
    let machine = Machine::new();
    on_small_card(machine.run("--swappable", script)).succeeds();
}

#[test]
fn a_cap_counts_the_same_for_a_swappable_job() {
    let machine = Machine::new();
    for kind in KINDS {
        let script = format!(
            "gpu 0 allocate {kind} 64 memory-info try [allocate {kind} 64] free sync memory-info \
             allocate {kind} 96 memory-info"
        );
        let seen = |flags| machine.run(&format!("--memory 100MiB {flags}"), &script).succeeds().stdout;
        assert_eq!(seen("--swappable"), seen(""), "{kind}");
    }
}

#[test]
fn exported_memory_stays_on_the_card_and_other_sharing_names_the_flag() {
    let machine = Machine::new();
    let mut job = launch(&machine, "--swappable --name job", "share");
    job.wait_for_stdout("export");
    machine.cugate("evict job").succeeds();
    assert_eq!((on_card(&machine), figure(&settled(&machine, "job"), "off_card_bytes")), (6, 6 * MIB));
    let outcome = job.succeeds();
    assert_eq!((outcome.numbers("ipc"), outcome.numbers("export")), (vec![801], vec![0, 801]));
    assert_says(&outcome.stderr, &["cuIpcGetMemHandle", "--swappable", "off the card"]);
    let plain = launch(&machine, "", "share").succeeds();
    assert_eq!((plain.numbers("ipc"), plain.numbers("export")), (vec![0], vec![0, 0]));
}

#[test]
fn a_pool_reuses_what_another_stream_has_freed_and_waits_for_that_rather_than_pass_a_cap() {
    let machine = Machine::new();
    for (flags, most) in [("", 64), ("--memory 40MiB", 32)] {
        let outcome = machine.runner(&format!("--swappable {flags}")).arg(client()).arg("pipeline").succeeds();
        assert!(outcome.numbers("most")[0] <= most, "{outcome:?}");
    }
}

#[test]
fn a_process_on_two_gpus_leaves_both_and_copies_between_them() {
    let machine = Machine::new();
    let mut job =
        machine.runner("--swappable --name job").env("CUGATE_SIM_GPUS", "2").arg(client()).arg("two-gpus").start();
    job.wait_for_stdout("ready");
    assert_eq!(machine.cugate("evict job").succeeds().stdout.matches("4.0 MiB is off the card").count(), 2);
    machine.cugate("restore job").succeeds();
    ends_right(job);
}

#[test]
fn an_old_driver_runs_the_job_unswappable_and_says_so() {
    let machine = Machine::new();
    let mut command = machine.runner("--swappable");
    let outcome =
        ends_right(command.env("CUGATE_SIM_VERSION", "12040").arg(client()).args(["keep", "plain", "4096"]).start());
    assert_says(&outcome.stderr, &["--swappable does nothing", "12.5"]);
}

#[test]
fn a_move_gives_up_on_work_that_waits_for_a_held_launch_or_on_an_open_capture() {
    for (before, after) in
        [("await", "stream 1 raise sync-context"), ("capture global spin 10", "end-capture replay sync")]
    {
        let machine = Machine::new();
        let _arbiter = machine.serve("--max-hold 200ms");
        let script =
            format!("gpu 0 allocate plain 8 stream 1 spin 1 stream 0 {before} say ready await-line {after} round-trip");
        let mut job = machine.run("--swappable --name job", &script).start();
        job.wait_for_stdout("ready");
        assert_says(&machine.cugate("evict job").finish().stderr, &["did not end within --max-hold"]);
        job.succeeds();
    }
}
