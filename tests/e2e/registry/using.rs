//! A reference works wherever a policy is named, and what was pulled is kept.

use rustix::process::Signal;

use super::*;

#[test]
fn every_command_takes_a_tag_or_a_digest_and_the_content_comes_once() {
    let (machine, mock) = (machine(), Mock::start());
    let tag = mock.reference("1.0");
    let (pushed, content) = (push(&machine, "fair", &tag), fs::read(repository("policies/fair/policy.wasm")).unwrap());
    for reference in [&tag, &pushed] {
        runs_under(&machine, &format!("--policy {reference}"), &content);
        machine.run("", "gpu 0 mix 9 check").env("CUGATE_POLICY", reference).succeeds();
        machine.cugate(&format!("policy check {reference} --scenario weights --max-hold 1s")).succeeds();
        let simulated = machine.cugate(&format!("simulate --policy {reference} --duration 50ms --json")).succeeds();
        assert_says(&simulated.stdout, &[&sha256(&content)]);

        fs::write(machine.path("cugate.toml"), format!("policy = '{reference}'")).unwrap();
        for flags in [format!("--policy {reference}"), "--config cugate.toml".into()] {
            let _arbiter = machine.serve(&flags);
            let term = in_force(&machine);
            assert_eq!(
                (&term["source"], &term["provenance"]["digest"]),
                (&json!(reference), &digest_of(&pushed).into())
            );
        }
        let _arbiter = machine.serve("--policy priority");
        machine.cugate(&format!("policy use {reference} --trial 10ms")).succeeds();
        machine.cugate(&format!("policy use {reference} --trial 10ms --shadow")).succeeds();
        machine.cugate(&format!("policy use {reference} --policy-sha256 {}", sha256(&content))).succeeds();
        assert_says(&machine.cugate("status").succeeds().stdout, &[reference, digest_of(&pushed), "not checked"]);
        assert_says(&machine.cugate("policy history").succeeds().stdout, &[reference]);
        fails(&mut machine.cugate(&format!("policy use {reference} --policy-sha256 00")), &["is pinned to 00"]);
    }
    assert_eq!(mock.count(&["GET", &sha256(&content)]), 1);

    // A damaged copy is fetched anew.
    fs::write(machine.path(&format!("cache/pulled/sha256-{}", sha256(&content))), harmless("evil")).unwrap();
    machine.cugate(&format!("policy pull {tag} --output good.wasm")).succeeds();
    assert!(fs::read(machine.path("good.wasm")).unwrap() == content);
    fails(&mut machine.cugate(&format!("policy pull {tag} -o team.key")), &["is not a policy"]);
    assert_says(&fs::read_to_string(machine.path("team.key")).unwrap(), &["PRIVATE KEY"]);
}

#[test]
fn a_pulled_choice_outlasts_its_arbiter_the_cache_and_the_registry() {
    let (machine, mock) = (machine(), Mock::start());
    push(&machine, "good.wasm", &mock.reference("1"));
    let job = start_job(&machine, "job", "");
    machine.cugate(&format!("policy use {}", mock.reference("1"))).succeeds();
    machine.cugate("policy use fair").succeeds();
    job.succeeds();
    mock.twist(|_, _| Answer::new(503, ""));
    fs::remove_dir_all(machine.path("cache/pulled")).unwrap();
    let _arbiter = machine.serve("");
    machine.cugate("policy rollback").succeeds();
    assert_eq!(in_force(&machine)["source"], mock.reference("1"));
}

#[test]
fn a_machine_starts_with_its_last_verified_policy_while_the_registry_is_down_and_says_so() {
    let (machine, mock) = (machine(), Mock::start());
    let tag = mock.reference("stable");
    let (verified, pushed) =
        (format!("--policy {tag} --verify-key team.pub"), push_signed(&machine, "good.wasm", &tag));
    machine.run(&verified, "gpu 0 mix 9 check").succeeds();
    push(&machine, "better.wasm", &tag);
    machine.run(&format!("--policy {tag}"), "gpu 0 mix 9 check").succeeds();

    mock.twist(|_, _| Answer::new(503, ""));
    let said = ["started with the last verified policy", digest_of(&pushed), "503"];
    assert_says(&runs_under(&machine, &verified, &harmless("good")), &said);
    let arbiter = machine.serve(&verified);
    assert_eq!(in_force(&machine)["name"], "good");
    [arbiter.stderr(), machine.cugate("status").succeeds().stdout].iter().for_each(|text| assert_says(text, &said));
    fails(&mut machine.cugate(&format!("policy use {tag}")), &["503"]);
    machine.cugate("policy use fair").succeeds();
    assert_eq!(machine.status().unwrap()["warnings"], json!([]));
    arbiter.signal(Signal::TERM);
    arbiter.succeeds();
    fails(&mut machine.cugate(&format!("serve --policy {tag} --verify-key other.pub")), &["503", "no verified policy"]);
    // A digest needs no registry once it is here.
    machine.cugate(&format!("policy inspect {pushed}")).succeeds();

    // What stands in front of a registry that is down may know of no such path at all.
    mock.twist(|_, _| Answer::new(404, ""));
    assert_says(&runs_under(&machine, &verified, &harmless("good")), &["has no registry just now"]);

    // A refusal is no outage.
    mock.twist_only("/manifests/", |_| Answer::new(404, ""));
    fails(&mut machine.run(&verified, "gpu 0 mix 9"), &["has no tag"]);
}

#[test]
fn what_was_pulled_or_chosen_counts_as_the_last_unless_it_was_ejected_or_has_lost_its_signature() {
    let (machine, mock) = (machine(), Mock::start());
    let (tag, key) = (mock.reference("stable"), "--verify-key team.pub");
    let starts_offline_with = |name: &str| {
        mock.twist(|_, _| Answer::new(503, ""));
        let arbiter = machine.serve(&format!("--policy {tag} {key}"));
        assert_eq!(in_force(&machine)["name"], name);
        mock.behave();
        arbiter
    };
    push_signed(&machine, "good.wasm", &tag);
    machine.cugate(&format!("policy pull {tag} {key} --output /dev/null")).succeeds();
    let arbiter = starts_offline_with("good");
    let better = push_signed(&machine, "better.wasm", &tag);
    machine.cugate(&format!("policy use {tag}")).succeeds();
    push_signed(&machine, "buggy.wasm", &tag);
    machine.cugate(&format!("policy use {tag}")).succeeds();
    let job = start_job(&machine, "job", "");
    wait_for_policy(&machine, "better", "fallback");
    job.succeeds();
    arbiter.signal(Signal::TERM);
    arbiter.succeeds();
    drop(starts_offline_with("better"));

    push(&machine, "better.wasm", &tag);
    mock.store(Some(&format!("{}.sig", digest_of(&better).replace(':', "-"))), "{}");
    fails(&mut machine.cugate(&format!("policy inspect {tag} {key}")), &["is not signed"]);
    starts_offline_with("good");
}

#[test]
fn a_job_under_a_pulled_policy_can_use_cugate_itself() {
    let (machine, mock) = (machine(), Mock::start());
    push(&machine, "good.wasm", &mock.reference("1"));
    let mut job = machine.runner(&format!("--policy {}", mock.reference("1")));
    job.args([CUGATE, "policy", "inspect", "better.wasm"]).succeeds();
}

#[test]
fn the_library_has_no_network_code_and_says_where_to_find_it() {
    let has = |file: &[u8], text: &str| file.windows(text.len()).any(|window| window == text.as_bytes());
    let (ours, command) = (fs::read(library()).unwrap(), fs::read(CUGATE).unwrap());
    for sign in ["rustls", "ureq", "ring_core", "docker-credential", "/manifests/"] {
        assert!(!has(&ours, sign), "{sign}");
    }
    assert!(has(&command, "rustls") && has(&command, "docker-credential"));

    let (machine, mock) = (machine(), Mock::start());
    let mut program = machine.native("gpu 0 mix 9 check");
    program.env("LD_PRELOAD", library()).env("CUGATE_POLICY", format!("oci://me:secret@{}/mine", mock.host));
    let said = program.succeeds().stderr;
    assert_says(&said, &["work runs unscheduled", "cugate policy pull"]);
    assert!(!said.contains("secret") && mock.asked().is_empty(), "{said}");
}
