//! Nothing is lost, and nobody is stuck.

use std::time::Duration;

use rustix::process::{Signal, kill_process};

use super::*;
use crate::wat_policy::{WIT, assert_says, build_against, save};

fn misbehaving(machine: &Machine, name: &str) {
    let hooks = std::fs::read_to_string(repository(&format!("tests/policies/{name}.wat"))).unwrap();
    save(machine, "policy.wasm", &build_against(WIT, "swapping-policy", name, &hooks));
}

/// Two jobs that do not fit together, and spend half their time moving. Both keep allocating.
fn rivals(machine: &Machine, seed: u64) -> [Process; 2] {
    let holder = started(machine, "--swappable --name holder", &format!("busy plain {LARGE}"));
    let mut random = launch(machine, "--swappable --name random", &format!("random {seed} 3"));
    random.wait_until("a move", |_| figure(&machine.wait_for_job("holder", |_| true), "restores") > 0);
    [holder, random]
}

#[test]
fn jobs_finish_right_if_the_arbiter_or_the_policy_goes_at_any_point() {
    let mut random = fastrand::Rng::with_seed(15);
    for round in 0..15 {
        let machine = Machine::new();
        misbehaving(&machine, "evict-and-trap");
        let mut arbiter = machine.serve("--policy swap --set moving=50% --set idle=10ms");
        let jobs = rivals(&machine, round);
        std::thread::sleep(Duration::from_micros(random.u64(..200_000)));
        match round % 5 {
            0 => arbiter.signal(Signal::KILL),
            1 => arbiter.signal(Signal::STOP),
            2 => drop(machine.cugate("policy use priority").succeeds()),
            3 => drop(machine.cugate("policy use swap").succeeds()),
            _ => {
                // If a move is under way it traps on being told so, and never takes over.
                match machine.cugate("policy use policy.wasm").finish() {
                    outcome if outcome.status.success() => arbiter.wait_for_stderr("the policy is ejected"),
                    refusal => assert!(refusal.stderr.contains("in `move-began`"), "{refusal:?}"),
                }
            }
        }
        let [holder, random] = jobs;
        assert!(random.succeeds().numbers("steps")[0] >= 600);
        ends_right(holder);
    }
}

#[test]
fn a_job_that_is_out_comes_back_by_itself_without_an_arbiter_and_is_known_to_the_next() {
    let machine = Machine::new();
    let arbiter = machine.serve("");
    let mut job = started(&machine, "--swappable --name job", &format!("keep plain {LARGE}"));
    machine.cugate("evict job").succeeds();
    drop(arbiter);
    let arbiter = machine.serve("");
    machine.wait_for_job("job", |job| figure(job, "off_card_bytes") == 80 * MIB);
    drop(arbiter);
    ask(&mut job);
    assert_eq!(on_card(&machine), 80);
    ends_right(job);
}

#[test]
fn an_allocation_that_was_waiting_for_room_goes_to_the_host_when_the_arbiter_dies() {
    let machine = Machine::new();
    let arbiter = machine.serve("--policy swap --max-hold 1h --set idle=1h");
    let holder = started(&machine, "--swappable --priority 10", &format!("busy plain {LARGE}"));
    let mut waiter = launch(&machine, "--swappable --name waiter", &format!("keep plain {LARGE}"));
    machine.wait_for_job("waiter", |job| job["lacks_bytes"] == 80 * MIB && job["state"] == "waiting");
    arbiter.signal(Signal::KILL);
    waiter.wait_for_stdout("status 0");
    ask(&mut waiter);
    [waiter, holder].into_iter().for_each(|job| drop(ends_right(job)));
}

#[test]
fn a_job_that_is_killed_while_out_or_moving_leaves_its_room_and_its_swap_space() {
    let mut random = fastrand::Rng::with_seed(15);
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy swap --swap-space 80MiB");
    for round in 0..6 {
        let name = format!("job{round}");
        let mut job = started(&machine, &format!("--swappable --name {name}"), &format!("busy plain {LARGE}"));
        // This needs all the swap space.
        machine.cugate(&format!("evict {name}")).succeeds();
        let moves = ["restore", "evict"].map(|command| format!("{command} {name}"));
        let mover = moves[..round % 3].split_last().map(|(last, earlier)| {
            earlier.iter().for_each(|command| drop(machine.cugate(command).succeeds()));
            machine.cugate(last).start()
        });
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        kill_process(job.workload_pid(), Signal::KILL).unwrap();
        job.finish();
        mover.map(Process::finish);
        assert_eq!(on_card(&machine), 0);
        wait_until("no jobs", || machine.status().unwrap()["gpus"][0]["jobs"] == serde_json::json!([]));
    }
}

#[test]
fn a_stopped_job_keeps_nobody_waiting() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy swap --max-hold 1h");
    let mut holder = started(&machine, "--swappable", &format!("keep plain {LARGE}"));
    let pid = holder.workload_pid();
    kill_process(pid, Signal::STOP).unwrap();
    assert_eq!(launch(&machine, "", &format!("keep plain {LARGE}")).succeeds().numbers("status"), [2]);
    kill_process(pid, Signal::CONT).unwrap();
    ask(&mut holder);
    ends_right(holder);
}

#[test]
fn a_job_exits_with_its_own_status_during_a_move() {
    for round in 0..6 {
        let machine = Machine::new();
        let script = "gpu 0 allocate plain 96 at-exit [allocate plain 4 round-trip free] say ready await-line exit 7";
        let mut job = machine.run("--swappable --name job", script).start();
        job.wait_for_stdout("ready");
        let mover = machine.cugate("evict job").start();
        std::thread::sleep(Duration::from_millis(round * 8));
        let outcome = job.finish();
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(7), ""));
        mover.finish();
    }
}

#[test]
fn an_eviction_past_the_swap_space_is_refused_before_it_starts() {
    let machine = Machine::new();
    let mut arbiter = machine.serve("--policy swap --swap-space 100MiB --max-hold 1h");
    let small = started(&machine, "--swappable --name small", "keep plain 30720");
    let mut large = started(&machine, "--swappable --name large", &format!("keep plain {LARGE}"));
    machine.cugate("evict small").succeeds();
    assert_says(&machine.cugate("evict large").finish().stderr, &["cannot evict job `large`", "--swap-space"]);
    assert_eq!(launch(&machine, "", &format!("keep plain {LARGE}")).succeeds().numbers("status"), [2]);
    let status = settled(&machine, "large");
    assert_eq!(
        (figure(&status, "host_bytes"), figure(&status, "moved_bytes"), &status["swap"]["parked"]),
        (0, 0, &false.into())
    );
    arbiter.wait_for_stderr("job `large` cannot be evicted");
    large.wait_for_stderr("cannot be evicted");
    machine.cugate("restore small").succeeds();
    machine.wait_for_job("small", |job| figure(job, "host_bytes") == 0);
    machine.cugate("evict large").succeeds();
    [small, large].into_iter().for_each(|job| drop(ends_right(job)));
}

#[test]
fn an_eviction_past_the_hosts_memory_is_refused_before_it_starts() {
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap();
    let mebibytes = memory.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10;
    let machine = Machine::new();
    // Simulated memory costs nothing until it is touched.
    let script = format!("gpu 0 allocate physical {} say ready await-line", mebibytes.next_multiple_of(2));
    let mut job = machine.run("--swappable --name job", &script).env("CUGATE_SIM_MEMORY", "4TiB").start();
    job.wait_for_stdout("ready");
    assert_says(&machine.cugate("evict job").finish().stderr, &["of host memory", "the machine can spare"]);
    assert_eq!(["host_bytes", "refused_moves"].map(|key| figure(&settled(&machine, "job"), key)), [0, 1]);
    job.succeeds();
}

#[test]
fn a_policy_that_evicts_for_ever_thrashes_or_traps_in_a_move_is_overruled() {
    let cases = [
        ("evict-for-ever", "kept it waiting for room on the card for 1.2s"),
        ("thrash", "kept evicting it before it could use the card"),
        ("evict-unasked", "kept evicting it before it could use the card"),
        ("evict-and-trap", "the policy is ejected"),
    ];
    for (name, complaint) in cases {
        let machine = Machine::new();
        misbehaving(&machine, name);
        let _arbiter = machine.serve("--policy policy.wasm --max-hold 100ms");
        let mut job = started(&machine, "--swappable", "busy plain 8192");
        job.wait_for_stderr(complaint);
        ends_right(job);
    }
}
