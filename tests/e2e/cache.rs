//! The cache of compiled policies holds native code, so it is trusted only while it is private and intact.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Machine, Start};
use crate::wat_policy::{self, assert_says, harmless, save};

fn run(machine: &Machine, flags: &str) -> Command {
    let mut command = machine.run(flags, "gpu 0 mix 5 check");
    command.env("CUGATE_CACHE", machine.path("my cache"));
    command
}

fn entries(machine: &Machine) -> Vec<PathBuf> {
    fs::read_dir(machine.path("my cache/compiled")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A machine whose cache has one entry, for `a.wasm`.
fn warmed() -> (Machine, PathBuf) {
    let machine = Machine::new();
    save(&machine, "a.wasm", &harmless("a"));
    run(&machine, "--policy a.wasm").succeeds();
    let [entry] = entries(&machine).try_into().unwrap();
    (machine, entry)
}

#[test]
fn it_is_private_and_keyed_by_content() {
    let (machine, entry) = warmed();
    let before = fs::metadata(&entry).unwrap();
    assert_eq!((fs::metadata(machine.path("my cache")).unwrap().mode() & 0o777, before.mode() & 0o777), (0o700, 0o600));

    save(&machine, "copy.wasm", &harmless("a"));
    run(&machine, "--policy copy.wasm --policy-limit memory=1MiB --policy-limit compile-time=1ns").succeeds();
    save(&machine, "a.wasm", &harmless("b"));
    run(&machine, "--policy a.wasm").succeeds();
    assert_eq!((entries(&machine).len(), fs::metadata(&entry).unwrap().ino()), (2, before.ino()));
}

#[test]
fn a_damaged_or_untrusted_entry_is_rebuilt() {
    let (machine, entry) = warmed();
    save(&machine, "other.wasm", &wat_policy::load("divide"));
    run(&machine, "--policy other.wasm").succeeds();
    let another = fs::read(entries(&machine).iter().find(|path| **path != entry).unwrap()).unwrap();
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;

    for (bytes, mode) in
        [(&flipped[..], 0o600), (&good[..good.len() / 2], 0o600), (&[], 0o600), (&another, 0o600), (&good, 0o666)]
    {
        fs::write(&entry, bytes).unwrap();
        fs::set_permissions(&entry, Permissions::from_mode(mode)).unwrap();
        run(&machine, "--policy a.wasm").succeeds();
        assert!(fs::read(&entry).unwrap() == good && fs::metadata(&entry).unwrap().mode() & 0o777 == 0o600);
    }
}

#[test]
fn a_folder_that_others_control_is_refused() {
    let (machine, _) = warmed();
    let refusal = |command: &mut Command| {
        let outcome = command.finish();
        assert!(!outcome.status.success());
        outcome.stderr
    };
    for folder in ["my cache/compiled", "my cache"] {
        fs::set_permissions(machine.path(folder), Permissions::from_mode(0o770)).unwrap();
        assert_says(
            &refusal(&mut run(&machine, "--policy a.wasm")),
            &[&format!("{folder}, so it is not trusted"), "chmod go-w"],
        );
    }
    // Only root can give a folder away, and to anyone else the root folder is foreign.
    let given_away = rustix::process::geteuid().is_root()
        && std::os::unix::fs::chown(machine.path("my cache"), Some(1), None).is_ok();
    let foreign = if given_away { machine.path("my cache") } else { "/".into() };
    assert_says(
        &refusal(run(&machine, "--policy a.wasm").env("CUGATE_CACHE", foreign)),
        &["belongs to user", "CUGATE_CACHE"],
    );
}

#[test]
fn precompiled_code_from_a_user_is_never_loaded() {
    let (machine, entry) = warmed();
    let entry = fs::read(entry).unwrap();
    let code = &entry[entry.windows(4).position(|magic| magic == b"\x7fELF").unwrap()..];
    for (bytes, found) in [(code, "precompiled code"), (&entry, "other data")] {
        save(&machine, "a.cwasm", bytes);
        let refused = run(&machine, "--policy a.cwasm").finish();
        assert!(!refused.status.success());
        assert_says(&refused.stderr, &[found]);
    }
}

#[test]
fn many_processes_may_fill_it_at_once() {
    // The larger is past the size at which compilers take turns.
    for padding in [0, 2 << 20] {
        let machine = Machine::new();
        save(&machine, "a.wasm", &wat_policy::build("a", &format!(r#"(@custom "padding" "{}")"#, "x".repeat(padding))));
        let clients: Vec<_> = (0..8).map(|_| run(&machine, "--policy a.wasm").start()).collect();
        clients.into_iter().for_each(|client| assert_eq!(client.succeeds().stderr, ""));
        assert_eq!(entries(&machine).len(), 1);
    }
}
