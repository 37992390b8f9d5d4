//! Whatever a policy does, in either placement, the client finishes with the right result.

use std::fs;

use rustix::process::Pid;
use serde_json::Value;

use crate::harness::{Machine, Process, Start};
use crate::wat_policy::{self, assert_says, save};

const FLAGS: &str = "--policy policy.wasm --policy-limit memory=192MiB --refuse-allocations";
/// A client leaves an arbiter whose answer takes longer than `--max-hold`, so only the watchdog's tests shorten it.
const SHORT_HOLD: &str = "--max-hold 200ms";
const LITTLE_FUEL: &str = "--policy-limit fuel=2M";
/// Reaches every hook that a program alone can bring about. `check` fails on a wrong result.
const WORK: &str = "gpu 0 hint key value allocate plain 1 stream 1 wait-flag mix 5 record 0 stream 2 wait-event 0 \
                    set-flag 1 repeat 1000 [mix 5] check destroy-stream stream 1 check free";
/// The memory limit, and room for everything else.
const MOST_MEMORY_KIB: u64 = (192 + 64) << 10;

/// What the scheduler had to say of a policy.
struct Verdict {
    messages: String,
    faults: u64,
    watchdog_hits: u64,
}

fn assert_bounded_memory(pid: Pid) {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < MOST_MEMORY_KIB, "the peak was {peak}");
}

/// Returns once the client has done its work. It goes on launching until it gets a line, so that how soon a policy
/// meets a limit does not matter.
fn work(machine: &Machine, flags: &str) -> Process {
    let mut client = machine.run(flags, &format!("{WORK} pid until-line [mix 5 check sleep 1000] count")).start();
    assert_bounded_memory(client.workload_pid());
    client
}

fn machine_with(policy: &[u8]) -> Machine {
    let machine = Machine::new();
    save(&machine, "policy.wasm", policy);
    machine
}

fn verdict(messages: String, faults: &Value, watchdog_hits: &Value) -> Verdict {
    assert!(!messages.contains('\x1b'), "a policy's escape reached the terminal: {messages:?}");
    Verdict { messages, faults: faults.as_u64().unwrap(), watchdog_hits: watchdog_hits.as_u64().unwrap() }
}

fn embedded(policy: &[u8], flags: &str, awaited: &str) -> Verdict {
    let machine = machine_with(policy);
    let mut client = work(&machine, &format!("{FLAGS} {flags} --summary summary.json"));
    client.wait_for_stderr(awaited);
    let (outcome, summary) = (client.succeeds(), machine.json("summary.json"));
    assert_eq!(summary["launches"], outcome.numbers("launches")[0]);
    verdict(outcome.stderr, &summary["policy_faults"], &summary["watchdog_hits"])
}

/// The operator also changes the job and swaps the policy for itself, and a second job follows the first.
fn shared(policy: &[u8], flags: &str, awaited: &str) -> Verdict {
    let machine = machine_with(policy);
    let mut arbiter = machine.serve(&format!("{FLAGS} {flags}"));
    let first = work(&machine, "--name first");
    arbiter.wait_for_stderr(awaited);
    machine.cugate("set first priority=1").succeeds();
    let refusal = machine.cugate("policy use policy.wasm").finish().stderr;
    first.succeeds();
    let second = work(&machine, "--name second");
    let status = &machine.status().unwrap()["gpus"][0]["policy"];
    second.succeeds();
    assert_bounded_memory(arbiter.pid());
    verdict(arbiter.stderr() + &refusal, &status["faults"], &status["watchdog_hits"])
}

/// In each, the client goes on launching until the scheduler's messages contain `awaited`.
fn in_both_placements(policy: &[u8], flags: &str, awaited: &str) -> [Verdict; 2] {
    [embedded(policy, flags, awaited), shared(policy, flags, awaited)]
}

#[test]
fn a_loop_in_any_hook() {
    let by_the_program = "job-joined client-joined queue-opened queue-closed job-busy job-idle queue-busy queue-idle \
                          queue-waits synchronized launch launch-started completed timer hint memory-changed allow-allocation";
    for hook in by_the_program.split(' ') {
        for verdict in in_both_placements(&wat_policy::looping_in(hook), LITTLE_FUEL, "fuel") {
            assert_says(&verdict.messages, &[&format!("in `{hook}`: it used all its 2000000 fuel")]);
        }
    }
}

#[test]
fn a_loop_in_a_hook_that_the_operator_brings_about() {
    for hook in ["job-changed", "client-left", "job-left", "save", "restore"] {
        assert_says(
            &shared(&wat_policy::looping_in(hook), LITTLE_FUEL, "").messages,
            &[&format!("in `{hook}`"), "fuel"],
        );
    }
    assert_says(&shared(&wat_policy::load("huge-state"), "", "").messages, &["--policy-limit state="]);
}

#[test]
fn a_policy_that_keeps_passing_a_limit_is_ejected() {
    let cases = [
        ("recursion", "--policy-limit stack="),
        ("memory-bomb", "--policy-limit memory="),
        ("table-bomb", "--policy-limit tables="),
        ("fill-loop", "--policy-limit fuel="),
        ("action-flood", "--policy-limit actions="),
        ("huge-string", "more than 1MiB at once"),
        ("wild-store", "out of bounds"),
        ("panic", "the sky is"),
    ];
    for (name, cause) in cases {
        for verdict in in_both_placements(&wat_policy::load(name), "", "ejected") {
            assert_says(&verdict.messages, &["ejected", "in `launch`", cause, "backtrace:"]);
            assert!(verdict.faults >= 3, "{name}: {}", verdict.messages);
        }
    }
}

#[test]
fn a_timer_loop_is_stopped() {
    let flags = "--policy-limit cpu=0% --policy-limit fuel=2M";
    for verdict in in_both_placements(&wat_policy::load("timer-loop"), flags, "in `timer`") {
        assert_says(&verdict.messages, &["in `timer`", "--policy-limit cpu="]);
    }
}

/// On a busy machine a policy may never get any larger share of a core, and would then rightly stay.
#[test]
fn a_policy_that_is_slow_within_its_fuel_is_ejected() {
    let flags = "--policy-limit cpu=0% --policy-limit fuel=1000G";
    for verdict in in_both_placements(&wat_policy::load("slow-instructions"), flags, "ejected") {
        assert_says(&verdict.messages, &["its long hooks take more than 0% of a core"]);
        assert!(!verdict.messages.contains("fuel"), "{}", verdict.messages);
    }
}

#[test]
fn a_log_flood_is_thinned() {
    for verdict in in_both_placements(&wat_policy::load("log-flood"), "--policy-limit log=1KiB", "flood") {
        let lines = verdict.messages.matches("[2J flood").count();
        assert!((1..10_000).contains(&lines), "{lines} of a million lines were printed");
        assert_eq!(verdict.faults, 0);
    }
}

#[test]
fn invalid_actions_are_ignored() {
    let (policy, limit) = (wat_policy::load("bad-actions"), "--policy-limit timers=10");
    for verdict in in_both_placements(&policy, limit, "") {
        assert_eq!(verdict.faults, 0, "{}", verdict.messages);
    }
    let machine = machine_with(&policy);
    let _arbiter = machine.serve(&format!("{FLAGS} {limit}"));
    machine.run("", "gpu 0 repeat 100 [mix 5] check").succeeds();
    // Five at each launch, and every timer after the tenth.
    assert_eq!(machine.status().unwrap()["gpus"][0]["policy"]["ignored_actions"], 5 * 100 + 90);
}

/// Left to `late-release`, the thousand launches would take longer than the harness waits.
#[test]
fn the_watchdog_overrules_a_policy_that_keeps_work_waiting() {
    let flags = format!("{SHORT_HOLD} --min-progress 90%");
    for name in ["never-release", "late-release", "close-everything"] {
        for verdict in in_both_placements(&wat_policy::load(name), &flags, "watchdog") {
            assert!(verdict.watchdog_hits > 0, "{name}: {}", verdict.messages);
            assert_eq!(verdict.faults, 0);
        }
    }
}

/// At the start it stops the command; mid-run it leaves the old policy in charge.
#[test]
fn a_policy_that_cannot_start_never_takes_over() {
    let cases = [
        (wat_policy::load("start-loop"), LITTLE_FUEL, "in `start-up`"),
        (wat_policy::looping_in("describe"), LITTLE_FUEL, "in `describe`"),
        (wat_policy::looping_in("configure"), LITTLE_FUEL, "in `configure`"),
        (wat_policy::load("huge-list"), "", "more than 1MiB at once"),
        (wat_policy::slow_to_compile(), "--policy-limit compile-time=2s", "--policy-limit compile-time="),
        (wat_policy::slow_to_compile(), "--policy-limit compile-memory=96MiB", "--policy-limit compile-memory="),
        (wat_policy::slow_to_compile(), "--policy-limit file-size=100KiB", "--policy-limit file-size="),
        (wat::parse_str("(module)").unwrap(), "", "found a core module"),
    ];
    let good = wat_policy::harmless("good");
    // Cached now, it need not compile under a tight limit.
    machine_with(&good).runner(FLAGS).arg("true").succeeds();
    for (policy, limit, cause) in cases {
        let (machine, flags) = (machine_with(&policy), format!("{FLAGS} {limit}"));
        for refused in [machine.run(&flags, "say started").finish(), machine.cugate(&format!("serve {flags}")).finish()]
        {
            assert!(!refused.status.success() && refused.stdout.is_empty(), "{refused:?}");
            assert_says(&refused.stderr, &["policy.wasm", cause]);
        }

        save(&machine, "policy.wasm", &good);
        let mut client = machine
            .run(&format!("{flags} --summary summary.json"), &format!("gpu 0 spin 1 pid await-line {WORK}"))
            .start();
        let pid = client.workload_pid();
        save(&machine, "policy.wasm", &policy);
        client.wait_for_stderr(cause);
        assert_bounded_memory(pid);
        client.succeeds();
        assert_eq!(machine.json("summary.json")["reloads"], 0);
    }
}

#[test]
fn saving_a_fixed_file_brings_scheduling_back() {
    let machine = machine_with(&wat_policy::load("panic"));
    let mut client = machine
        .run(
            &format!("{FLAGS} {SHORT_HOLD} --summary summary.json"),
            &format!("{WORK} await-line repeat 3 [mix 5] check"),
        )
        .start();
    client.wait_for_stderr("ejected");
    save(&machine, "policy.wasm", &wat_policy::load("never-release"));
    client.wait_for_stderr("policy never-release is active");
    client.succeeds();
    assert!(machine.json("summary.json")["held"].as_u64() > Some(0));
}
