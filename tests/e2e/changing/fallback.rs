//! An ejected policy gives way to the last one that ran well.

use super::*;
use crate::operating::{get, metrics_address};
use crate::wat_policy::{assert_says, harmless};

#[test]
fn the_last_good_policy_returns_with_its_settings_and_everything_says_why() {
    let machine = machine();
    let mut arbiter = machine.serve("--policy priority --set min-share=10% --metrics 127.0.0.1:0");
    let mut job = start_job(&machine, "job", "");
    machine.cugate("policy use buggy.wasm").succeeds();
    let status = wait_for_policy(&machine, "priority", "fallback");
    let policy = &status["gpus"][0]["policy"];
    assert_eq!(policy["settings"]["min-share"], "10%");
    assert!(
        policy["ejected"] == false && policy["last_fault"].is_null() && policy["health"]["faults"] == 0,
        "{policy}"
    );
    assert_eq!((&policy["log"], &policy["previous"]["log"][0]), (&Value::Array(Vec::new()), &"buggy was here".into()));

    let shown = machine.cugate("status").succeeds().stdout;
    let (own, previous) = shown.split_once("\nprevious  buggy").unwrap();
    assert_says(own, &["stands in for policy buggy", "failed 3 times", "faults 0"]);
    assert_says(previous, &["ejected with faults 3", "in `completed`", "buggy was here"]);
    assert!(!own.contains("buggy was here") && !own.contains("\nfault "), "{shown}");
    assert_says(&machine.cugate("doctor --simulated-gpu").succeeds().stdout, &["stands in for policy buggy"]);
    let metrics = get(&metrics_address(&mut arbiter), "/metrics");
    assert_says(
        &metrics,
        &["cugate_policy_fallbacks_total 1", r#"fallback_info{policy="buggy""#, r#"reason="faults"} 1"#],
    );
    for process in [&mut arbiter, &mut job] {
        process.wait_for_stderr("the policy is ejected, and priority takes over again; it failed 3 times");
    }

    save(&machine, "buggy.wasm", &harmless("fixed"));
    assert!(wait_for_policy(&machine, "fixed", "save")["fallback_from"].is_null());
    job.succeeds();
}

#[test]
fn a_bad_save_falls_back_on_the_overwritten_content_on_every_gpu_in_both_placements() {
    for shared in [false, true] {
        let machine = machine();
        let arbiter = shared.then(|| machine.serve("--policy good.wasm"));
        let script =
            "gpu 1 mix 5 check gpu 0 mix 5 check say ready until-line [mix 5 check sleep 1000] gpu 1 mix 5 check";
        let mut job =
            machine.run(if shared { "" } else { "--policy good.wasm" }, script).env("CUGATE_SIM_GPUS", "2").start();
        job.wait_for_stdout("ready");
        save(&machine, "good.wasm", &buggy());
        let said = || arbiter.as_ref().unwrap_or(&job).stderr();
        let after_ejection = || said().split_once("and good takes over again").map(|(_, after)| after.to_owned());
        wait_until("both GPUs to fall back", || {
            after_ejection().is_some_and(|it| it.matches("good is active").count() == 2)
        });
        save(&machine, "good.wasm", &harmless("fixed"));
        wait_until("the fixed policy", || said().matches("fixed is active").count() == 2);
        assert_eq!(said().matches("buggy is active").count(), 2, "{}", said());
        job.succeeds();
    }
}

#[test]
fn a_pinned_policy_falls_back_on_nothing_else_even_under_the_next_arbiter() {
    let machine = machine();
    let arbiter = machine.serve("");
    let job = start_job(&machine, "job", "");
    machine.cugate(&format!("policy use buggy.wasm --policy-sha256 {}", sha256(&buggy()))).succeeds();
    let is_ejected = |status: &Value| status["gpus"][0]["policy"]["ejected"] == true;
    let mut arbiter = Some(arbiter);
    for _ in 0..2 {
        let status = wait_for("the ejection", || machine.status().filter(is_ejected));
        assert_eq!((&status["term"]["name"], &status["fallbacks"]), (&"buggy".into(), &0.into()));
        drop(arbiter.take());
        arbiter = Some(machine.serve(""));
    }
    machine.cugate("policy rollback").succeeds();
    wait_for_policy(&machine, "priority", "rollback");
    job.succeeds();
}

#[test]
fn a_policy_that_the_watchdog_ejects_falls_back_too() {
    let machine = machine();
    save(&machine, "closed.wasm", &wat_policy::load("close-everything"));
    let _arbiter = machine.serve("--policy passthrough --max-hold 300ms");
    let jobs = ["one", "two"].map(|name| start_job(&machine, name, ""));
    machine.cugate("policy use closed.wasm").succeeds();
    let status = wait_for_policy(&machine, "passthrough", "fallback");
    assert_eq!(status["fallback_from"]["ending"]["ejected"]["reason"], "watchdog");
    jobs.into_iter().for_each(|job| drop(job.succeeds()));
}
