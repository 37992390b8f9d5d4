//! A cap on all that the job takes. Here a context takes 524 MiB and a module 24, and stacks 264 for each KiB.

use std::process::Command;

use super::{CARD, on_card, wait_for_lines};
use crate::harness::*;

/// How far the card's own figure may pass a strict cap, in MiB.
const SLACK: u64 = 64;
/// A context, with the workload's module.
const CONTEXT: u64 = 524 + 24;

fn run(machine: &Machine, flags: &str, script: &str) -> Command {
    let mut command = machine.run(flags, script);
    command.env("CUGATE_SIM_OVERHEAD", "1");
    command
}

#[test]
fn workers_that_fill_the_cap_take_no_more_of_the_card() {
    let worker = "fork [try [gpu 0 repeat 10 [allocate physical 32]] sleep 600000000] await-line";
    for (flags, listed) in [("--memory 2GiB --memory-strict", "1"), ("--memory 2.5%", "1"), ("--memory 2.5%", "0")] {
        let machine = Machine::new();
        let mut job = run(&machine, flags, &format!("repeat 4 [{worker}]")).env("CUGATE_SIM_LISTED", listed).start();
        for started in 1..=4 {
            wait_for_lines(&mut job, "status", started);
            assert!(on_card(&machine) <= 2048 + SLACK, "{flags}, {listed}: {} MiB", on_card(&machine));
            if started < 4 {
                job.send_line();
            }
        }
        assert_eq!(job.numbers("status"), [0, 0, 2, 2], "{flags}, {listed}");
        assert_eq!(job.stderr().matches("NVML has no figure").count(), usize::from(listed == "0"));
    }
}

#[test]
fn without_the_flag_only_allocations_count() {
    let script = "gpu 0 limit stack 2 deep sync memory-info allocate plain 100";
    assert_eq!(run(&Machine::new(), "--memory 100MiB", script).succeeds().stdout, "memory 100 of 100\n");
}

#[test]
fn the_variable_does_what_the_flag_does_and_the_flag_needs_a_cap() {
    let machine = Machine::new();
    let outcome = run(&machine, "--memory 1GiB", "gpu 0 memory-info").env("CUGATE_MEMORY_STRICT", "1").succeeds();
    assert!(outcome.numbers("memory")[0].abs_diff(1024 - CONTEXT) < 8, "{outcome:?}");
    let outcome = machine.run("--memory-strict", "say ran").finish();
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("--memory 8GiB"), "{outcome:?}");
}

#[test]
fn what_does_not_fit_is_refused_and_takes_nothing() {
    let steps = ["new-context 0", "limit stack 4", "limit heap 1048576", "deep", "repeat 40 [load-module]"];
    for step in steps {
        let machine = Machine::new();
        let mut job =
            run(&machine, "--memory 1GiB --memory-strict", &format!("gpu 0 try [{step}] await-line bind mix 5 check"))
                .start();
        wait_for_lines(&mut job, "status", 1);
        assert!(on_card(&machine) <= 1024 + SLACK, "{step}: {} MiB", on_card(&machine));
        let outcome = job.succeeds();
        assert_eq!(outcome.numbers("status"), [2], "{step}");
        assert!(outcome.stderr.contains("with contexts and code"), "{outcome:?}");
    }
}

#[test]
fn a_cap_too_small_for_a_context_refuses_it() {
    let outcome = run(&Machine::new(), "--memory 256MiB --memory-strict", "try [gpu 0] nvml").succeeds();
    assert_eq!(outcome.stdout, "status 2\nused 0 free 256 of 256\n");
}

#[test]
fn stacks_count_while_they_last() {
    let script = "gpu 0 memory-info deep sync memory-info limit stack 1 memory-info reset nvml";
    let outcome = run(&Machine::new(), "--memory 4GiB --memory-strict", script).succeeds();
    let expected = [CONTEXT, CONTEXT + 24 + 3 * 264, CONTEXT + 24];
    let counted: Vec<_> = outcome.numbers("memory").iter().map(|free| 4096 - free).collect();
    assert!(counted.len() == 3 && counted.iter().zip(expected).all(|(a, b)| a.abs_diff(b) < 24), "{counted:?}");
    assert_eq!(outcome.numbers("used"), [0]);
}

#[test]
fn what_the_driver_gives_back_is_refunded_with_or_without_nvmls_figure() {
    for listed in ["1", "0"] {
        for step in ["load-and-unload", "limit stack 3 limit stack 1", "limit heap 524288 limit heap 8192"] {
            let script = format!("gpu 0 memory-info repeat 70 [{step}] memory-info");
            let machine = Machine::new();
            let mut job = run(&machine, "--memory 2GiB --memory-strict", &script);
            let free = job.env("CUGATE_SIM_LISTED", listed).succeeds().numbers("memory");
            assert_eq!(free[0], free[1], "{step}, {listed}");
        }
    }
}

#[test]
fn a_first_launch_is_not_refused_for_what_a_pool_is_about_to_give_back() {
    let script = "gpu 0 stream 1 keep allocate async 384 wait-flag free stream 2 wait-flag try [allocate async 384] \
                  try [mix 5] set-flag 1 sync-context reserved";
    let outcome = run(&Machine::new(), "--memory 1GiB --memory-strict", script).succeeds();
    assert_eq!(outcome.numbers("status"), [2, 0]);
    assert!(outcome.numbers("reserved")[0] <= 384, "{outcome:?}");
}

#[test]
fn measuring_does_not_break_a_capture() {
    let script = "gpu 0 stream 1 capture global load-module mix 5 deep end-capture replay check";
    assert_eq!(run(&Machine::new(), "--memory 4GiB --memory-strict", script).succeeds().stdout, "nodes 2\n");
}

#[test]
fn rounding_counts() {
    let script = "gpu 0 memory-info repeat 10 [allocate plain 3] allocate async 1 memory-info";
    let taken = |flags| {
        let free = Machine::new().run(flags, script).succeeds().numbers("memory");
        free[0] - free[1]
    };
    assert_eq!([taken("--memory 1GiB"), taken("--memory 1GiB --memory-strict")], [31, 40 + 32]);
}

#[test]
fn parts_that_add_up_to_the_card_fit_on_it() {
    let machine = Machine::new();
    let fill = "gpu 0 try [repeat 40 [allocate physical 1024]] try [repeat 32 [allocate physical 32]] await-line";
    let mut jobs = ["25%", "25%", "50%"].map(|part| run(&machine, &format!("--memory {part}"), fill).start());
    jobs.iter_mut().for_each(|job| wait_for_lines(job, "status", 2));
    assert!((CARD - 3 * 40..=CARD).contains(&on_card(&machine)), "{} MiB", on_card(&machine));
}

/// Nested steps that take memory and give it back, with a pause after each change.
fn random_steps(random: &mut fastrand::Rng, depth: usize) -> String {
    const KINDS: [&str; 8] = ["plain", "pitched", "async", "async", "pool", "physical", "mapped", "layered"];
    let step = |_| {
        let size = 2 * random.u64(1..400);
        let step = match random.usize(..12) {
            0 => "keep".into(),
            1 => "trim".into(),
            2 => format!("limit stack {}", random.u8(1..4)),
            3 => "load-module".into(),
            4 | 5 => format!("allocating-graph {size} replay"),
            _ => {
                let inner = if depth > 0 { random_steps(random, depth - 1) } else { String::new() };
                format!("allocate {} {size} memory-info await-line {inner} free", random.choice(KINDS).unwrap())
            }
        };
        format!("try [{step}] sync memory-info await-line ")
    };
    (0..3).map(step).collect()
}

#[test]
fn whatever_a_job_does_the_account_follows_the_card_and_stays_within_the_cap() {
    let mut refusals = 0;
    for seed in 0..12 {
        let (machine, mut random) = (Machine::new(), fastrand::Rng::with_seed(seed));
        let cap = random.u64(1000..2400);
        let script = format!("gpu 0 stream 1 {} say end", random_steps(&mut random, 2));
        let mut job = run(&machine, &format!("--memory {cap}MiB --memory-strict"), &script).start();
        for pause in 0.. {
            job.wait_until("a pause", |job| job.numbers("memory").len() > pause || job.stdout().ends_with("end\n"));
            let Some(&free) = job.numbers("memory").get(pause) else { break };
            let (counted, real) = (cap - free, on_card(&machine));
            assert!(
                real <= cap + SLACK && counted.abs_diff(real) <= 32,
                "seed {seed}, pause {pause}: {counted} and {real} of {cap}\n{script}"
            );
            job.send_line();
        }
        let statuses = job.succeeds().numbers("status");
        assert!(statuses.iter().all(|status| [0, 2].contains(status)), "seed {seed}: {statuses:?}");
        refusals += statuses.iter().filter(|status| **status == 2).count();
    }
    assert!(refusals > 10, "the caps were hardly reached");
}
