//! Ways to fall out of a job by accident. Each process must stay scheduled, and under the job's one cap.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;

use super::{MIB, wait_for_lines};
use crate::harness::*;

const FLAGS: &str = "--name job --memory 100MiB";
/// Beside 64 MiB that the job holds already.
const WORKER: &str = "gpu 0 mix 5 check memory-info try [allocate plain 64]";
const CAPPED: &str = "memory 36 of 100\nstatus 2\n";

fn launcher() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| compile("launcher", "launcher", "main.c"));
    &PATH
}

/// Runs a shell script once another of the job's processes holds 64 MiB. `$W` is the workload, and `$1` is [`WORKER`].
fn beside_a_holder(mut runner: Command, script: &str) -> Process {
    let holder = r#""$W" 'gpu 0 allocate plain 64 say ready sleep 600000000' >held & read -r _ <held"#;
    runner.args(["sh", "-c", &format!("mkfifo held; {holder}; {script}"), "sh", WORKER]);
    runner.env("W", workload()).env("LAUNCHER", launcher()).start()
}

#[track_caller]
fn assert_scheduled(machine: &Machine, launches: u64) {
    machine.wait_for_job("job", |job| job["usage"]["launches"] == launches && job["memory_cap_bytes"] == 100 * MIB);
    assert_eq!(machine.status().unwrap()["gpus"][0]["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_scrubbed_environment_is_mended_by_every_call_that_starts_a_program() {
    let calls =
        "execve execvpe execle fexecve execveat posix_spawn posix_spawnp vfork execv execvp execl execlp system popen";
    let machine = Machine::new();
    let script = format!(r#"for call in {calls}; do "$LAUNCHER" $call "$W" "$1" || exit; done; echo end; read -r _"#);
    let mut job = beside_a_holder(machine.runner(FLAGS), &script);
    job.wait_for_stdout("end");
    assert_eq!(job.stdout(), format!("{}a\nb\nc\n{}end\n", CAPPED.repeat(3), CAPPED.repeat(11)));
    assert_scheduled(&machine, 14);
}

#[test]
fn a_launcher_may_keep_only_the_library_or_replace_it_with_its_own() {
    let own = compile("own.so", "launcher", "-shared -fPIC own.c");
    let keeps = r#"LD_PRELOAD="$LD_PRELOAD" LD_LIBRARY_PATH="$LD_LIBRARY_PATH""#;
    for (launch, greeting) in [
        (format!("env -i {keeps}"), ""),
        (format!(r#""$LAUNCHER" syscall {keeps}"#), ""),
        (format!("env LD_PRELOAD={}", own.display()), "own library\n"),
        (format!("env -i LD_PRELOAD={}", own.display()), "own library\n"),
    ] {
        let machine = Machine::new();
        let mut job = beside_a_holder(machine.runner(FLAGS), &format!(r#"{launch} "$W" "$1"; echo end; read -r _"#));
        job.wait_for_stdout("end");
        assert_eq!(job.stdout(), format!("{greeting}{CAPPED}end\n"), "{launch}");
        assert_scheduled(&machine, 1);
    }
}

#[test]
fn a_static_launcher_that_is_the_command_itself_may_keep_only_the_library() {
    let (machine, driver) = (Machine::new(), simulated_driver().display());
    let keeps = [format!("LD_PRELOAD={}", library().display()), format!("LD_LIBRARY_PATH={driver}")];
    let script = format!("env -i LD_LIBRARY_PATH={driver} {} '{WORKER} say end await-line'", workload().display());
    fs::write(machine.path("script"), script).unwrap();
    let mut runner = machine.runner(FLAGS);
    let mut job = runner.arg(launcher()).arg("syscall-in-place").args(keeps).args(["/bin/sh", "script"]).start();
    job.wait_for_stdout("end");
    assert_eq!(job.stdout(), "memory 100 of 100\nstatus 0\nend\n");
    assert_scheduled(&machine, 1);
}

#[test]
fn a_child_with_another_runtime_folder_shares_the_cap_or_is_named() {
    let machine = Machine::new();
    let script = r#"export CUGATE_DIR=$PWD/other; "$W" "$1"; CUGATE_LEDGER=/nowhere "$W" "$1 pid await-line""#;
    let mut job = beside_a_holder(machine.runner(&format!("{FLAGS} --policy fifo")), script);
    let pid = job.workload_pid();
    job.wait_for_stderr(&format!("workload (process {pid}) cannot reach the job's accounts"));
    assert!(job.stdout().starts_with(CAPPED), "{}", job.stdout());
    assert_eq!(job.stderr().matches("cannot reach the job's").count(), 1);
}

#[test]
fn a_program_for_musl_is_never_given_the_library() {
    let machine = Machine::new();
    let foreign = compile("foreign", "launcher", "-Wl,--dynamic-linker=./ld-musl-x86_64.so.1 foreign.c");
    std::os::unix::fs::symlink("/lib64/ld-linux-x86-64.so.2", machine.path("ld-musl-x86_64.so.1")).unwrap();
    let script = r#""$0"; env -i "$0"; env -i /bin/sh -c "$0"; LD_PRELOAD="libm.so.6 $LD_PRELOAD:libc.so.6" "$0""#;
    let printed = machine.runner(FLAGS).args(["sh", "-c", script]).arg(foreign).succeeds().stdout;
    assert_eq!(printed, "preload \npreload unset\npreload \npreload libm.so.6 libc.so.6\n");
}

#[test]
fn mending_leaves_the_launchers_own_variables_as_they_are() {
    let machine = Machine::new();
    let many: Vec<_> = (0..2000).map(|index| format!("V{index}=it's {index}")).collect();
    for own in [&many[..1], &many[..]] {
        let printed = machine.runner("").args(["env", "-i"]).args(own).arg("/usr/bin/env").succeeds().stdout;
        let is_ours = |line: &&str| ["CUGATE_", "LD_", "ASAN_OPTIONS="].iter().any(|prefix| line.starts_with(prefix));
        assert_eq!(printed.lines().filter(|line| !is_ours(line)).collect::<Vec<_>>(), own);
    }
}

#[test]
fn a_failed_start_gives_the_same_error() {
    let machine = Machine::new();
    for call in ["execve", "execvpe", "execl", "execlp"] {
        let outcome = machine.runner("").arg(launcher()).args([call, "/nowhere", "x"]).finish();
        assert!(outcome.stderr.starts_with(&format!("{call}: No such file or directory\n")), "{outcome:?}");
    }
}

#[test]
fn a_process_that_cannot_be_reached_is_named() {
    let (machine, driver) = (Machine::new(), format!("LD_LIBRARY_PATH={}", simulated_driver().display()));
    let mut job = machine
        .runner(FLAGS)
        .arg(launcher())
        .args(["syscall", &driver])
        .arg(workload())
        .arg("gpu 0 pid await-line")
        .start();
    let pid = job.workload_pid();
    job.wait_for_stderr(&format!("workload (process {pid}) uses CUDA outside the job"));
    assert_eq!(job.succeeds().stderr.matches("outside the job").count(), 1);
}

#[test]
fn an_empty_job_variable_lets_a_child_out_on_purpose() {
    let machine = Machine::new();
    let printed = machine.runner(FLAGS).args(["env", "-i", "CUGATE_JOB=", "/usr/bin/env"]).succeeds().stdout;
    assert_eq!(printed, "CUGATE_JOB=\n");
}

/// The job goes on once the test has made the file `go`, and writes to `out`.
const LATER: &str = r#"until [ -e go ]; do sleep 0.02; done; "$W" "$1 sleep 600000000" >out"#;

fn let_it_go_on(machine: &Machine, expected: &str) {
    fs::write(machine.path("go"), "").unwrap();
    let out = || fs::read_to_string(machine.path("out")).ok().filter(|out| out.contains("status"));
    assert_eq!(wait_for("the late worker", out), expected);
    assert_scheduled(machine, 1);
}

#[test]
fn workers_of_a_daemon_join_after_the_launcher_has_ended() {
    let machine = Machine::new();
    let mut job = beside_a_holder(machine.runner(FLAGS), &format!("({LATER}) &"));
    job.wait_until("its exit", Process::has_exited);
    let_it_go_on(&machine, CAPPED);
}

#[test]
fn a_daemon_whose_job_has_no_process_and_no_arbiter_starts_both_anew() {
    let machine = Machine::new();
    let mut job =
        machine.runner(FLAGS).args(["sh", "-c", &format!("({LATER}) &"), "sh", WORKER]).env("W", workload()).start();
    job.wait_until("its exit", Process::has_exited);
    wait_until("the idle arbiter to leave", || !machine.path("run/arbiter.sock").exists());
    let_it_go_on(&machine, "memory 100 of 100\nstatus 0\n");
}

#[test]
fn the_orphans_of_a_killed_runner_keep_a_true_account() {
    let machine = Machine::new();
    let doomed =
        r#""$W" 'gpu 0 allocate plain 32 say ready sleep 600000000' >held & read -r _ <held; kill -9 $!; wait $!"#;
    let mut job = beside_a_holder(
        machine.runner(FLAGS),
        &format!("(echo ready; until [ -e go ]; do sleep 0.02; done; {doomed}; {LATER}) & wait"),
    );
    job.wait_for_stdout("ready");
    job.signal(Signal::KILL);
    job.wait_until("its exit", Process::has_exited);
    let_it_go_on(&machine, CAPPED);
}

#[test]
fn deleting_the_cache_changes_nothing() {
    let machine = Machine::new();
    let mut runner = machine.runner(FLAGS);
    runner.env("CUGATE_CACHE", machine.path("cache"));
    let mut job = beside_a_holder(runner, &format!("echo ready; read -r _; {LATER}"));
    job.wait_for_stdout("ready");
    fs::remove_dir_all(machine.path("cache")).unwrap();
    job.send_line();
    let_it_go_on(&machine, CAPPED);
    assert!(!job.stderr().contains("LD_PRELOAD"), "{}", job.stderr());
}

#[test]
fn a_bad_variable_costs_only_its_own_setting() {
    for bad in [
        "CUGATE_GATE_SPACING=60",
        "CUGATE_MAX_HOLD=soon",
        "CUGATE_PRIORITY=high",
        "CUGATE_LABELS=x",
        "CUGATE_MEMORY=lots",
    ] {
        let machine = Machine::new();
        let mut job = beside_a_holder(machine.runner(FLAGS), &format!(r#"{bad} "$W" "$1"; echo end; read -r _"#));
        job.wait_for_stdout("end");
        assert_eq!(job.stdout(), format!("{CAPPED}end\n"), "{bad}");
        assert!(job.stderr().contains(&format!("{} is ignored", bad.split_once('=').unwrap().0)), "{}", job.stderr());
        assert_scheduled(&machine, 1);
    }
}

#[test]
fn without_cugate_run_the_job_variable_makes_one_job() {
    let machine = Machine::new();
    let start = |key: &str, script: &str| {
        let mut command = machine.native(&format!("{script} await-line"));
        command.env("LD_PRELOAD", library()).envs([
            ("CUGATE_JOB", key),
            ("CUGATE_NAME", "job"),
            ("CUGATE_MEMORY", "100MiB"),
        ]);
        let mut process = command.start();
        wait_for_lines(&mut process, "status", 1);
        process
    };
    let (first, second) = (start("pod a/1", WORKER), start("pod a/1", WORKER));
    assert_eq!([first.stdout(), second.stdout()], ["memory 100 of 100\nstatus 0\n", CAPPED]);
    assert_scheduled(&machine, 2);
    assert_eq!(start("pod a/2", WORKER).numbers("status"), [0]);
    drop(first);
    assert_eq!(start("pod a/1", WORKER).numbers("status"), [0]);
}
