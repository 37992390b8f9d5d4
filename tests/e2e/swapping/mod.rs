//! Moving jobs off the card and back.

mod by_hand;
mod failures;
mod policy;
mod transparency;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::*;

const MIB: u64 = 1 << 20;
/// The simulated GPU's size, in MiB.
const CARD: u64 = 128;
/// Two buffers of this many KiB do not fit together.
const LARGE: u64 = 80 << 10;
const KINDS: [&str; 5] = ["plain", "pitched", "async", "pool", "mapped"];

/// tests/clients/swapping.
fn client() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| compile("swapping", "swapping", "*.c -l:libcuda.so.1"));
    &PATH
}

fn on_small_card(mut command: Command) -> Command {
    command.env("CUGATE_SIM_MEMORY", format!("{CARD}MiB"));
    command
}

fn launch(machine: &Machine, flags: &str, arguments: &str) -> Process {
    on_small_card(machine.runner(flags)).arg(client()).args(arguments.split_whitespace()).start()
}

/// A `keep` or `busy` client, once it has its memory.
fn started(machine: &Machine, flags: &str, arguments: &str) -> Process {
    let mut job = launch(machine, flags, arguments);
    job.wait_for_stdout("status 0");
    job
}

/// Has a `keep` client work, and check its memory.
#[track_caller]
fn ask(job: &mut Process) {
    let round = job.numbers("round").len() + 1;
    job.send_line();
    job.wait_for_stdout(&format!("round {round}\n"));
}

#[track_caller]
fn ends_right(job: Process) -> Outcome {
    let outcome = job.succeeds();
    assert!(outcome.stdout.ends_with("right\n"), "{outcome:?}");
    outcome
}

/// What the simulated GPU really has in use, in MiB.
fn on_card(machine: &Machine) -> u64 {
    on_small_card(machine.native("nvml")).succeeds().numbers("used")[0]
}

fn figure(job: &Value, key: &str) -> u64 {
    job["swap"][key].as_u64().unwrap_or(0)
}

/// The `swap` part of a job's status, once no move is under way.
#[track_caller]
fn settled(machine: &Machine, name: &str) -> Value {
    machine.wait_for_job(name, |job| job["swap"].is_object() && job["swap"]["moving"].is_null())
}

fn policy_status(machine: &Machine) -> Value {
    machine.status().unwrap()["gpus"][0]["policy"].clone()
}
