//! `--cupti`, against stand-ins for CUPTI. tests/gpu checks the real one.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use cugate_trace::Record;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::scheduled::Scheduled;

/// What `made_up_cupti.c` reports.
const LAUNCHES: u64 = 20_000;

fn stand_in(name: &str) -> PathBuf {
    compile(&format!("{name}.so"), "", &format!("-shared -fPIC -Wl,-soname,libcupti.so.13 {name}.c"))
}

fn profiled(machine: &Machine, flags: &str, script: &str) -> Command {
    static MADE_UP: LazyLock<PathBuf> = LazyLock::new(|| stand_in("made_up_cupti"));
    let mut command = machine.run(&format!("--cupti {flags}"), script);
    command.env("LD_PRELOAD", &*MADE_UP);
    command
}

fn stop_once_the_job_has_left(machine: &Machine, arbiter: Process) {
    wait_until("the job to leave", || machine.status().is_some_and(|status| status["gpus"][0]["jobs"][0].is_null()));
    arbiter.signal(Signal::TERM);
    arbiter.finish();
}

#[test]
fn exact_times_replace_the_estimates_in_the_trace_of_the_job_and_in_that_of_the_arbiter() {
    let machine = Machine::new();
    let arbiter = machine.serve("--trace arbiter.json");
    profiled(&machine, "--trace job.json", "gpu 0 repeat 9 [mix 5] check").succeeds();
    stop_once_the_job_has_left(&machine, arbiter);
    for trace in ["job.json", "arbiter.json"] {
        let report = machine.report(trace);
        let figures = json!([report["launches"], report["estimated"], report["dropped"]]);
        assert_eq!(figures, json!([LAUNCHES, 0, 0]), "{trace}");
        assert_eq!(report["clients"][0]["gpu_time_ns"], LAUNCHES * 7000, "{trace}");
        let work = cugate_trace::read(machine.path(trace)).unwrap().into_iter();
        let on_time = work.filter(|work| matches!(work, Record::Work { issued, start, .. } if start - issued == 3000));
        assert_eq!(on_time.count() as u64, LAUNCHES, "{trace}");
        assert!(!std::fs::read_to_string(machine.path(trace)).unwrap().contains("overlapping"), "{trace}");
        assert_eq!(json!([report["api"][0]["name"], report["api"][0]["calls"]]), json!(["cudaLaunchKernel", LAUNCHES]));
    }
}

#[test]
fn the_calls_are_printed_only_when_no_trace_takes_them() {
    for (flags, printed) in [("", true), ("--trace trace.json", false)] {
        let machine = Machine::new();
        let _arbiter = machine.serve(flags);
        let outcome = profiled(&machine, "", "gpu 0 mix 5 check").succeeds();
        assert_eq!(outcome.stderr.contains("cudaLaunchKernel"), printed, "{outcome:?}");
    }
}

#[test]
fn what_a_stopped_arbiter_does_not_read_is_dropped_and_counted() {
    let machine = Machine::new();
    let arbiter = machine.serve("--trace trace.json");
    let script = "gpu 0 mix 5 check say ready await-line reset say flushed await-line";
    let mut job = profiled(&machine, "", script).start();
    job.wait_for_stdout("ready");
    arbiter.signal(Signal::STOP);
    job.send_line();
    job.wait_for_stdout("flushed");
    arbiter.signal(Signal::CONT);
    job.send_line();
    job.succeeds();
    stop_once_the_job_has_left(&machine, arbiter);
    let report = machine.report("trace.json");
    let [kept, dropped] = ["launches", "dropped"].map(|key| report[key].as_u64().unwrap());
    // The table of calls is one more record.
    let kept = kept + report["api"].as_array().unwrap().len() as u64;
    assert!(dropped > 0 && kept + dropped == LAUNCHES + 1, "{kept} kept, {dropped} dropped");
}

#[test]
fn scheduling_goes_on_when_cupti_is_absent_or_a_profiler_has_it() {
    for (library, mention) in [(PathBuf::new(), "CUPTI"), (stand_in("taken_cupti"), "profiler")] {
        let scheduled = Scheduled::embedded("ask");
        let mut command = scheduled.runner("--cupti --trace trace.json");
        command.arg(workload()).arg("gpu 0 repeat 9 [mix 5] check").env("LD_PRELOAD", library);
        let outcome = command.succeeds();
        assert_eq!(outcome.stderr.lines().filter(|line| line.contains(mention)).count(), 1, "{outcome:?}");
        assert_eq!(scheduled.summary()["launches"], 9);
    }
}
