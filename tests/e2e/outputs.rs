//! What cugate writes harms nothing: not under a limit on a file's size, on a full disk, at a path that names a file
//! worth keeping, or on a terminal.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use serde_json::Value;

use crate::harness::*;
use crate::undisturbed::SENSITIVE;
use crate::wat_policy::{self, assert_says, save};

const PLACEMENTS: [&str; 2] = ["--policy fifo", ""];
/// Its trace takes about 500 KB.
const MANY: &str = "gpu 0 repeat 2000 [mix 1] check";
const FEW: &str = "gpu 0 repeat 20 [mix 5] check";
/// Enough for a job's shared memory, and not for the trace of [`MANY`].
const LIMIT: u64 = 200_000;
const SCRIPT: &str = "#!/bin/sh\necho started\n";

/// As under `ulimit -f`. The shared cache is filled first.
pub fn limited(mut command: Command, bytes: u64) -> Command {
    for flags in PLACEMENTS {
        Machine::new().runner(flags).arg("true").succeeds();
    }
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    // SAFETY: the closure makes only a system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
    command
}

fn text(machine: &Machine, name: &str) -> String {
    fs::read_to_string(machine.path(name)).unwrap()
}

#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let outcome = command.finish();
    assert!(outcome.status.code() == Some(1) && outcome.stdout.is_empty(), "{outcome:?}");
    outcome.stderr
}

/// It is strict JSON all the same, and whatever reads it says so.
#[track_caller]
fn assert_cut(machine: &Machine, cause: &str) {
    assert!(machine.json("trace.json").is_array());
    let report = machine.report("trace.json");
    assert_says(report["cut"].as_str().unwrap(), &[cause]);
    assert!(report["launches"].as_u64().unwrap() < 2000);
    assert_says(&machine.cugate("report trace.json --svg cut.svg").succeeds().stdout, &["the trace is cut", cause]);
    assert_says(&text(machine, "cut.svg"), &["the trace is cut"]);
}

#[track_caller]
fn assert_summarised_as_cut(machine: &Machine) {
    let summary = machine.json("summary.json");
    assert!(summary["launches"] == 2000 && summary["trace_cut"] == true, "{summary}");
}

#[test]
fn two_runs_that_name_one_trace_each_get_their_own() {
    let machine = Machine::new();
    let mut first = machine.run("--trace t.json", "gpu 0 repeat 10 [mix 5] check say ready await-line").start();
    first.wait_for_stdout("ready");
    let second = machine.run("--trace t.json", "gpu 0 repeat 30 [mix 5] check").succeeds();
    assert!(second.stderr.contains("t.1.json"), "{}", second.stderr);
    first.succeeds();
    let kernels = |file| machine.json(file).as_array().unwrap().iter().filter(|event| event["cat"] == "kernel").count();
    assert_eq!(["t.json", "t.1.json"].map(kernels), [10, 30]);
}

#[test]
fn a_program_runs_on_when_its_trace_reaches_the_size_limit() {
    // The trace is flushed on the program's own thread at its exit, and at a reset.
    for (flags, end) in PLACEMENTS.into_iter().zip(["", "reset"]) {
        let machine = Machine::new();
        let mut command = machine.runner(&format!("{flags} --trace trace.json --summary summary.json"));
        command.arg(&*SENSITIVE).arg(format!("{MANY} {end}"));
        let outcome = limited(command, LIMIT).succeeds();
        assert_eq!(outcome.stdout, "undisturbed\n");
        assert_says(&outcome.stderr, &["the program runs on", "ulimit -f", "trace.json is cut"]);
        assert_cut(&machine, "File too large");
        assert_summarised_as_cut(&machine);
        let replay = machine.cugate("simulate --policy fifo --scenario trace.json --duration 1ms").succeeds();
        assert_says(&replay.stderr, &["trace.json is cut"]);
    }
}

#[test]
fn a_whole_trace_is_not_called_cut() {
    let machine = Machine::new();
    let outcome = limited(machine.run("--trace trace.json --summary summary.json", FEW), LIMIT).succeeds();
    let report = machine.report("trace.json");
    assert!(report["cut"].is_null() && report["finished"] == true, "{report}");
    assert!(!outcome.stderr.contains("trace"), "{outcome:?}");
    assert_eq!(machine.json("summary.json")["trace_cut"], false);
}

#[test]
fn a_program_that_may_write_nothing_runs_and_its_trace_says_so() {
    for flags in PLACEMENTS {
        let machine = Machine::new();
        let mut command = machine.runner(&format!("{flags} --trace trace.json --summary summary.json"));
        let mut job = command.arg(workload()).arg(format!("gpu 0 mix 1 sync pid await-line {MANY}")).start();
        let none = Rlimit { current: Some(0), maximum: Some(0) };
        rustix::process::prlimit(Some(job.workload_pid()), Resource::Fsize, none).unwrap();
        job.send_line();
        assert_says(&job.succeeds().stderr, &["trace.json is cut"]);
        assert_cut(&machine, "could not write");
        assert_eq!(machine.json("summary.json")["trace_cut"], true);
    }
}

#[test]
fn no_limit_lets_shared_memory_the_cache_or_a_message_end_a_program() {
    // Too small for anything; for the page; for the ledger.
    for bytes in [0, 40_000, 100_000] {
        let machine = Machine::new();
        let mut command = machine.native("gpu 0 allocate plain 1 repeat 20 [mix 5] check");
        command.env("LD_PRELOAD", library()).env("CUGATE_JOB", "job").env("CUGATE_MEMORY", "1GiB");
        limited(command, bytes).succeeds();

        // Here the ledger exists, and the policy has to be compiled.
        save(&machine, "policy.wasm", &wat_policy::harmless("harmless"));
        let script = format!(r#"ulimit -f {}; CUGATE_CACHE=$PWD/cache exec "$0" {FEW}"#, bytes / 512);
        let mut command = machine.runner("--policy policy.wasm --summary summary.json");
        command.args(["sh", "-fc", &script]).arg(workload()).succeeds();
        assert_eq!(machine.json("summary.json")["processes"], 1);
    }
}

#[test]
fn the_program_keeps_its_own_disposition_of_the_signal() {
    let machine = Machine::new();
    let run = |prelude: &str| {
        let script = format!(r#"{prelude} exec "$0" run -- sh -c 'ulimit -c 0; exec head -c 300000 /dev/zero >large'"#);
        let mut command = machine.command("sh");
        command.args(["-c", &script, CUGATE]);
        limited(command, LIMIT).finish().status
    };
    assert_eq!(run("").signal(), Some(Signal::XFSZ.as_raw()));
    assert_eq!(run("trap '' XFSZ;").code(), Some(1));
}

#[test]
fn a_command_that_meets_the_limit_names_it() {
    let machine = Machine::new();
    machine.run("--trace trace.json", FEW).succeeds();
    let cases = [
        ("run -- echo started", "shared memory"),
        ("report trace.json --svg timeline.svg", "timeline.svg"),
        ("simulate --policy fifo --duration 100ms --timeline simulated.json", "simulated.json"),
        ("policy new mine --lang c", "mine"),
    ];
    for (arguments, what) in cases {
        let outcome = limited(machine.cugate(arguments), 1000).finish();
        // The simulator's tables do not depend on its timeline.
        assert_eq!((outcome.status.code(), outcome.stdout.is_empty()), (Some(1), what != "simulated.json"));
        assert_says(&outcome.stderr, &[what, "ulimit -f"]);
    }
    assert_eq!(text(&machine, "timeline.svg"), "");
    assert!(machine.report("simulated.json")["cut"].is_string());
    for arguments in ["library", "policy list"] {
        let mut command = limited(machine.cugate(arguments), 1000);
        assert_says(&refusal(command.env("CUGATE_CACHE", machine.path("cache"))), &["cache", "ulimit -f"]);
    }
}

#[test]
fn the_arbiter_schedules_on_when_its_trace_reaches_the_size_limit() {
    let machine = Machine::new();
    let mut arbiter = limited(machine.cugate("serve --trace trace.json"), 20_000).start();
    arbiter.wait_for_stderr("serving in");
    let _job = machine.run("--name job", &format!("{MANY} await-line")).start();
    arbiter.wait_for_stderr("scheduling goes on, but the trace is cut");
    machine.wait_for_job("job", |job| job["usage"]["launches"] == 2000);
    arbiter.signal(Signal::TERM);
    let outcome = arbiter.finish();
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("ulimit -f"), "{outcome:?}");
    assert_cut(&machine, "File too large");
}

#[test]
fn a_summary_that_cannot_be_written_is_reported_and_the_status_is_the_programs() {
    let outcome = Machine::new().run("--summary /dev/full", "gpu 0 exit 7").finish();
    assert_eq!(outcome.status.code(), Some(7));
    assert_says(&outcome.stderr, &["cannot write the summary /dev/full", "free some space"]);
}

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    let machine = Machine::new();
    machine.run("--trace trace.json --summary summary.json", FEW).succeeds();
    let report = machine.cugate("report trace.json --json --svg timeline.svg").succeeds().stdout;
    let logo = r#"<svg xmlns="http://www.w3.org/2000/svg" width="1000"></svg>"#;
    for (name, contents) in [("train.sh", SCRIPT), ("report.json", &report), ("logo.svg", logo), ("list.json", "[{}]")]
    {
        fs::write(machine.path(name), contents).unwrap();
    }
    fs::copy(machine.path("trace.json"), machine.path("input.json")).unwrap();
    let commands = [
        ("run --trace FILE echo started", "trace.json"),
        ("serve --trace FILE", "trace.json"),
        ("simulate --policy fifo --timeline FILE", "trace.json"),
        ("run --summary FILE echo started", "summary.json"),
        ("report input.json --svg FILE", "timeline.svg"),
    ];
    let files = ["train.sh", "report.json", "logo.svg", "list.json", "trace.json", "summary.json", "timeline.svg"];
    let before = files.map(|file| text(&machine, file));
    for (arguments, own) in commands {
        // `serve` would make an automatic arbiter leave.
        let runtime = if arguments.starts_with("serve") { "other" } else { "run" };
        for file in files.into_iter().filter(|file| *file != own) {
            let mut command = machine.cugate(&arguments.replace("FILE", file));
            let message = refusal(command.env("CUGATE_DIR", machine.path(runtime)));
            assert_says(&message, &[file, "exists and is not a", "choose another path"]);
        }
    }
    // A mistake in one flag costs nothing that the other names.
    refusal(&mut machine.cugate("run --summary summary.json --trace train.sh echo started"));
    refusal(&mut machine.cugate("run --summary train.sh --trace trace.json echo started"));
    assert_says(&refusal(&mut machine.cugate("run --summary new --trace ./new echo started")), &["one file"]);
    assert_eq!(files.map(|file| text(&machine, file)), before);
}

#[test]
fn a_build_replaces_only_a_policy() {
    let machine = Machine::new();
    machine.cugate("policy new mine --lang c").succeeds();
    let build = || refusal(machine.cugate("policy build mine").env("PATH", ""));
    fs::write(machine.path("mine/policy.wasm"), SCRIPT).unwrap();
    assert_says(&build(), &["mine/policy.wasm", "is not a policy"]);
    assert_eq!(text(&machine, "mine/policy.wasm"), SCRIPT);
    save(&machine, "mine/policy.wasm", &wat_policy::harmless("earlier"));
    assert_says(&build(), &["is not installed"]);
}

#[test]
fn what_the_program_itself_writes_at_an_outputs_path_stays() {
    let machine = Machine::new();
    let script = format!(r#"echo ,mine | tee trace.json >summary.json; exec "$0" {FEW}"#);
    let mut command = machine.runner("--trace trace.json --summary summary.json");
    let outcome = command.args(["sh", "-fc", &script]).arg(workload()).succeeds();
    assert_says(&outcome.stderr, &["is not a trace", "is not a summary"]);
    assert_eq!(["trace.json", "summary.json"].map(|file| text(&machine, file)), [",mine\n"; 2]);
}

#[test]
fn empty_files_earlier_outputs_and_streams_are_written() {
    let machine = Machine::new();
    for name in ["trace.json", "summary.json", "timeline.svg"] {
        fs::write(machine.path(name), "").unwrap();
    }
    for launches in [9, 3] {
        let script = format!("gpu 0 repeat {launches} [mix 5] check");
        machine.run("--trace trace.json --summary summary.json", &script).succeeds();
        assert_eq!(machine.report("trace.json --svg timeline.svg")["launches"], launches);
        assert_eq!(machine.json("summary.json")["launches"], launches);
        assert_eq!(text(&machine, "timeline.svg").matches("<svg").count(), 1);
    }
    assert!(!machine.path("trace.1.json").exists());
    fs::write(machine.path("old.json"), fs::read(repository("tests/compat/0.1.0/trace.json")).unwrap()).unwrap();
    machine.cugate("simulate --policy fifo --duration 1ms --timeline old.json").succeeds();

    for (arguments, mark) in [("run --summary FILE true", "\"launches\""), ("report trace.json --svg FILE", "</svg>")] {
        let shell = |script: &str| {
            let script = script.replace("CUGATE", &format!("\"$0\" {}", arguments.replace("FILE", "/dev/stdout")));
            machine.command("sh").args(["-c", &script, CUGATE]).succeeds().stdout
        };
        machine.cugate(&arguments.replace("FILE", "/dev/null")).succeeds();
        assert_says(&shell("CUGATE | cat"), &[mark]);
        assert_says(&shell("echo before >log; CUGATE >>log; cat log"), &["before", mark]);
    }
}

#[test]
fn the_arbiters_earlier_traces_survive_its_restarts() {
    let machine = Machine::new();
    for (name, end) in [("crashed", Signal::KILL), ("stopped", Signal::TERM), ("latest", Signal::TERM)] {
        let mut arbiter = machine.serve("--trace trace.json");
        if name == "stopped" {
            arbiter.wait_for_stderr("trace.1.json");
        }
        machine.run(&format!("--name {name}"), FEW).succeeds();
        wait_until("a flush", || machine.report("trace.json")["launches"] == 20);
        arbiter.signal(end);
        arbiter.finish();
    }
    for (file, name) in [("trace.1.json", "crashed"), ("trace.2.json", "stopped"), ("trace.json", "latest")] {
        let report = machine.report(file);
        assert!(report["clients"][0]["name"] == name && report["finished"] == (name != "crashed"), "{report}");
    }
    assert_says(&machine.cugate("report trace.1.json").succeeds().stdout, &["unfinished"]);
}

#[test]
fn the_trace_of_a_killed_run_survives_the_next() {
    let machine = Machine::new();
    let mut job = machine.run("--trace trace.json", &format!("{FEW} reset pid await-line")).start();
    job.workload_pid();
    job.signal_group(Signal::KILL);
    job.finish();
    assert_says(&machine.run("--trace trace.json", "gpu 0 mix 5 check").succeeds().stderr, &["trace.1.json"]);
    assert_eq!(["trace.1.json", "trace.json"].map(|file| machine.report(file)["launches"].take()), [20, 1]);
}

#[test]
fn names_are_escaped_in_all_json_and_text() {
    const HARMFUL: [char; 4] = ['\x7f', '\u{9b}', '\u{200f}', '\u{202e}'];
    let (machine, name) = (Machine::new(), format!("a{}z", String::from_iter(HARMFUL)));
    let arbiter = machine.serve("--trace arbiter.json");
    let flags = format!("--name {name} --label {name}={name} --trace job.json");
    let job = machine.run(&flags, &format!("{FEW} await-line")).start();
    machine.wait_for_job(&name, |job| job["usage"]["launches"] == 20);
    let print = |arguments: &str| machine.cugate(arguments).succeeds().stdout;
    let mut outputs = vec![[print("status --json"), print("status")]];
    job.succeeds();
    arbiter.signal(Signal::TERM);
    arbiter.succeeds();
    for arguments in ["report job.json", "simulate --policy fifo --scenario job.json --timeline t.json"] {
        outputs.push([print(&format!("{arguments} --json")), print(arguments)]);
    }
    for trace in ["job.json", "arbiter.json", "t.json"] {
        print(&format!("report {trace} --svg timeline.svg"));
        outputs.push([text(&machine, trace), text(&machine, "timeline.svg")]);
    }
    for [json, shown] in outputs {
        assert!(!json.contains(HARMFUL) && !shown.contains(HARMFUL), "{json:?} {shown:?}");
        assert!(serde_json::from_str::<Value>(&json).unwrap().to_string().contains(&name), "{json}");
        assert_says(&shown, &[r"a\u{7f}\u{9b}"]);
    }
}

/// A disk that fills up takes a mount. Like the other tests of this name, these are run with `--ignored`.
mod users {
    use super::*;

    /// Runs a script in which `"$0"` is cugate and `"$1"` the workload, on a disk of 64 KiB whose files are then kept.
    fn on_small_disk(machine: &Machine, script: &str) -> Command {
        let script =
            format!("mkdir disk && mount -t tmpfs -o size=64k none disk && cd disk && {{ {script}; }} && cp ./* ..");
        let mut command = machine.command("unshare");
        command.args(["--mount", "sh", "-c", &script, CUGATE]).arg(workload());
        command
    }

    #[test]
    #[ignore = "needs root"]
    fn on_a_full_disk_the_trace_and_the_summary_say_that_it_is_cut() {
        for flags in PLACEMENTS {
            let machine = Machine::new();
            let script = format!(r#""$0" run --simulated-gpu {flags} --trace trace.json --summary summary.json "$1""#);
            let outcome = on_small_disk(&machine, &format!("{script} '{MANY}'")).succeeds();
            assert_says(&outcome.stderr, &["the program runs on", "free some space", "trace.json is cut"]);
            assert_cut(&machine, "No space left");
            assert_summarised_as_cut(&machine);
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn on_a_full_disk_the_arbiters_trace_says_that_it_is_cut() {
        let machine = Machine::new();
        let mut shell = on_small_disk(&machine, r#"! "$0" serve --trace trace.json"#).start();
        shell.wait_for_stderr("serving in");
        machine.run("", MANY).succeeds();
        shell.wait_for_stderr("free some space");
        rustix::process::kill_process(machine.arbiter().unwrap(), Signal::TERM).unwrap();
        shell.succeeds();
        assert_cut(&machine, "No space left");
    }
}
