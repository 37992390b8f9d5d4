//! The arbiter's life, and what happens when it or a client dies or stops.

use std::fs;
use std::os::unix::net::UnixListener;

use rustix::process::{Signal, getsid, kill_process};

use crate::harness::*;
use crate::scheduled::Scheduled;

const BUSY: &str = "gpu 0 stream 1 pid until-line [repeat 100 [mix 200] check]";

#[test]
fn one_that_starts_by_itself_is_detached_and_leaves_when_idle() {
    let machine = Machine::new();
    let mut shell = machine.command("sh");
    // The pipe to `cat` closes only if the arbiter did not keep it.
    shell.args([
        "-c",
        r#"exec 7>inherited; "$0" run --simulated-gpu -- "$1" gpu 0 mix 5 check say ran await-line 2>&1 | cat"#,
    ]);
    let mut job = shell.arg(CUGATE).arg(workload()).env("LD_PRELOAD", library()).start();
    job.wait_for_stdout("ran");
    let arbiter = machine.arbiter().unwrap();
    assert_ne!(getsid(Some(arbiter)).unwrap(), getsid(None).unwrap());
    assert!(!fs::read_to_string(format!("/proc/{arbiter}/maps")).unwrap().contains("libcugate"));
    assert_ne!(fs::read_link(format!("/proc/{arbiter}/cwd")).unwrap(), machine.path(""));
    for descriptor in fs::read_dir(format!("/proc/{arbiter}/fd")).unwrap() {
        assert_ne!(fs::read_link(descriptor.unwrap().path()).ok(), Some(machine.path("inherited")));
    }
    job.succeeds();
    wait_until("the arbiter to leave", || fs::read_link(format!("/proc/{arbiter}/exe")).is_err());
    machine.run("", "gpu 0 mix 5 check").succeeds();
}

#[test]
fn a_second_serve_is_refused_and_serve_replaces_one_that_started_by_itself() {
    let machine = Machine::new();
    let client = machine.run("--name job", BUSY).start();
    machine.wait_for_job("job", |_| true);
    let _arbiter = machine.serve("--policy fair");
    machine.wait_for_job("job", |job| job["usage"]["launches"] != 0);
    assert!(!machine.cugate("serve").finish().status.success());
    assert_eq!(machine.status().unwrap()["gpus"][0]["policy"]["name"], "fair");
    client.succeeds();
}

#[test]
fn a_killed_or_stopped_arbiter_leaves_no_gate_closed() {
    for signal in [Signal::KILL, Signal::STOP, Signal::TERM] {
        let scheduled = Scheduled::shared("closed", "--max-hold 10m");
        let client = scheduled.run("gpu 0 repeat 3000 [mix 5] check").start();
        scheduled.machine.wait_for_job("job", |job| job["state"] == "waiting");
        scheduled.arbiter.as_ref().unwrap().signal(signal);
        client.succeeds();
    }
}

#[test]
fn a_killed_or_stopped_arbiter_leaves_no_launch_held() {
    for signal in [Signal::KILL, Signal::STOP] {
        let machine = Machine::new();
        let arbiter = machine.serve("--policy fifo --set patience=10m --max-hold 10m");
        let client = machine.run("--name job", "gpu 0 stream 1 await stream 2 raise sync-context").start();
        machine.wait_for_job("job", |job| job["state"] == "waiting");
        arbiter.signal(signal);
        client.succeeds();
    }
}

#[test]
fn a_job_starts_and_ends_while_the_arbiter_is_stopped() {
    let machine = Machine::new();
    let arbiter = machine.serve("");
    arbiter.signal(Signal::STOP);
    machine.run("", "gpu 0 repeat 100 [mix 5] check").succeeds();
}

#[test]
fn clients_rejoin_a_restarted_or_continued_arbiter_with_their_attributes() {
    let machine = Machine::new();
    let mut arbiter = machine.serve("--policy fair");
    let client = machine.run("--name job --summary summary.json", &format!("{BUSY} count")).start();
    let launches = || machine.wait_for_job("job", |_| true)["usage"]["launches"].as_u64().unwrap();
    let progress = || {
        let before = launches();
        machine.wait_for_job("job", |job| job["usage"]["launches"] != before && job["clients"][0]["queues"] == 1)
    };
    progress();
    machine.cugate("set job weight=42").succeeds();
    progress();

    arbiter.signal(Signal::STOP);
    let before = machine.operations().len();
    wait_until("two seconds of work", || machine.operations().len() > before + 10_000);
    arbiter.signal(Signal::CONT);
    assert_eq!(progress()["weight"], 42);

    drop(arbiter);
    arbiter = machine.serve("--policy fifo");
    assert_eq!(progress()["weight"], 42);
    let launched = client.succeeds().numbers("launches")[0];
    assert_eq!(machine.json("summary.json")["launches"], launched);
    drop(arbiter);
}

#[test]
fn a_running_job_gets_a_new_arbiter_when_its_own_is_killed() {
    let machine = Machine::new();
    let client = machine.run("--name job", BUSY).start();
    machine.wait_for_job("job", |job| job["usage"]["launches"] != 0);
    let first = machine.arbiter().unwrap();
    kill_process(first, Signal::KILL).unwrap();
    machine.run("", "gpu 0 mix 5 check").succeeds();
    machine.wait_for_job("job", |job| job["usage"]["launches"] != 0);
    assert_ne!(machine.arbiter(), Some(first));
    client.succeeds();
}

#[test]
fn a_killed_or_stopped_client_releases_those_behind_it() {
    for (policy, signal) in ["priority --set min-share=0", "fifo --set patience=10m"]
        .into_iter()
        .flat_map(|policy| [(policy, Signal::KILL), (policy, Signal::STOP)])
    {
        let machine = Machine::new();
        let _arbiter = machine.serve(&format!("--max-hold 10m --policy {policy}"));
        let mut hog = machine.run("--name hog --priority 10", "gpu 0 spin 600000000 pid sync").start();
        let pid = hog.workload_pid();
        machine.wait_for_job("hog", |job| job["state"] == "running");
        let peer = machine.run("--name peer", "gpu 0 repeat 10 [mix 5] check").start();
        machine.wait_for_job("peer", |job| job["state"] == "waiting");
        kill_process(pid, signal).unwrap();
        peer.succeeds();
    }
}

#[test]
fn leftovers_in_the_runtime_folder_do_no_harm() {
    let machine = Machine::new();
    machine.run("", "gpu 0 mix 5 check").succeeds();
    let socket = machine.path("run/arbiter.sock");
    let spoil: [&dyn Fn(); 3] =
        [&|| drop(UnixListener::bind(&socket).unwrap()), &|| fs::write(&socket, "not a socket").unwrap(), &|| {
            fs::read_dir(machine.path("run")).unwrap().for_each(|file| fs::write(file.unwrap().path(), "").unwrap())
        }];
    for spoil in spoil {
        kill_process(machine.arbiter().unwrap(), Signal::KILL).unwrap();
        wait_until("the arbiter to die", || machine.arbiter().is_none());
        fs::remove_file(&socket).unwrap();
        spoil();
        let client = machine.run("--name job", "gpu 0 mix 5 check await-line").start();
        machine.wait_for_job("job", |job| job["usage"]["launches"] == 1);
        client.succeeds();
    }
}

#[test]
fn a_runtime_folder_that_cannot_be_made_is_named() {
    let machine = Machine::new();
    fs::write(machine.path("run"), "a file").unwrap();
    let outcome = machine.run("", "gpu 0 mix 5 check").finish();
    assert!(
        outcome.stderr.contains(machine.path("run").to_str().unwrap()) && outcome.stderr.contains("CUGATE_DIR"),
        "{outcome:?}"
    );
    machine.native("gpu 0 mix 5 check").env("LD_PRELOAD", library()).succeeds();
}

#[test]
fn three_hundred_clients_start_together() {
    let machine = Machine::new();
    let script =
        r#"for n in $(seq 300); do "$0" run --simulated-gpu -- "$1" gpu 0 repeat 5 [mix 5] check count & done; wait"#;
    let outcome = machine.command("nice").args(["sh", "-c", script, CUGATE]).arg(workload()).succeeds();
    assert_eq!(outcome.numbers("launches"), [5; 300], "{}", outcome.stderr);
}
