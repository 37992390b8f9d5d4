//! The files that `--record` may be given, and those that `policy replay` may.

use std::fs;

use super::*;
use crate::outputs::refusal;
use crate::wat_policy::assert_says;

fn recorded() -> (Machine, Vec<u8>) {
    let machine = machine();
    record(&machine, false, &format!("{RECORD} --trace trace.json"), "gpu 0 repeat 1000 [mix 1] check");
    let bytes = fs::read(machine.path("test.rec")).unwrap();
    (machine, bytes)
}

#[test]
fn a_file_that_cannot_be_replayed_gets_the_cause_and_the_remedy() {
    let (machine, whole) = recorded();
    let newer = [&whole[..8], &[2], &whole[9..]].concat();
    for (name, bytes) in [("empty", &whole[..0]), ("stub", &whole[..40]), ("newer", &newer), ("huge", &whole)] {
        fs::write(machine.path(name), bytes).unwrap();
    }
    fs::File::options().write(true).open(machine.path("huge")).unwrap().set_len(5 << 30).unwrap();
    machine.runner("--policy witness.wasm --record idle").arg("true").succeeds();
    for (file, says) in [
        ("missing", ["No such file", "give a file that `--record` wrote"]),
        (".", ["Is a directory", "give a file"]),
        ("trace.json", ["not a recording", "not a trace"]),
        ("witness.wasm", ["not a recording", "give a file"]),
        ("/dev/zero", ["not a recording", "give a file"]),
        ("empty", ["it is empty", "record again"]),
        ("stub", ["cut or damaged", "copy it again"]),
        ("newer", ["version 2", "upgrade cugate"]),
        ("huge", ["over 4 GiB", "give a file"]),
        ("idle", ["no job used a GPU", "record while one does"]),
    ] {
        let message = refusal(&mut machine.cugate(&format!("policy replay {file} --policy witness.wasm")));
        assert_says(&message, &[&format!("cannot replay {file}"), says[0], says[1]]);
    }
}

#[test]
fn a_file_that_is_cut_damaged_or_piped_replays_as_far_as_it_goes() {
    let (machine, mut bytes) = recorded();
    let inputs = |report: Value| parts(&report)[0]["last_input"].as_u64().unwrap();
    let (all, middle) = (inputs(assert_exact(&machine, "witness.wasm", 1)), bytes.len() / 2);
    let mut piped = machine.command("sh");
    piped.args(["-c", r#"cat test.rec | "$0" policy replay /dev/stdin --policy witness.wasm"#, CUGATE]);
    assert_says(&piped.succeeds().stdout, &[&format!("the same decisions, in {all} inputs")]);

    bytes[middle] ^= 1;
    for bytes in [&bytes[..middle], &bytes] {
        fs::write(machine.path("test.rec"), bytes).unwrap();
        assert!((all / 4..all * 3 / 4).contains(&inputs(assert_exact(&machine, "witness.wasm", 1))));
        let shown = machine.cugate("policy replay test.rec --policy witness.wasm").succeeds().stdout;
        assert_says(&shown, &["cut, damaged or still being written"]);
    }
}

#[test]
fn a_mistake_in_the_flags_starts_nothing_and_costs_no_file() {
    let (machine, _) = recorded();
    let contents = || ["test.rec", "trace.json", "witness.wasm"].map(|name| fs::read(machine.path(name)).unwrap());
    let before = contents();
    for (flags, says) in [
        ("--record witness.wasm --trace trace.json", "exists and is not a recording; move that file away"),
        ("--record trace.json", "exists and is not a recording"),
        ("--record no/folder.rec --trace trace.json", "give a path in a folder that you can write"),
        ("--record /dev/null", "must be a regular file"),
        ("--record test.rec --trace witness.wasm", "exists and is not a trace"),
        ("--record new --summary ./new", "give two files"),
        ("--record-size 1MiB", "add --record FILE"),
    ] {
        assert_says(&refusal(machine.runner(&format!("--policy fifo {flags}")).args(["echo", "started"])), &[says]);
    }
    assert_says(&refusal(machine.runner("--record test.rec").arg("true")), &["cugate serve --record"]);
    assert_says(&refusal(&mut machine.cugate("serve --record witness.wasm")), &["exists and is not a recording"]);
    for size in ["1KiB", "5GiB"] {
        let outcome = machine.runner(&format!("{RECORD} --record-size {size}")).arg("true").finish();
        assert_says(&outcome.stderr, &["from 64KiB to 4GiB"]);
    }
    assert!(contents() == before);
}

#[test]
fn the_config_names_a_recording_beside_it_and_a_restart_keeps_the_earlier_one() {
    let machine = machine();
    fs::create_dir(machine.path("etc")).unwrap();
    fs::write(machine.path("etc/config.toml"), "record = 'serve.rec'\r\nrecord-size = '1 MiB'\r\n").unwrap();
    for policy in ["fifo", "fair"] {
        record(&machine, true, &format!("--config etc/config.toml --policy {policy}"), FEW);
    }
    for (file, policy) in [("etc/serve.1.rec", "fifo"), ("etc/serve.rec", "fair")] {
        let report = replay(&machine, &format!("{file} --policy {policy}"), "ok");
        assert!(report["instances"][0]["policy"] == policy && report["recording"]["bound_bytes"] == 1 << 20);
    }
}

#[test]
fn two_runs_that_name_one_recording_each_get_their_own() {
    let machine = machine();
    let mut first = machine.run(RECORD, &format!("{FEW} say ready await-line")).start();
    first.wait_for_stdout("ready");
    assert_says(&machine.run("--policy fifo --record test.rec", FEW).succeeds().stderr, &["test.1.rec"]);
    first.succeeds();
    let policies =
        ["test.rec", "test.1.rec"].map(|file| replay(&machine, file, "ok")["instances"][0]["policy"].clone());
    assert_eq!(policies, ["witness", "fifo"]);
}
