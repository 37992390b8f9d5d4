//! With a key, nothing unsigned from a registry is fetched, compiled or run.

use super::*;

fn claims_tag(reference: &str) -> String {
    format!("{}.sig", digest_of(reference).replace(':', "-"))
}

#[test]
fn no_command_touches_a_policy_without_the_right_signature() {
    let (author, mock) = (machine(), Mock::start());
    let tag = mock.reference("1");
    let (signed, unsigned) = (push_signed(&author, "good.wasm", &tag), push(&author, "better.wasm", &tag));
    let user = Machine::new().with_own_cache();
    fs::copy(author.path("team.pub"), user.path("team.pub")).unwrap();
    let _arbiter = user.serve("");
    let compiled = || fs::read_dir(user.path("cache/compiled")).unwrap().count();
    let before = compiled();
    let all_refuse = |cause: &str| {
        for line in [
            "policy use REF",
            "policy check REF",
            "policy inspect REF",
            "policy pull REF -o pulled.wasm",
            "policy verify REF",
            "simulate --policy REF",
            "serve --policy REF",
            "serve --policy REF --follow 1s",
        ] {
            fails(&mut user.cugate(&format!("{} --verify-key team.pub", line.replace("REF", &tag))), &[cause]);
        }
        fails(&mut user.run(&format!("--policy {unsigned} --verify-key team.pub"), "gpu 0 mix 1"), &[cause]);
        fails(user.cugate(&format!("policy check {tag}")).env("CUGATE_VERIFY_KEY", "team.pub"), &[cause]);
    };
    all_refuse("is not signed");
    author.cugate(&format!("policy sign {tag} --key other.key")).succeeds();
    all_refuse("is signed only by another key");
    mock.store(Some(&claims_tag(&unsigned)), mock.stored(&claims_tag(&signed)));
    all_refuse(&format!("is for another digest, {}", digest_of(&signed)));
    assert_eq!((mock.count(&["GET", &sha256(&harmless("better"))]), compiled(), history(&user).len()), (0, before, 1));

    mock.twist_only("/blobs/", |_| Answer::new(403, ""));
    fails(&mut user.cugate(&format!("policy verify {signed} --key team.pub")), &["cannot read the signatures", "403"]);
    mock.behave();

    // Beside a bundle of any kind, a signature takes both forms.
    let kind = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let layer = json!({ "mediaType": kind, "digest": mock.store(None, "{}"), "size": 2 });
    let scan = json!({ "artifactType": kind, "layers": [layer], "subject": { "digest": digest_of(&unsigned) } });
    mock.store(None, scan.to_string());
    let sign = || author.cugate(&format!("policy sign {tag} --key team.key")).succeeds().stderr;
    assert!(sign().contains("is now signed") && sign().contains("was already signed"));
    // Either form is enough. This leaves the bundle, which comes by the referrers API.
    mock.store(Some(&claims_tag(&unsigned)), "{}");
    user.cugate(&format!("policy use {tag} --verify-key team.pub")).succeeds();
    assert_says(&user.cugate("status").succeeds().stdout, &[digest_of(&unsigned), "signed by key sha256:"]);
}

#[test]
fn a_tag_that_moves_during_a_pull_changes_nothing_of_what_runs() {
    let (machine, mock) = (machine(), Mock::start());
    let evil = mock.stored(digest_of(&push(&machine, "better.wasm", &mock.reference("1"))));
    push_signed(&machine, "good.wasm", &mock.reference("1"));
    let mut looks = 0;
    mock.twist(move |asked, usual| {
        looks += u32::from(asked.line.ends_with("/manifests/1"));
        if asked.line.ends_with("/manifests/1") && looks > 1 { Answer::new(200, &evil[..]) } else { usual }
    });
    // Nor does a change to the cache once the job has begun.
    let script = format!("cp better.wasm $CUGATE_POLICY && exec {} 'gpu 0 mix 9 check'", workload().display());
    let mut job = machine.runner(&format!("--policy {} --verify-key team.pub", mock.reference("1")));
    let said = job.args(["sh", "-c", &script]).succeeds().stderr;
    assert_says(&said, &["work runs unscheduled", &format!("pinned to {}", sha256(&harmless("good")))]);
}

#[test]
fn an_arbiters_keys_hold_for_every_command_and_for_what_it_ran_before_it_had_them() {
    let (machine, mock) = (machine(), Mock::start());
    let [signed, unsigned] = ["signed", "unsigned"].map(|tag| mock.reference(tag));
    push_signed(&machine, "good.wasm", &signed);
    push(&machine, "better.wasm", &unsigned);
    machine.cugate(&format!("policy sign {unsigned} --key other.key")).succeeds();
    let first = machine.serve(&format!("--policy {unsigned} --verify-key other.pub"));
    wait_until("the choice to be stored", || machine.path("run/choice.json").exists());
    drop(first);

    // As an editor on Windows saves it, in a file beside the config.
    let key = fs::read_to_string(machine.path("team.pub")).unwrap().replace("\r\n", "\n").replace('\n', " \r\n");
    fs::create_dir(machine.path("etc")).unwrap();
    fs::write(machine.path("etc/trusted.pub"), format!("\u{feff}{key}")).unwrap();
    fs::write(machine.path("etc/cugate.toml"), "verify-keys = ['trusted.pub']").unwrap();
    let arbiter = machine.serve("--config etc/cugate.toml");
    assert_eq!(in_force(&machine)["name"], "priority");
    let stored = "was not verified with any of this arbiter's keys";
    assert_says(&machine.cugate("status").succeeds().stdout, &[stored]);
    fails(&mut machine.cugate(&format!("policy use {}", sha256(&harmless("better")))), &[stored]);
    for flags in ["", "--verify-key other.pub", "--shadow"] {
        fails(&mut machine.cugate(&format!("policy use {unsigned} {flags}")), &["is signed only by another key"]);
    }
    fails(&mut machine.cugate(&format!("policy use {signed} --verify-key other.pub")), &["another key"]);

    // The automatic arbiter that follows a crash has the keys too.
    wait_until("the keys to be stored", || machine.json("run/choice.json")["history"][1]["name"] == "priority");
    drop(arbiter);
    let _job = start_job(&machine, "job", "");
    assert_eq!(in_force(&machine)["name"], "priority");
    fails(&mut machine.cugate(&format!("policy use {unsigned}")), &["another key"]);
    machine.cugate(&format!("policy use {signed}")).succeeds();
    assert_eq!(in_force(&machine)["provenance"]["signed_by"].as_array().unwrap().len(), 1);
}
