//! The choice, the history and the operator's hints outlast the arbiter.

use std::fs;

use rustix::process::{Signal, kill_process};

use super::*;
use crate::scheduled::Scheduled;
use crate::wat_policy::{assert_says, harmless};

fn wait_until_gone(machine: &Machine) {
    wait_until("the arbiter to leave", || !machine.path("run/arbiter.sock").exists());
}

#[test]
fn the_choice_outlasts_an_idle_exit_and_can_be_changed_meanwhile() {
    let machine = machine();
    assert_refused(&machine, "policy use fair", "no arbiter is running");
    let first = start_job(&machine, "first", "");
    machine.cugate("policy use limit").succeeds();
    first.succeeds();
    wait_until_gone(&machine);
    assert_eq!(history(&machine).len(), 2);

    let capped = start_job(&machine, "capped", "--label limit=20%");
    wait_for_policy(&machine, "limit", "use");
    machine.wait_for_job("capped", |job| job["mode"] != "open");
    capped.succeeds();
    wait_until_gone(&machine);
    machine.cugate("policy rollback").succeeds();
    assert_eq!(history(&machine).pop().unwrap()["name"], "priority");
}

#[test]
fn a_crash_keeps_the_choice_unless_serve_is_told_another_and_a_clean_stop_forgets_it() {
    let machine = machine();
    let mut arbiter = machine.serve("");
    machine.cugate("policy use good.wasm").succeeds();
    save(&machine, "good.wasm", &harmless("rejected"));
    wait_for_policy(&machine, "rejected", "save");
    machine.cugate("policy rollback").succeeds();
    for (flags, saved, expected, cause) in
        [("", None, "good", "rollback"), ("", Some("newer"), "newer", "save"), ("--policy fifo", None, "fifo", "start")]
    {
        drop(arbiter);
        machine.command("touch").arg("good.wasm").succeeds();
        saved.into_iter().for_each(|name| save(&machine, "good.wasm", &harmless(name)));
        arbiter = machine.serve(flags);
        wait_for_policy(&machine, expected, cause);
        // Long enough for a spurious reload to show.
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    assert_eq!(history(&machine).iter().filter(|term| term["name"] == "rejected").count(), 1);

    arbiter.signal(Signal::TERM);
    arbiter.succeeds();
    assert_says(&machine.cugate("policy history").succeeds().stdout, &["the arbiter was stopped"]);
    let _arbiter = machine.serve("");
    wait_for_policy(&machine, "priority", "start");
}

#[test]
fn an_operators_hint_arrives_before_the_first_cuda_call_and_after_each_restart() {
    let mut scheduled = Scheduled::shared("open", "");
    let mut job = scheduled.run(&format!("say ready await-line {BUSY}")).start();
    job.wait_for_stdout("ready");
    scheduled.machine.cugate("set job hint.phase=eval").succeeds();
    job.send_line();
    for signal in [Signal::KILL, Signal::TERM, Signal::CONT] {
        let mut arbiter = scheduled.arbiter.take().unwrap();
        arbiter.wait_for_stderr("policy: phase\ncugate: policy: eval");
        if signal != Signal::CONT {
            arbiter.signal(signal);
            arbiter.finish();
            scheduled.arbiter = Some(scheduled.machine.serve("--policy policy.wasm"));
        }
    }
    job.succeeds();
}

#[test]
fn the_jobs_of_a_killed_automatic_arbiter_start_another_with_its_policy() {
    for has_runner in [true, false] {
        let machine = machine();
        let mut command = if has_runner { machine.run("--name job", BUSY) } else { machine.native(BUSY) };
        if !has_runner {
            command.env("LD_PRELOAD", library()).env("CUGATE_JOB", "key").env("CUGATE_NAME", "job");
        }
        let job = command.env("CUGATE_BINARY", CUGATE).start();
        wait_until_scheduled(&machine, "job");
        machine.cugate("policy use fair").succeeds();
        for signal in [Signal::KILL, Signal::TERM] {
            let killed = machine.arbiter().unwrap();
            kill_process(killed, signal).unwrap();
            wait_until("another arbiter", || machine.arbiter().is_some_and(|pid| pid != killed));
            wait_until_scheduled(&machine, "job");
            wait_for_policy(&machine, "fair", "use");
        }
        job.succeeds();
    }
}

#[test]
fn an_automatic_arbiter_sheds_what_it_may_of_its_starters_limits_and_doctor_reports_the_rest() {
    let machine = machine();
    let status = |pid: &dyn std::fmt::Display, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = |text: String, start| text.lines().find(|line| line.starts_with(start)).unwrap().to_owned();
    let processors = |pid| line(status(pid, "status"), "Cpus_allowed_list:");
    let ours = processors(&"self");
    let first = ours.split(|c: char| !c.is_ascii_digit()).find(|it| !it.is_empty()).unwrap();
    let script = format!(r#"ulimit -St 1000; ulimit -n 1000; trap '' TERM; exec nice -n7 taskset -c {first} "$@""#);
    let mut shell = machine.command("sh");
    let job = shell
        .args(["-c", &script, "sh", CUGATE, "run", "--simulated-gpu", "--name=job", "--"])
        .arg(workload())
        .arg(BUSY)
        .start();
    wait_until_scheduled(&machine, "job");

    let pid = machine.arbiter().unwrap();
    assert!(processors(&pid).len() >= ours.len(), "{}", processors(&pid));
    assert_says(&line(status(&pid, "limits"), "Max cpu time"), &["unlimited            unlimited"]);
    let doctor = machine.cugate("doctor --simulated-gpu").succeeds().stdout;
    let nice = rustix::process::getpriority_process(Some(pid)).unwrap();
    assert_eq!(doctor.contains("`nice`"), nice > 0, "{doctor}");
    assert_eq!(
        doctor.contains("ulimit -n"),
        line(status(&pid, "limits"), "Max open files").contains(" 1000 "),
        "{doctor}"
    );
    kill_process(pid, Signal::TERM).unwrap();
    wait_until("it to heed the signal", || machine.arbiter() != Some(pid));
    job.succeeds();
}

#[test]
fn a_choice_that_one_arbiter_cannot_load_is_told_of_and_comes_back_with_its_file() {
    let machine = machine();
    let arbiter = machine.serve("");
    machine.cugate("policy use good.wasm").succeeds();
    drop(arbiter);
    let copy = machine.path(&format!("run/policy-{}.wasm", sha256(&harmless("good"))));
    fs::write(&copy, "").unwrap();
    fs::rename(machine.path("good.wasm"), machine.path("away.wasm")).unwrap();
    let mut job = start_job(&machine, "job", "");
    job.wait_for_stderr("the chosen policy is not in force");
    wait_for_policy(&machine, "priority", "fallback");

    fs::rename(machine.path("away.wasm"), machine.path("good.wasm")).unwrap();
    wait_for_policy(&machine, "good", "save");
    wait_until("a sound copy", || fs::read(&copy).is_ok_and(|content| content == harmless("good")));
    job.succeeds();
}

#[test]
fn a_bundled_name_means_the_new_releases_policy_unless_it_is_pinned() {
    for (pinned, expected, cause) in [(false, "fair", "upgrade"), (true, "good", "use")] {
        let machine = machine();
        let arbiter = machine.serve("");
        machine.cugate("policy use good.wasm").succeeds();
        drop(arbiter);
        let mut stored = machine.json("run/choice.json");
        (stored["history"][1]["source"], stored["history"][1]["pinned"]) = ("fair".into(), pinned.into());
        write_privately(&machine, &stored.to_string());
        let _arbiter = machine.serve("");
        wait_for_policy(&machine, expected, cause);
    }
}

#[test]
fn version_1_of_the_stored_choice_opens_whole() {
    let machine = machine();
    fs::create_dir(machine.path("run")).unwrap();
    let stored = fs::read_to_string(repository("tests/compat/choice-1.json")).unwrap();
    let content = harmless("good");
    fs::write(machine.path(&format!("run/policy-{}.wasm", sha256(&content))), &content).unwrap();
    write_privately(&machine, &stored.replace("SHA256", &sha256(&content)));
    let _arbiter = machine.serve("");
    wait_for_policy(&machine, "good", "fallback");
    let mut written: Value = serde_json::from_str(&stored.replace("SHA256", &sha256(&content))).unwrap();
    written["history"].as_array_mut().unwrap().iter_mut().for_each(|term| term["provenance"] = Value::Null);
    assert_eq!(Value::from(history(&machine)), written["history"]);
    machine.cugate("policy use fair").succeeds();
    let rewritten = machine.json("run/choice.json");
    assert_eq!(rewritten["hints"], written["hints"]);
}

fn write_privately(machine: &Machine, choice: &str) {
    fs::write(machine.path("run/choice.json"), choice).unwrap();
    fs::set_permissions(machine.path("run/choice.json"), std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
}

#[test]
fn a_stored_choice_that_cannot_be_used_is_kept_aside_and_the_user_is_told() {
    for (choice, mode, cause) in
        [(r#"{"version": 2}"#, 0o600, "version 2"), ("{", 0o600, "EOF"), ("{}", 0o666, "another user")]
    {
        let machine = machine();
        fs::create_dir(machine.path("run")).unwrap();
        fs::write(machine.path("run/choice.json"), choice).unwrap();
        fs::set_permissions(machine.path("run/choice.json"), std::os::unix::fs::PermissionsExt::from_mode(mode))
            .unwrap();
        let mut job = start_job(&machine, "job", "");
        job.wait_for_stderr(cause);
        let files = fs::read_dir(machine.path("run")).unwrap().map(|file| file.unwrap().path());
        assert_eq!(
            files.filter(|file| file.is_file() && fs::read(file).is_ok_and(|it| it == choice.as_bytes())).count(),
            1
        );
        job.succeeds();
    }
}
