//! `policy history`, `rollback` and `set`, and using a hash.

use rustix::process::Signal;

use super::*;
use crate::wat_policy::{assert_says, harmless};

#[test]
fn rollback_and_a_hash_bring_back_content_whose_file_is_gone() {
    let machine = machine();
    let _arbiter = machine.serve("--policy fair");
    let job = start_job(&machine, "job", "");
    machine.cugate("policy use good.wasm").succeeds();
    // More than stay loaded.
    let names = ["v1", "v2", "v3", "v4", "v5", "v6"];
    for name in names {
        save(&machine, "good.wasm", &harmless(name));
        wait_for_policy(&machine, name, "save");
    }
    machine.cugate("policy rollback").succeeds();
    wait_for_policy(&machine, "v5", "rollback");

    let (listed, hash) = (machine.cugate("policy history").succeeds().stdout, sha256(&harmless("good")));
    let user = machine.command("sh").args(["-c", "id -un || true"]).succeeds().stdout;
    let row = listed.lines().find(|line| line.contains(&hash[..12])).unwrap();
    assert_says(
        row,
        &[user.trim(), "use", machine.path("good.wasm").to_str().unwrap(), "replaced by a later save", "Z"],
    );
    assert_says(&listed, &["bundled", "rolled back", "in force"]);

    machine.cugate(&format!("policy use {}", hash[..12].to_uppercase())).succeeds();
    assert_eq!(wait_for_policy(&machine, "good", "use")["gpus"][0]["policy"]["sha256"], hash);
    save(&machine, "good.wasm", &harmless("v7"));
    wait_for_policy(&machine, "v7", "save");
    let ran: Vec<_> = history(&machine).iter().map(|term| term["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!(ran.join(" "), "fair good v1 v2 v3 v4 v5 v6 v5 good v7");
    assert_refused(&machine, "policy use 0123456789ab", "cugate policy history");
    job.succeeds();
}

#[test]
fn set_keeps_the_other_settings_and_use_says_which_it_resets() {
    let machine = machine();
    let _arbiter = machine.serve("--set min-share=10%");
    assert_refused(&machine, "policy rollback", "no earlier policy");
    machine.cugate("policy set turn=20ms").succeeds();
    assert_refused(&machine, "policy set nothing=1", "its settings are");
    assert_refused(&machine, "policy set turn=soon", "rejected its settings");
    let settings = || machine.status().unwrap()["term"]["settings"].to_string();
    assert_eq!(settings(), r#"[["min-share","10%"],["turn","20ms"]]"#);

    let said = machine.cugate("policy use priority --set turn=30ms").succeeds().stderr;
    assert!(said.contains("resets min-share from 10% to 5%") && !said.contains("resets turn"), "{said}");
    assert_says(&machine.cugate("policy use good.wasm").succeeds().stderr, &["drops turn=30ms"]);
    (0..2).for_each(|_| drop(machine.cugate("policy rollback").succeeds()));
    assert_eq!(settings(), r#"[["min-share","10%"],["turn","20ms"]]"#);
}

#[test]
fn a_request_to_a_stopped_arbiter_fails_and_is_not_applied_later() {
    let machine = machine();
    let arbiter = machine.serve("");
    machine.cugate("policy use fifo").succeeds();
    arbiter.signal(Signal::STOP);
    let requests =
        ["use fair", "set patience=1s", "rollback"].map(|it| machine.cugate(&format!("policy {it}")).start());
    for outcome in requests.map(Process::finish) {
        assert!(!outcome.status.success() && outcome.stderr.contains("withdrawn"), "{outcome:?}");
    }
    arbiter.signal(Signal::CONT);
    machine.cugate("policy use fair").succeeds();
    assert_eq!(history(&machine).len(), 3);
}
