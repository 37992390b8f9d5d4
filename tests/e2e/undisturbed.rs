//! The sandbox and its compiler leave the application's signals, stacks, children and descriptors alone.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Signal, kill_process};

use crate::harness::{Machine, Process, Start, compile, wait_for, wait_until};
use crate::wat_policy::{self, assert_says, save};

pub static SENSITIVE: LazyLock<PathBuf> =
    LazyLock::new(|| compile("sensitive", "workload", "*.c ../sensitive/sensitive.c -lm -l:libcuda.so.1"));

/// With a cache of its own, so that each new policy is compiled.
fn start(machine: &Machine, policy: &[u8], script: &str, environment: &[(&str, &str)]) -> Process {
    save(machine, "policy.wasm", policy);
    let mut command = machine.runner("--policy policy.wasm");
    command.env("CUGATE_CACHE", machine.path("cache")).envs(environment.iter().copied());
    command.arg(&*SENSITIVE).arg(script).start()
}

#[test]
fn traps_reach_no_signal_handler_and_need_no_stack() {
    let work = "stream 1 repeat 10 [mix 5] check";
    for (name, cause) in
        [("recursion", "overflowed its stack"), ("wild-store", "out of bounds"), ("panic", "explode"), ("divide", "")]
    {
        for script in [
            format!("gpu 0 {work}"),
            format!("gpu 0 small-thread [bind {work}] join"),
            format!("small-thread [gpu 0 {work}] join"),
        ] {
            let outcome = start(&Machine::new(), &wat_policy::load(name), &script, &[]).succeeds();
            assert_eq!(outcome.stdout, "undisturbed\n");
            assert_says(&outcome.stderr, &[cause]);
        }
    }
}

#[test]
fn the_compiler_is_no_child_of_the_application() {
    for environment in [&[][..], &[("IGNORE_CHILDREN", "1")]] {
        let machine = Machine::new();
        let mut client = start(
            &machine,
            &wat_policy::harmless("first"),
            "gpu 0 mix 5 say ready until-line [mix 50 check]",
            environment,
        );
        client.wait_for_stdout("ready");
        save(&machine, "policy.wasm", &wat_policy::harmless("second"));
        client.wait_for_stderr("policy second is active");
        assert_eq!(client.succeeds().stdout, "ready\nundisturbed\n");
    }
}

#[test]
fn reloading_survives_a_program_that_closes_every_descriptor() {
    let machine = Machine::new();
    let script = "gpu 0 mix 5 check say ready await-line close-descriptors open-decoys say closed await-line mix 5 check check-decoys";
    let mut client = start(&machine, &wat_policy::harmless("first"), script, &[]);
    for (progress, name) in [("ready", "second"), ("closed", "third")] {
        client.wait_for_stdout(progress);
        save(&machine, "policy.wasm", &wat_policy::harmless(name));
        client.wait_for_stderr(&format!("policy {name} is active"));
        client.send_line();
    }
    assert!(!client.succeeds().stderr.contains("panic"));
}

/// The folder in /proc of a live compiler that works in this machine's cache.
fn compiler(machine: &Machine) -> Option<PathBuf> {
    let cache = machine.path("cache/compiled");
    let works_here = |folder: &PathBuf| {
        fs::read_to_string(folder.join("cmdline")).is_ok_and(|line| line.contains(cache.to_str().unwrap()))
    };
    fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).find(works_here)
}

#[test]
fn the_compiler_inherits_nothing_and_ends_with_the_application() {
    for killed in [false, true] {
        let machine = Machine::new();
        let script = "gpu 0 mix 5 open-decoys pid await-line fork [say child] reap mix 5 check";
        let mut client =
            start(&machine, &wat_policy::harmless("first"), script, &[("IGNORE_CHILDREN", "1"), ("SECRET", "1")]);
        let pid = client.workload_pid();
        save(&machine, "policy.wasm", &wat_policy::slow_to_compile());
        let process = wait_for("the compiler", || compiler(&machine));

        let environment = fs::read_to_string(process.join("environ")).unwrap();
        assert!(!environment.contains("LD_PRELOAD") && !environment.contains("SECRET"), "{environment}");
        let open = fs::read_dir(process.join("fd")).unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let open: Vec<_> = open.collect();
        assert!(open.len() < 8 && open.iter().all(|file| !file.to_string_lossy().contains("deleted")), "{open:?}");

        if killed {
            kill_process(pid, Signal::KILL).unwrap();
        } else {
            client.send_line();
        }
        // Before the harness kills the process group.
        wait_until("the compiler to end", || compiler(&machine).is_none());
        assert_eq!(client.finish().status.success(), !killed);
    }
}
