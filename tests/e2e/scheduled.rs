//! Machines whose jobs are kept in one mode, so that a case can run under each way of enforcing.

use std::process::Command;

use serde_json::Value;

use crate::harness::*;
use crate::wat_policy;

/// Writes `policy.wasm`, which sets a job's mode to what this Wasm expression gives, and logs hints.
fn write_policy(machine: &Machine, mode: &str) {
    let set = format!("(call $host.set-job-mode (local.get 0) {mode})");
    let hooks = format!(
        "(func $job-joined (type $job-joined) {set}) (func $job-changed (type $job-changed) {set})
         (func $hint (type $hint) (call $host.log (local.get 1) (local.get 2)) (call $host.log (local.get 3) (local.get 4)))"
    );
    std::fs::write(machine.path("policy.wasm"), wat_policy::build("fixed", &hooks)).unwrap();
}

pub struct Scheduled {
    /// Says which case failed.
    pub name: String,
    flags: String,
    pub arbiter: Option<Process>,
    pub machine: Machine,
}

impl Scheduled {
    /// `mode` is open, gated, closed or ask.
    pub fn embedded(mode: &str) -> Self {
        let machine = Machine::new();
        write_policy(&machine, &format!("(i32.const {})", number(mode)));
        Self { name: format!("embedded, {mode}"), flags: "--policy policy.wasm".into(), arbiter: None, machine }
    }

    /// The job starts in `mode`, and [`Self::set_mode`] changes that. `flags` are the arbiter's.
    pub fn shared(mode: &str, flags: &str) -> Self {
        let machine = Machine::new();
        write_policy(&machine, "(local.get 4)");
        let arbiter = Some(machine.serve(&format!("--policy policy.wasm {flags}")));
        Self { name: format!("shared, {mode}"), flags: format!("--priority {}", number(mode)), arbiter, machine }
    }

    /// Every mode in which work runs, in both placements.
    pub fn each() -> impl Iterator<Item = Self> {
        let modes = ["open", "gated", "ask"].into_iter();
        modes.clone().map(Self::embedded).chain(modes.map(|mode| Self::shared(mode, "")))
    }

    pub fn set_mode(&self, mode: &str) {
        self.machine.cugate(&format!("set job priority={}", number(mode))).succeeds();
    }

    /// `cugate run … --` for a job named `job`, with a summary.
    pub fn runner(&self, flags: &str) -> Command {
        self.machine.runner(&format!("{} --name job --summary summary.json {flags}", self.flags))
    }

    pub fn run(&self, script: &str) -> Command {
        let mut command = self.runner("");
        command.arg(workload()).arg(script);
        command
    }

    pub fn summary(&self) -> Value {
        self.machine.json("summary.json")
    }

    /// The script must print what it does without cugate, in silence. Returns the summary.
    #[track_caller]
    pub fn matches_native(&self, script: &str) -> Value {
        let (native, scheduled) = (Machine::new().native(script).succeeds(), self.run(script).succeeds());
        assert_eq!((scheduled.stdout, scheduled.stderr), (native.stdout, native.stderr), "{}: {script}", self.name);
        let summary = self.summary();
        assert_eq!(summary["watchdog_hits"], 0, "{}: {script}", self.name);
        summary
    }

    /// The job's status once the arbiter has everything that the client reported before `hint at MARK`.
    #[track_caller]
    pub fn job_at(&self, mark: &str) -> Value {
        wait_for(&format!("the hint `{mark}`"), || {
            let gpu = &self.machine.status()?["gpus"][0];
            gpu["policy"]["log"].as_array()?.contains(&mark.into()).then(|| gpu["jobs"][0].clone())
        })
    }
}

#[track_caller]
pub fn same_in_every_mode(script: &str, launches: u64) {
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], launches, "{}", scheduled.name);
    }
}

/// After `setup`, kernels get gates, stop at a closed one while their thread runs on, and are counted and charged.
#[track_caller]
pub fn assert_gated_and_charged(setup: &str, variables: &[(&str, &str)]) {
    let scheduled = Scheduled::shared("gated", "--max-hold 10m");
    let ran = |kind: &str| scheduled.machine.operations().iter().filter(|operation| operation.kind == kind).count();
    let script = format!("{setup} mix 200 check say ready await-line repeat 100 [mix 200] say ahead check await-line");
    let mut client = scheduled.run(&script).envs(variables.iter().copied()).start();
    client.wait_for_stdout("ready");
    assert_eq!(ran("wait"), 1, "{setup}: the gates before the first kernel");

    scheduled.set_mode("closed");
    client.send_line();
    client.wait_for_stdout("ahead");
    scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
    assert_eq!(ran("kernel"), 1, "{setup}: the kernels that ran");

    scheduled.set_mode("gated");
    let job = scheduled.machine.wait_for_job("job", |job| job["usage"]["launches"] == 101);
    assert_eq!(client.succeeds().stderr, "");
    let summary = scheduled.summary();
    assert_eq!([&summary["launches"], &summary["gates"]], [101, ran("wait")], "{setup}");
    for charged in [&job["usage"]["gpu_time_ns"], &summary["gpu_time_ns"]] {
        assert!(charged.as_u64() > Some(100 * 170_000), "{setup}: 20.2 ms of kernels were charged {charged} ns");
    }
}

/// A mode's number in the interface. In the shared placement it is given as the job's priority.
fn number(mode: &str) -> usize {
    ["open", "gated", "closed", "ask"].iter().position(|&name| name == mode).unwrap()
}
