//! Losing the runtime folder, the cache's space, or the binary.

use std::fs;

use rustix::process::{Resource, Rlimit, Signal, prlimit};

use super::*;
use crate::wat_policy::harmless;

#[test]
fn one_arbiter_has_every_job_after_its_folder_or_socket_is_deleted() {
    for served in [true, false] {
        let machine = machine();
        let arbiter = served.then(|| machine.serve(""));
        let mut jobs = vec![start_job(&machine, "first", "")];
        machine.cugate("policy use good.wasm").succeeds();
        fs::remove_file(machine.path("good.wasm")).unwrap();
        let pid = machine.arbiter();
        for lost in ["", "arbiter.sock", "arbiter.lock", "choice.json"] {
            match lost {
                "" => lose_folder(&machine),
                file => fs::remove_file(machine.path("run").join(file)).unwrap(),
            }
            jobs.push(start_job(&machine, &format!("after-{lost}"), ""));
            let is_whole =
                || ["arbiter.lock", "choice.json"].iter().all(|file| machine.path("run").join(file).exists());
            let has_all = |status: Value| status["gpus"][0]["jobs"].as_array().map(Vec::len) == Some(jobs.len());
            wait_until("one arbiter", || {
                machine.arbiter() == pid && is_whole() && machine.status().is_some_and(has_all)
            });
        }
        jobs.into_iter().for_each(|job| drop(job.succeeds()));
        drop(arbiter);
        let _next = machine.serve("");
        wait_for_policy(&machine, "good", "use");
    }
}

#[test]
fn an_arbiter_that_was_stopped_through_the_loss_takes_its_jobs_back_or_gives_way_to_serve() {
    let machine = machine();
    let arbiter = machine.serve("--policy fair");
    arbiter.signal(Signal::STOP);
    lose_folder(&machine);
    assert!(!machine.cugate("doctor --simulated-gpu").finish().status.success());
    let job = start_job(&machine, "job", "");
    arbiter.signal(Signal::CONT);
    wait_until("the first arbiter", || machine.arbiter() == Some(arbiter.pid()));
    wait_until_scheduled(&machine, "job");
    wait_for_policy(&machine, "fair", "start");

    arbiter.signal(Signal::STOP);
    lose_folder(&machine);
    let second = machine.serve("--policy fifo");
    arbiter.signal(Signal::CONT);
    assert!(arbiter.finish().stderr.contains("already running"));
    wait_until_scheduled(&machine, "job");
    assert_eq!(machine.arbiter(), Some(second.pid()));
    job.succeeds();
}

#[test]
fn a_save_that_the_cache_had_no_room_for_loads_once_it_has() {
    let machine = machine();
    let mut arbiter = machine.cugate("serve --policy good.wasm").env("CUGATE_CACHE", machine.path("cache")).start();
    wait_for_policy(&machine, "good", "start");
    let pid = arbiter.pid();
    let limit = |current| prlimit(Some(pid), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    // Room for neither the copy nor the compiled code, and then for the copy alone.
    for (name, room) in [("one", 1024), ("two", harmless("two").len() as u64)] {
        let complaints = arbiter.stderr().matches("File too large").count();
        limit(Some(room));
        save(&machine, "good.wasm", &harmless(name));
        arbiter.wait_until("a complaint", |it| it.stderr().matches("File too large").count() > complaints);
        limit(None);
        wait_for_policy(&machine, name, "save");
    }
}

#[test]
fn saves_load_and_arbiters_start_after_an_upgrade_has_removed_the_binary() {
    let machine = machine();
    fs::create_dir(machine.path("old")).unwrap();
    machine.command("cp").args([CUGATE, "old/cugate"]).succeeds();
    let [mut embedded, shared] = ["--policy=good.wasm", "--name=job"].map(|flag| {
        let mut run = machine.command(machine.path("old/cugate"));
        run.env("CUGATE_CACHE", machine.path("cache")).args(["run", "--simulated-gpu", flag, "--"]);
        let mut job = run.arg(workload()).arg(format!("gpu 0 mix 5 check say ready {BUSY}")).start();
        job.wait_for_stdout("ready");
        job
    });
    fs::remove_dir_all(machine.path("old")).unwrap();
    save(&machine, "good.wasm", &harmless("saved"));
    embedded.wait_for_stderr("policy saved is active");

    let killed = machine.arbiter().unwrap();
    rustix::process::kill_process(killed, Signal::KILL).unwrap();
    wait_until("another arbiter", || machine.arbiter().is_some_and(|pid| pid != killed));
    save(&machine, "other.wasm", &harmless("other"));
    machine.cugate("policy use other.wasm").succeeds();
    [embedded, shared].into_iter().for_each(|job| drop(job.succeeds()));
}
