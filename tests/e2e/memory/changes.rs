//! Changing a cap, and what users are told of it.

use rustix::process::Signal;

use super::{MIB, wait_for_lines};
use crate::harness::*;

#[test]
fn a_cap_is_raised_lowered_and_removed_while_the_job_runs() {
    let machine = Machine::new();
    let script = "gpu 0 allocate plain 64 repeat 4 [memory-info try [allocate plain 64] round-trip await-line]";
    let mut job = machine.run("--name job --memory 100MiB", script).start();
    for (step, (size, is_below)) in [("1GiB", false), ("96MiB", true), ("", false)].into_iter().enumerate() {
        wait_for_lines(&mut job, "status", step + 1);
        machine.wait_for_job("job", |job| job["usage"]["memory_bytes"] == 64 * MIB * (step as u64 + 1).min(2));
        let said = machine.cugate(&format!("set job memory={size}")).succeeds().stderr;
        let expected = ["holds 128.0 MiB", "cap of 96.0 MiB", "nothing is taken away", "allocations fail"];
        assert!(if is_below { expected.iter().all(|text| said.contains(text)) } else { said.is_empty() }, "{said}");
        job.send_line();
    }
    let expected = "memory 36 of 100\nstatus 2\nmemory 960 of 1024\nstatus 0\nmemory 0 of 96\nstatus 2\n\
                    memory 81792 of 81920\nstatus 0\n";
    assert_eq!(job.succeeds().stdout, expected);
}

#[test]
fn a_new_cap_counts_what_is_held_reaches_later_workers_and_outlasts_the_arbiter() {
    let machine = Machine::new();
    let arbiter = machine.serve("");
    let script = r#""$0" 'gpu 0 allocate async 64 await-line memory-info'; "$0" 'gpu 0 memory-info await-line'"#;
    let mut job = machine.runner("--name job").args(["sh", "-c", script]).arg(workload()).start();
    machine.wait_for_job("job", |job| job["usage"]["memory_bytes"] == 64 * MIB && job["memory_cap_bytes"].is_null());
    machine.cugate("set job memory=200MiB").succeeds();
    arbiter.signal(Signal::KILL);
    job.send_line();
    wait_for_lines(&mut job, "memory", 2);
    let _next = machine.serve("");
    machine.wait_for_job("job", |job| job["memory_cap_bytes"] == 200 * MIB);
    assert_eq!(job.succeeds().stdout, "memory 136 of 200\nmemory 200 of 200\n");
}

#[test]
fn a_percentage_makes_a_running_job_strict() {
    let machine = Machine::new();
    let script = "gpu 0 allocate plain 64 await-line memory-info";
    let job = machine.run("--name job --memory 1GiB", script).env("CUGATE_SIM_OVERHEAD", "1").start();
    machine.wait_for_job("job", |job| job["memory_strict"] == false && job["usage"]["memory_bytes"] == 64 * MIB);
    machine.cugate("set job memory=10%").succeeds();
    machine.wait_for_job("job", |job| job["memory_strict"] == true && job["memory_cap_bytes"] == 8192 * MIB);
    assert!(job.succeeds().numbers("memory")[0].abs_diff(8192 - 64 - 548) < 8);
}

#[test]
fn the_first_refusal_is_explained_and_all_are_counted() {
    let machine = Machine::new();
    let script = "fork [gpu 0 try [allocate plain 128]] reap gpu 0 allocate plain 64 repeat 2 [try [allocate async 48]] await-line";
    let job = machine.run("--name job --memory 100MiB", script).start();
    machine.wait_for_job("job", |job| job["memory_refusals"] == 3 && job["memory_cap_bytes"] == 100 * MIB);
    let table = machine.cugate("status").succeeds().stdout;
    assert!(["CAP", "REFUSED", "100.0 MiB"].iter().all(|text| table.contains(text)), "{table}");
    assert_eq!(
        job.succeeds().stderr,
        "cugate: out of memory by the job's cap of 100.0 MiB: it holds 0 B and asked for 128.0 MiB more; \
         raise the cap with --memory, or with `cugate set JOB memory=SIZE`\n"
    );
}

#[test]
fn a_bare_number_is_bytes_with_a_warning() {
    let machine = Machine::new();
    let mut preloaded = machine.native("gpu 0 try [allocate plain 1]");
    preloaded.env("LD_PRELOAD", library()).env("CUGATE_MEMORY", "8192").env("CUGATE_POLICY", "fifo");
    for mut command in [machine.run("--memory 8192", "gpu 0 try [allocate plain 1]"), preloaded] {
        let outcome = command.succeeds();
        assert_eq!(outcome.numbers("status"), [2]);
        assert_eq!(outcome.stderr.matches("a unit is probably missing, as in 8192MiB").count(), 1, "{outcome:?}");
    }
    let outcome = machine.run("--memory 1073741824", "gpu 0 memory-info").succeeds();
    assert_eq!([outcome.stdout, outcome.stderr], ["memory 1024 of 1024\n", ""]);
}

#[test]
fn a_bad_cap_is_refused_with_examples_and_changes_nothing() {
    let machine = Machine::new();
    let _job = machine.run("--name job --memory 1GiB", "gpu 0 allocate plain 2 await-line").start();
    machine.wait_for_job("job", |_| true);
    for (size, remedy) in [("lots", "such as"), ("150%", "from 0% to 100%"), ("4GiBs", "such as")] {
        for mut command in [
            machine.cugate(&format!("set job weight=7 memory={size}")),
            machine.run(&format!("--memory {size}"), "init"),
        ] {
            let outcome = command.finish();
            assert!(
                !outcome.status.success() && outcome.stderr.contains(size) && outcome.stderr.contains(remedy),
                "{outcome:?}"
            );
        }
    }
    let job = machine.wait_for_job("job", |_| true);
    assert_eq!([&job["memory_cap_bytes"], &job["weight"]], [1 << 30, 100]);
}
