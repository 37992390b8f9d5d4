//! `--cupti`, against stand-ins for CUPTI. tests/gpu checks the real one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use cugate_core::{LaunchKind, Shape};
use cugate_ipc::page::PULSE_PERIOD;
use cugate_trace::Record;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::scheduled::Scheduled;

/// What `many_launches.c` reports.
const LAUNCHES: u64 = 20_000;

/// `others` are further source files.
fn stand_in(name: &str, others: &str) -> PathBuf {
    compile(&format!("{name}.so"), "cupti", &format!("-shared -fPIC -Wl,-soname,libcupti.so.13 {name}.c {others}"))
}

fn profiled(machine: &Machine, flags: &str, script: &str) -> Command {
    static MADE_UP: LazyLock<PathBuf> = LazyLock::new(|| stand_in("many_launches", "made_up.c"));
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
    let script = "gpu 0 stream 1 say ready await-line reset say flushed await-line gpu 0 mix 5 check await-line";
    let mut job = profiled(&machine, "--name job", script).start();
    job.wait_for_stdout("ready");
    machine.wait_for_job("job", |job| job["clients"][0]["queues"] == 1);
    // An arbiter that is stopped for long with a timer set drops its clients. With no work about, its last timer is the
    // pulse that follows a report, and it has handled that by the time it answers.
    std::thread::sleep(Duration::from_nanos(2 * PULSE_PERIOD));
    machine.status().unwrap();
    arbiter.signal(Signal::STOP);
    job.send_line();
    job.wait_for_stdout("flushed");
    arbiter.signal(Signal::CONT);
    job.send_line();
    // The report of this launch follows everything that was unsent.
    machine.wait_for_job("job", |job| job["usage"]["launches"] == 1);
    job.succeeds();
    stop_once_the_job_has_left(&machine, arbiter);
    let report = machine.report("trace.json");
    let [kept, dropped] = ["launches", "dropped"].map(|key| report[key].as_u64().unwrap());
    // The table of calls is one more record.
    let kept = kept + report["api"].as_array().unwrap().len() as u64;
    assert!(dropped > 0 && kept + dropped == LAUNCHES + 1, "{kept} kept, {dropped} dropped");
}

/// The work that `two_gpus.c` reports as the trace has it: the start of its GPU's UUID, its shape and its duration.
fn work_on_two_gpus() -> Vec<(String, Shape, u64)> {
    static TWO_GPUS: LazyLock<PathBuf> = LazyLock::new(|| stand_in("two_gpus", "made_up.c"));
    let machine = Machine::new();
    let mut command = machine.run("--cupti --trace trace.json", "gpu 0 mix 5 check gpu 1 mix 5 check");
    command.env("LD_PRELOAD", &*TWO_GPUS).env("CUGATE_SIM_GPUS", "2").succeeds();
    let (mut gpus, mut work) = (HashMap::new(), Vec::new());
    for record in cugate_trace::read(machine.path("trace.json")).unwrap() {
        match record {
            Record::Client { client, gpu, .. } => _ = gpus.insert(client, gpu),
            Record::Work { client, shape, duration, .. } => {
                work.push((gpus[&client][..12].into(), Shape::clone(&shape), duration))
            }
            _ => {}
        }
    }
    work
}

#[test]
fn work_on_a_stream_of_the_drivers_own_goes_to_its_gpu() {
    let work = work_on_two_gpus();
    let kernels = work.iter().filter(|(_, shape, _)| shape.kind == LaunchKind::Kernel);
    let kernels: Vec<_> = kernels.map(|(gpu, shape, _)| (gpu.as_str(), &*shape.name)).collect();
    assert_eq!(kernels, [("GPU-51b00000", "on_the_first"), ("GPU-51b00001", "on_the_second")]);
}

#[test]
fn a_peer_to_peer_copy_is_traced() {
    let work = work_on_two_gpus();
    let copies = work.iter().filter(|(_, shape, _)| shape.kind == LaunchKind::Copy);
    let copies: Vec<_> = copies.map(|(gpu, shape, duration)| (gpu.as_str(), shape.bytes, *duration)).collect();
    assert_eq!(copies, [("GPU-51b00001", 4096, 5000)]);
}

#[test]
fn scheduling_goes_on_when_cupti_is_absent_or_a_profiler_has_it() {
    for (library, mention) in [(PathBuf::new(), "CUPTI"), (stand_in("taken", ""), "profiler")] {
        let scheduled = Scheduled::embedded("ask");
        let mut command = scheduled.runner("--cupti --trace trace.json");
        command.arg(workload()).arg("gpu 0 repeat 9 [mix 5] check").env("LD_PRELOAD", library);
        let outcome = command.succeeds();
        assert_eq!(outcome.stderr.lines().filter(|line| line.contains(mention)).count(), 1, "{outcome:?}");
        assert_eq!(scheduled.summary()["launches"], 9);
    }
}
