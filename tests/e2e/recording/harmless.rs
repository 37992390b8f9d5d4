//! Recording harms neither the application nor the arbiter, and takes nothing when it is off.

use std::fs;

use rustix::process::kill_process;

use super::*;
use crate::outputs::limited;
use crate::undisturbed::SENSITIVE;
use crate::wat_policy::assert_says;

/// Its recording takes more than a socket's buffer, and more than any limit here.
const MANY: &str = "repeat 20000 [mix 1] check";

#[test]
fn a_program_runs_on_when_the_file_cannot_grow() {
    let machine = machine();
    machine.run("--policy witness.wasm", FEW).succeeds();
    let mut command = machine.runner(RECORD);
    command.arg(&*SENSITIVE).arg(format!("gpu 0 {MANY}"));
    let outcome = limited(command, 200_000).succeeds();
    assert_eq!(outcome.stdout, "undisturbed\n");
    assert_says(&outcome.stderr, &["scheduling goes on", "ulimit -f", "test.rec is incomplete"]);
    let report = replay(&machine, "test.rec --policy witness.wasm", "ok");
    assert!(parts(&report)[0]["last_input"].as_u64() > Some(1000), "{report:#}");
}

#[test]
fn the_arbiter_schedules_on_when_the_file_cannot_grow() {
    let machine = machine();
    machine.run("--policy witness.wasm", FEW).succeeds();
    let mut arbiter = limited(machine.cugate(&format!("serve {RECORD}")), 20_000).start();
    arbiter.wait_for_stderr("serving in");
    let _job = machine.run("--name job", "gpu 0 repeat 2000 [mix 1] check await-line").start();
    arbiter.wait_for_stderr("scheduling goes on, but inputs are being lost");
    machine.wait_for_job("job", |job| job["usage"]["launches"] == 2000);
    let outcome = stop(arbiter);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("is incomplete"), "{outcome:?}");
    replay(&machine, "test.rec --policy witness.wasm", "ok");
}

#[test]
fn a_program_runs_to_its_end_while_the_writer_is_stopped() {
    let machine = machine();
    let mut command = machine.runner(RECORD);
    command.args(["sh", "-c", r#""$0" "$1"; echo "ended with $?""#]).arg(workload());
    let mut job = command.arg(format!("{FEW} say ready await-line {MANY} exit 7")).start();
    job.wait_for_stdout("ready");
    wait_for_inputs(&machine, 20);
    job.signal(Signal::STOP);
    job.send_line();
    job.wait_for_stdout("ended with 7");
    job.signal(Signal::CONT);
    job.succeeds();
    replay(&machine, "test.rec --policy witness.wasm", "ok");
}

#[test]
fn a_process_that_outlives_cugate_run_says_so_once_and_runs_on() {
    let machine = machine();
    let mut command = machine.runner(RECORD);
    // The first line ends the launcher, and so `cugate run`. The program waits for the pipe.
    command.args(["sh", "-c", r#"("$0" "$1" <>pipe; echo "ended with $?") & read line"#]).arg(workload());
    machine.command("mkfifo").arg("pipe").succeeds();
    let mut job = command.arg(format!("{FEW} say ready await-line repeat 3 [mix 5 check sleep 250000]")).start();
    job.wait_for_stdout("ready");
    job.send_line();
    wait_until("cugate run to end", || job.has_exited());
    fs::write(machine.path("pipe"), "\n").unwrap();
    wait_until("the program to end", || job.stdout().contains("ended with"));
    assert_says(&job.stdout(), &["ended with 0"]);
    assert_eq!(job.stderr().matches("its recording is losing inputs").count(), 1, "{}", job.stderr());
}

#[test]
fn what_was_written_before_a_kill_replays_and_is_kept() {
    let script = format!("{FEW} pid await-line");
    for victim in ["program", "run", "serve"] {
        let machine = machine();
        let arbiter = (victim == "serve").then(|| machine.serve(RECORD));
        let mut job = machine.run(if arbiter.is_some() { "" } else { RECORD }, &script).start();
        let program = job.workload_pid();
        wait_for_inputs(&machine, 20);
        let killed = arbiter.unwrap_or(job);
        kill_process(if victim == "program" { program } else { killed.pid() }, Signal::KILL).unwrap();
        killed.finish();
        let is_finished = victim == "program";
        assert_eq!(assert_exact(&machine, "witness.wasm", 1)["recording"]["finished"], is_finished, "{victim}");
        machine.run(RECORD, FEW).succeeds();
        assert_eq!(machine.path("test.1.rec").exists(), !is_finished, "{victim}");
    }
}

#[test]
fn forks_exit_handlers_and_closed_descriptors_neither_lose_nor_repeat_an_input() {
    let work = "repeat 10 [mix 5] check";
    let script = format!(
        "gpu 0 repeat 10 [mix 5 fork [hint from child exit 0] reap] at-exit [{work}] close-descriptors open-decoys \
         {work} sleep 300000 check-decoys"
    );
    let machine = machine();
    assert_eq!(machine.run(RECORD, &script).succeeds().stderr, "");
    let report = assert_exact(&machine, "witness.wasm", 1);
    let recording = cugate_recording::Recording::open(&machine.path("test.rec")).unwrap();
    let mut launches = 0;
    let count = |step: cugate_recording::Step| {
        launches += usize::from(step.input.name() == "launch");
        std::ops::ControlFlow::Continue(())
    };
    recording.play(&recording.instances[0].parts[0], count).unwrap();
    assert_eq!(launches, 30, "{report:#}");
}

#[test]
fn a_program_that_keeps_closing_every_descriptor_meets_none_of_the_writers() {
    let machine = machine();
    let round =
        format!("repeat 10 [hint key {}] close-descriptors open-decoys sleep 300 check-decoys", "x".repeat(200));
    let script = format!("{FEW} repeat 2000 [{round}]");
    assert_eq!(machine.run(&format!("{RECORD} --trace trace.json"), &script).succeeds().stderr, "");
    assert!(parts(&assert_exact(&machine, "witness.wasm", 1))[0]["last_input"].as_u64() > Some(20_000));
    assert_eq!(machine.report("trace.json")["dropped"], 0);
}

#[test]
fn without_the_flag_there_is_no_thread_for_it_even_within_a_job_that_is_recorded() {
    let machine = machine();
    let inner = format!("{CUGATE} run --simulated-gpu --policy witness.wasm --");
    for (launcher, expected) in [("", 1), (inner.as_str(), 0)] {
        let mut command = machine.runner(RECORD);
        command.args(launcher.split_whitespace()).arg(workload());
        let mut job = command.arg(format!("{FEW} pid await-line")).start();
        let tasks = format!("/proc/{}/task", job.workload_pid().as_raw_pid());
        let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
        let count = || fs::read_dir(&tasks).unwrap().flatten().filter_map(name).filter(|it| it == "cugate-record\n");
        wait_until("the thread to take its name", || count().count() == expected);
        job.succeeds();
        assert_eq!(machine.cugate("policy replay test.rec").finish().status.success(), expected == 1);
    }
}
