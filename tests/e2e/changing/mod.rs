//! Changing the policy on a live machine: fallback, history, trials and shadows, and a choice that lasts.

mod fallback;
mod folder;
mod history;
mod lasting;
pub mod operator;
mod trying;

use serde_json::Value;

use crate::harness::*;
use crate::wat_policy::{self, save};

/// `check` fails the client if a launch was lost, repeated or reordered.
const BUSY: &str = "gpu 0 stream 1 until-line [repeat 10 [mix 200] check sleep 1000]";

/// Logs as it starts, and traps whenever work finishes.
fn buggy() -> Vec<u8> {
    let hooks = r#"(data (i32.const 1024) "buggy was here")
        (func $job-joined (type $job-joined) (call $host.log (i32.const 1024) (i32.const 14)))
        (func $completed (type $completed) unreachable)"#;
    wat_policy::build("buggy", hooks)
}

/// A machine with `buggy.wasm` and `good.wasm`.
pub fn machine() -> Machine {
    let machine = Machine::new();
    save(&machine, "buggy.wasm", &buggy());
    save(&machine, "good.wasm", &wat_policy::harmless("good"));
    machine
}

/// The arbiter may be putting it back meanwhile, so it is moved away in one step.
fn lose_folder(machine: &Machine) {
    std::fs::rename(machine.path("run"), machine.path("lost")).unwrap();
    // A write that was under way may add a file.
    wait_until("the folder to go", || std::fs::remove_dir_all(machine.path("lost")).is_ok());
}

pub fn start_job(machine: &Machine, name: &str, flags: &str) -> Process {
    let job = machine.run(&format!("--name {name} {flags}"), BUSY).start();
    wait_until_scheduled(machine, name);
    job
}

fn wait_until_scheduled(machine: &Machine, name: &str) {
    machine.wait_for_job(name, |job| job["usage"]["launches"] != 0);
}

/// Waits until the policy of this name is in force for this cause, and gives the status.
#[track_caller]
pub fn wait_for_policy(machine: &Machine, name: &str, cause: &str) -> Value {
    let is_it = |term: &Value| term["name"] == name && term["cause"] == cause && term["ending"].is_null();
    wait_for(&format!("{name} by {cause}"), || machine.status().filter(|status| is_it(&status["term"])))
}

pub fn history(machine: &Machine) -> Vec<Value> {
    let printed: Value = serde_json::from_str(&machine.cugate("policy history --json").succeeds().stdout).unwrap();
    printed["history"].as_array().unwrap().clone()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

#[track_caller]
fn assert_refused(machine: &Machine, arguments: &str, cause: &str) {
    let outcome = machine.cugate(arguments).finish();
    assert!(!outcome.status.success() && outcome.stderr.contains(cause), "{arguments}: {outcome:?}");
}
