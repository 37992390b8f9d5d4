//! The soak: `cargo test --release --test e2e soak -- --ignored --nocapture`.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::changing::machine;
use crate::changing::operator::Operator;
use crate::harness::*;

const CLIENTS: usize = 64;
/// The clients from here on are killed at random, and replaced.
const SURVIVORS: usize = 48;
const LAUNCHES: u64 = 10_000_000;
const SWAPS: u64 = 1000;
/// The longest that one policy is left in place.
const DWELL: Duration = Duration::from_millis(150);

/// `check` fails the client if a launch was lost, repeated or reordered.
const SCRIPT: &str = "gpu 0 stream 1 pid until-line [repeat 4 [repeat 124 [mix 2] check \
                      stream 2 allocate plain 1 mix 2 check free destroy-stream stream 1] count]";

struct Client {
    process: Process,
    pid: Pid,
}

impl Client {
    fn start(machine: &Machine, slot: usize) -> Self {
        let flags = format!("--priority {} --weight {} --summary {slot}.json", slot % 3, 50 + slot);
        // On a small machine, 64 clients would otherwise keep the swaps waiting for a processor.
        let mut command = machine.runner(&flags);
        let mut process =
            command.args(["nice", "-n19"]).arg(workload()).arg(SCRIPT).env_remove("CUGATE_SIM_LOG").start();
        Self { pid: process.workload_pid(), process }
    }

    fn launches(&self) -> u64 {
        assert!(!self.process.has_exited(), "a client died: {}", self.process.stderr());
        let output = self.process.stdout();
        output.lines().rev().find_map(|line| line.strip_prefix("launches ")?.parse().ok()).unwrap_or(0)
    }
}

/// Resident KiB, descriptors and threads, summed over processes.
fn footprint(pids: impl IntoIterator<Item = Pid>) -> [u64; 3] {
    pids.into_iter().fold([0; 3], |[memory, descriptors, threads], pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()).unwrap();
        let count = |folder| fs::read_dir(format!("/proc/{pid}/{folder}")).unwrap().count() as u64;
        [memory + resident.parse::<u64>().unwrap(), descriptors + count("fd"), threads + count("task")]
    })
}

fn assert_flat(who: &str, before: [u64; 3], after: [u64; 3]) {
    println!("{who}: resident KiB, descriptors and threads went from {before:?} to {after:?}");
    assert!(before.iter().zip(after).all(|(before, after)| after <= before + before / 10 + 4), "{who} grew");
}

#[test]
#[ignore = "takes minutes"]
fn soak() {
    let (machine, begun) = (machine(), Instant::now());
    let mut random = fastrand::Rng::with_seed(1);
    let mut operator = Operator::new(&machine, 1);
    let mut clients: Vec<_> = (0..CLIENTS).map(|slot| Client::start(&machine, slot)).collect();
    let survivors = |clients: &[Client]| footprint(clients[..SURVIVORS].iter().map(|client| client.pid));
    let total = |clients: &[Client]| clients.iter().map(Client::launches).sum::<u64>();
    let (mut client_kills, mut arbiter_kills, mut early_clients) = (0, 0, [0; 3]);
    // What the arbiter holds depends on the last few changes, so its peaks in the last two fifths are compared.
    let mut peaks = [[0; 3]; 2];

    for swap in 1..=SWAPS {
        operator.change();
        let swapped = Instant::now();
        while total(&clients) < swap * LAUNCHES / SWAPS && swapped.elapsed() < DWELL {
            std::thread::sleep(DWELL / 5);
        }
        if random.u8(..10) == 0 {
            let slot = random.usize(SURVIVORS..CLIENTS);
            clients[slot].process.signal_group(Signal::KILL);
            clients[slot] = Client::start(&machine, slot);
            client_kills += 1;
        }
        // One arbiter lives through the second half, so that its growth would show.
        if swap < SWAPS / 2 && random.u8(..40) == 0 {
            operator.crash_arbiter();
            arbiter_kills += 1;
        }
        if swap == SWAPS * 6 / 10 {
            early_clients = survivors(&clients);
        } else if swap > SWAPS * 6 / 10 {
            let peak = &mut peaks[usize::from(swap > SWAPS * 8 / 10)];
            peak.iter_mut().zip(footprint([operator.arbiter.pid()])).for_each(|(peak, now)| *peak = now.max(*peak));
        }
        if swap % 100 == 0 {
            println!("{swap} changes, {} launches, {:.0?}", total(&clients), begun.elapsed());
        }
    }
    while let before @ ..LAUNCHES = total(&clients) {
        wait_until("more launches", || total(&clients) > before + LAUNCHES / 100);
    }

    assert_flat("the surviving clients", early_clients, survivors(&clients));
    assert_flat("the arbiter", peaks[0], peaks[1]);
    operator.assert_in_force();
    let status = machine.status().unwrap();
    assert_eq!(status["gpus"][0]["jobs"].as_array().unwrap().len(), CLIENTS);
    assert_eq!(status["gpus"][0]["policy"]["health"]["faults"], 0);
    clients.iter_mut().for_each(|client| client.process.send_line());
    let mut launches = 0;
    for (slot, client) in clients.into_iter().enumerate() {
        let counted = client.process.succeeds().numbers("launches").pop().unwrap();
        assert_eq!(machine.json(&format!("{slot}.json"))["launches"], counted);
        launches += counted;
    }
    println!(
        "{launches} launches, {client_kills} clients and {arbiter_kills} arbiters killed, {:.0?}",
        begun.elapsed()
    );
}
