//! Each way of saving a policy gives one reload for each change of content.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use crate::harness::{Machine, Process, Start};
use crate::wat_policy::{assert_says, harmless, save};

/// A client that launches all the while, and the process that watches its policy.
struct Watching {
    watcher: Process,
    /// In the embedded placement the watcher is the client.
    client: Option<Process>,
    expected: Vec<String>,
}

impl Watching {
    fn start(machine: &Machine, shared: bool, flags: &str) -> Self {
        let arbiter = shared.then(|| machine.serve(flags));
        let script = "gpu 0 stream 1 mix 5 say ready until-line [repeat 5 [mix 200] check sleep 1000]";
        let mut client = machine.run(if shared { "" } else { flags }, script).start();
        client.wait_for_stdout("ready");
        match arbiter {
            Some(watcher) => Self { watcher, client: Some(client), expected: Vec::new() },
            None => Self { watcher: client, client: None, expected: Vec::new() },
        }
    }

    fn swaps(&self) -> Vec<String> {
        let name = |line: &str| Some(line.split_once("policy ")?.1.split_once(" is active")?.0.to_owned());
        self.watcher.stderr().lines().filter_map(name).skip_while(|name| name == "first").collect()
    }

    fn expect(&mut self, name: &str) {
        self.watcher.wait_for_stderr(&format!("policy {name} is active"));
        self.expected.push(name.into());
        assert_eq!(self.swaps(), self.expected);
    }

    /// Returns the watcher's messages, if the client's results were right throughout.
    fn finish(self) -> String {
        assert_eq!(self.swaps(), self.expected);
        let messages = self.watcher.stderr();
        self.client.unwrap_or(self.watcher).succeeds();
        messages
    }
}

fn in_both_placements(test: impl Fn(&Machine, bool)) {
    for shared in [false, true] {
        let machine = Machine::new();
        save(&machine, "policy.wasm", &harmless("first"));
        test(&machine, shared);
    }
}

/// Long enough for a spurious reload to show, before the next real one would hide it.
fn linger() {
    std::thread::sleep(Duration::from_millis(200));
}

#[test]
fn saves_by_truncating_renaming_and_recreating() {
    in_both_placements(|machine, shared| {
        let (path, mut watching) =
            (machine.path("policy.wasm"), Watching::start(machine, shared, "--policy policy.wasm"));
        fs::write(&path, harmless("truncated")).unwrap();
        watching.expect("truncated");
        save(machine, "policy.wasm", &harmless("renamed"));
        watching.expect("renamed");

        save(machine, "policy.wasm", &harmless("renamed"));
        File::open(&path).unwrap().set_modified(SystemTime::now()).unwrap();
        linger();
        fs::remove_file(&path).unwrap();
        watching.watcher.wait_for_stderr("cannot read");
        fs::write(&path, harmless("renamed")).unwrap();
        linger();

        fs::remove_file(&path).unwrap();
        fs::write(&path, harmless("recreated")).unwrap();
        watching.expect("recreated");
        watching.finish();
    });
}

#[test]
fn a_half_written_or_bad_file_leaves_the_last_good_policy() {
    in_both_placements(|machine, shared| {
        let mut watching = Watching::start(machine, shared, "--policy policy.wasm");
        let (whole, mut file) = (harmless("whole"), File::create(machine.path("policy.wasm")).unwrap());
        file.write_all(&whole[..100]).unwrap();
        watching.watcher.wait_for_stderr("does not compile");
        file.write_all(&whole[100..]).unwrap();
        watching.expect("whole");

        save(machine, "policy.wasm", b"fn main() {}");
        watching.watcher.wait_for_stderr("found text");
        save(machine, "policy.wasm", b"fn main() {}");
        (0..3).for_each(|_| linger());
        save(machine, "policy.wasm", &harmless("fixed"));
        watching.expect("fixed");
        assert_eq!(watching.finish().matches("found text").count(), 1);
    });
}

#[test]
fn a_kubernetes_volume_is_followed() {
    in_both_placements(|machine, shared| {
        let publish = |name: &str| {
            fs::create_dir_all(machine.path(&format!("volume/..{name}"))).unwrap();
            save(machine, &format!("volume/..{name}/policy.wasm"), &harmless(name));
            symlink(format!("..{name}"), machine.path("volume/..data_tmp")).unwrap();
            fs::rename(machine.path("volume/..data_tmp"), machine.path("volume/..data")).unwrap();
        };
        publish("first");
        symlink("..data/policy.wasm", machine.path("volume/policy.wasm")).unwrap();
        let mut watching = Watching::start(machine, shared, "--policy volume/policy.wasm");
        for (old, new) in [("first", "second"), ("second", "third")] {
            publish(new);
            fs::remove_dir_all(machine.path(&format!("volume/..{old}"))).unwrap();
            watching.expect(new);
        }
        watching.finish();
    });
}

#[test]
fn a_change_that_sends_no_event_is_found_by_the_poll() {
    in_both_placements(|machine, shared| {
        // inotify tells only the folder of the link that was written through.
        fs::create_dir(machine.path("elsewhere")).unwrap();
        fs::hard_link(machine.path("policy.wasm"), machine.path("elsewhere/link")).unwrap();
        let mut watching = Watching::start(machine, shared, "--policy policy.wasm");
        linger();
        fs::write(machine.path("elsewhere/link"), harmless("polled")).unwrap();
        watching.expect("polled");
        watching.finish();
    });
}

#[test]
fn a_pinned_policy_is_not_replaced() {
    use sha2::{Digest, Sha256};
    let pin = hex::encode_upper(Sha256::digest(harmless("first")));
    let (machine, flags) = (Machine::new(), format!("--policy policy.wasm --policy-sha256 {pin}"));
    save(&machine, "policy.wasm", &harmless("first"));
    let mut watching = Watching::start(&machine, false, &flags);
    save(&machine, "policy.wasm", &harmless("other"));
    watching.watcher.wait_for_stderr("pinned");
    watching.finish();

    let refused = machine.run(&flags, "say started").finish();
    assert!(!refused.status.success() && refused.stdout.is_empty());
    assert_says(&refused.stderr, &[&hex::encode(Sha256::digest(harmless("other"))), "--policy-sha256"]);
}
