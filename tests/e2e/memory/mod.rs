//! Device memory, and the cap on it.

mod allocators;
mod changes;
mod membership;
mod reserves;
mod strict;
mod views;

use crate::harness::*;

const MIB: u64 = 1 << 20;
/// The simulated GPU's size, in MiB.
const CARD: u64 = 80 << 10;

/// What the simulated GPU really has in use, in MiB.
fn on_card(machine: &Machine) -> u64 {
    machine.native("nvml").succeeds().numbers("used")[0]
}

/// Waits until the client has printed this many lines that start with `label`.
#[track_caller]
fn wait_for_lines(client: &mut Process, label: &str, count: usize) {
    client.wait_until(&format!("{count} lines of `{label}`"), |client| client.numbers(label).len() >= count);
}
