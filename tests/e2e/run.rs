//! `cugate run` as a wrapper: streams, signals, exit status, children and the summary.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::*;

const PLACEMENTS: [&str; 2] = ["--policy fifo", ""];

#[test]
fn streams_arguments_and_the_exit_status_pass_through() {
    for flags in PLACEMENTS {
        let machine = Machine::new();
        let script = r#""$0" gpu 0 mix 5 check; wc -l; printf '%s|' "$@"; echo complaint >&2; exit 37"#;
        let mut job =
            machine.runner(flags).args(["sh", "-c", script]).arg(workload()).args(["a b", "", "--policy"]).start();
        job.send_line();
        let outcome = job.finish();
        assert_eq!(
            (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
            (Some(37), "1\na b||--policy|", "complaint\n")
        );
    }
}

#[test]
fn signals_reach_the_command() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1, Signal::PROF, Signal::IO] {
        let name = signal.as_raw();
        let machine = Machine::new();
        let script = format!("trap 'exit 9' {name}; echo ready; while :; do sleep 0.05; done");
        let mut job = machine.runner("--policy fifo").args(["sh", "-c", &script]).start();
        job.wait_for_stdout("ready");
        job.signal(signal);
        assert_eq!(job.finish().status.code(), Some(9), "{name}");
    }
}

#[test]
fn a_signal_to_the_whole_job_arrives_once() {
    let machine = Machine::new();
    let script = "trap 'echo once' USR1; trap 'exit 0' USR2; echo ready; while :; do sleep 0.001; done";
    let mut job = machine.runner("--policy fifo").args(["sh", "-c", script]).start();
    job.wait_for_stdout("ready");
    job.signal_group(Signal::USR1);
    job.wait_for_stdout("once");
    // It is passed on after any copy of the first would have been.
    job.signal(Signal::USR2);
    assert_eq!(job.succeeds().stdout, "ready\nonce\n");
}

#[test]
fn an_ignored_sigpipe_stays_ignored() {
    let script = r#"trap '' PIPE; "$0" run --policy fifo -- sh -c 'kill -PIPE $$; echo alive'"#;
    assert_eq!(Machine::new().command("sh").args(["-c", script, CUGATE]).succeeds().stdout, "alive\n");
}

#[test]
fn a_death_by_signal_is_passed_on_and_still_summarised() {
    for flags in PLACEMENTS {
        let machine = Machine::new();
        let mut job = machine
            .run(&format!("{flags} --summary summary.json"), "gpu 0 repeat 7 [mix 5] check pid await-line")
            .start();
        rustix::process::kill_process(job.workload_pid(), Signal::KILL).unwrap();
        assert_eq!(job.finish().status.signal(), Some(Signal::KILL.as_raw()));
        assert_eq!(machine.json("summary.json")["launches"], 7);
    }
}

#[test]
fn the_summary_covers_children_wherever_they_run() {
    for flags in PLACEMENTS {
        let machine = Machine::new();
        let script = r#"cd /; for n in 1 2 3; do "$0" gpu 0 repeat $n [mix 1000] check & done; wait"#;
        machine
            .runner(&format!("{flags} --summary summary.json"))
            .args(["sh", "-c", script])
            .arg(workload())
            .succeeds();
        let summary = machine.json("summary.json");
        let fields = ["version", "launches", "processes", "reloads", "policy_faults"].map(|field| &summary[field]);
        assert_eq!(fields, [1, 6, 3, 0, 0], "{summary}");
        assert_ne!(summary["gpu_time_ns"], 0);
    }
}

#[test]
fn a_command_that_cannot_run_has_the_shells_status() {
    let machine = Machine::new();
    std::fs::write(machine.path("plain"), "").unwrap();
    for (command, code) in [("./absent", 127), ("./plain", 126)] {
        let outcome = machine.runner("--policy fifo").arg(command).finish();
        assert_eq!(outcome.status.code(), Some(code), "{outcome:?}");
        assert!(outcome.stderr.contains(command), "{outcome:?}");
    }
}

#[test]
fn bad_flags_stop_the_run_before_the_command_starts() {
    let cases = [
        ("--policy absent.wasm", "absent.wasm"),
        ("--policy fifoo", "fifo"),
        ("--policy fit --set agein=1ms", "ageing"),
        ("--policy fit --set ageing=soon", "soon"),
        ("--policy fifo --priority 3", "cugate policy use"),
        ("--policy fifo --weight 3", "cugate policy use"),
        ("--weight 0", "weight"),
        ("--label nothing", "KEY=VALUE"),
        ("--memory lots", "lots"),
        ("--summary absent/summary.json", "absent/summary.json"),
    ];
    let machine = Machine::new();
    for (flags, mention) in cases {
        let outcome = machine.runner(flags).args(["echo", "started"]).finish();
        assert!(
            !outcome.status.success() && outcome.stdout.is_empty() && outcome.stderr.contains(mention),
            "{flags}: {outcome:?}"
        );
    }
}

#[test]
fn the_simulated_gpu_is_used_only_when_asked_for() {
    let outcome = Machine::new().cugate("run --policy fifo -- env").succeeds();
    assert!(!outcome.stdout.contains(simulated_driver().to_str().unwrap()), "{outcome:?}");
}

#[test]
fn every_bundled_policy_runs_a_job_in_both_placements() {
    let script = "gpu 0 thread [bind priority -2 stream 1 repeat 20 [mix 50 check sleep 500]] stream 1 repeat 200 [mix 100] check join";
    let machine = Machine::new();
    let _arbiter = machine.serve("");
    for policy in ["passthrough", "fifo", "priority", "fit", "fair", "limit", "deadline", "interactive"] {
        machine.cugate(&format!("policy use {policy}")).succeeds();
        for flags in [format!("--policy {policy}"), String::new()] {
            machine.run(&format!("{flags} --summary summary.json"), script).succeeds();
            let summary = machine.json("summary.json");
            assert_eq!([&summary["launches"], &summary["policy_faults"]], [220, 0], "{policy} {flags}");
        }
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let machine = Machine::new();
    let empty = ["POLICY", "MEMORY", "MAX_HOLD", "POLICY_SHA256"].map(|name| (format!("CUGATE_{name}"), ""));
    machine.run("--summary summary.json", "gpu 0 mix 5 check").envs(empty).succeeds();
    assert_eq!(machine.json("summary.json")["launches"], 1);
}
