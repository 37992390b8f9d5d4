//! `--trial` and `--shadow`.

use rustix::process::Signal;

use super::*;
use crate::wat_policy::assert_says;

#[test]
fn a_trial_compares_each_job_and_stays_only_if_it_is_sound_and_kept() {
    let machine = machine();
    let _arbiter = machine.serve("--policy fair --max-hold 10m");
    let jobs = ["one", "two"].map(|name| start_job(&machine, name, ""));
    let printed = machine.cugate("policy use passthrough --trial 300ms").succeeds().stdout;
    assert_says(&printed, &["LAUNCH/S", "WAIT P99", "the trial is over", "policy fair"]);
    for name in ["one", "two"] {
        let rows: Vec<Vec<_>> = printed.lines().map(|row| row.split_whitespace().collect()).collect();
        let row = |when| rows.iter().find(|row| row.get(1..3) == Some(&[name, when])).unwrap();
        assert!(row("before")[3].ends_with('%') && row("during")[3].ends_with('%'), "{printed}");
    }
    wait_for_policy(&machine, "fair", "return");

    let failed = machine.cugate("policy use buggy.wasm --trial 1h --keep").finish();
    assert!(!failed.status.success());
    assert_says(&failed.stdout, &["faults 3", "ejected", "policy fair"]);
    wait_for_policy(&machine, "fair", "return");

    assert_says(&machine.cugate("policy use good.wasm --trial 100ms --keep").succeeds().stdout, &["it is kept"]);
    wait_for_policy(&machine, "good", "kept");
    machine.cugate("policy rollback").succeeds();
    wait_for_policy(&machine, "fair", "rollback");
    assert_refused(&machine, "policy use fifo --keep", "--trial");
    assert_refused(&machine, "policy use fifo --trial 30", "a unit");
    jobs.into_iter().for_each(|job| drop(job.succeeds()));
}

#[test]
fn a_trial_goes_back_if_its_command_or_its_arbiter_is_killed() {
    let machine = machine();
    let mut arbiter = machine.serve("--policy fair");
    for kills_arbiter in [false, true] {
        let mut trial = machine.cugate("policy use good.wasm --trial 1h --keep").start();
        trial.wait_for_stderr("trying policy good");
        assert_says(&machine.cugate("status").succeeds().stdout, &["on trial"]);
        if kills_arbiter {
            drop(arbiter);
            assert_says(&trial.finish().stderr, &["cut short"]);
            arbiter = machine.serve("");
        } else {
            trial.signal(Signal::KILL);
        }
        wait_for_policy(&machine, "fair", "return");
    }
    drop(arbiter);
}

#[test]
fn a_shadow_says_where_it_differs_and_changes_nothing() {
    let machine = machine();
    save(&machine, "closed.wasm", &wat_policy::load("close-everything"));
    let _arbiter = machine.serve("--policy passthrough");
    let early = start_job(&machine, "early", "");
    let mut shadow = machine.cugate("policy use closed.wasm --shadow").start();
    shadow.wait_for_stderr("job `early` would be closed where it is open");
    let late = start_job(&machine, "late", "");
    shadow.wait_for_stderr("job `late` would be closed where it is open");
    shadow.signal(Signal::INT);
    assert_says(&shadow.succeeds().stdout, &["faults 0", "of a core", "WOULD BE", "early", "cannot know"]);

    let same = machine.cugate("policy use passthrough --shadow --trial 300ms").succeeds();
    assert_says(&same.stdout, &["decided nothing otherwise"]);
    assert_eq!((history(&machine).len(), &machine.wait_for_job("early", |_| true)["usage"]["waits"]), (1, &0.into()));
    [early, late].into_iter().for_each(|job| drop(job.succeeds()));
}

#[test]
fn a_broken_or_stuck_shadow_leaves_the_live_policy_alone() {
    let machine = machine();
    save(&machine, "stuck.wasm", &wat_policy::looping_in("completed"));
    // Every launch is put to the live policy, and the loop has fuel for minutes.
    let _arbiter = machine.serve("--policy good.wasm --policy-limit fuel=1000G");
    let job = start_job(&machine, "job", "");
    let broken = machine.cugate("policy use buggy.wasm --shadow").finish();
    assert!(!broken.status.success());
    assert_says(&broken.stdout, &["faults 3", "in `completed`", "would have been ejected"]);

    assert_says(&machine.cugate("policy use fair --shadow --set nothing=1").finish().stdout, &["has no setting"]);
    save(&machine, "unstarted.wasm", &wat_policy::looping_in("configure"));
    let mut stuck =
        ["stuck", "unstarted"].map(|name| machine.cugate(&format!("policy use {name}.wasm --shadow")).start());
    stuck.iter_mut().for_each(|shadow| shadow.wait_for_stderr("follows the live events"));
    let launches = machine.wait_for_job("job", |_| true)["usage"]["launches"].as_u64().unwrap();
    machine.wait_for_job("job", |job| job["usage"]["launches"].as_u64() > Some(launches + 500));
    let policy = &machine.status().unwrap()["gpus"][0]["policy"];
    assert!(policy["name"] == "good" && policy["faults"] == 0 && policy["reloads"] == 0, "{policy}");
    job.succeeds();
}
