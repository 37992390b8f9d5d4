//! Other users, and other PID and mount namespaces. Only root can set these up, so they are run with `--ignored`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::*;

const GROUP: u32 = 61_000;
const ALICE: u32 = 61_001;
const BOB: u32 = 61_002;
const WAITS: &str = "gpu 0 repeat 5 [mix 5] check await-line";

/// A machine with copies of the programs that every user can run.
fn open_machine() -> Machine {
    assert!(rustix::process::geteuid().is_root(), "only root can act as other users");
    let machine = Machine::new();
    fs::set_permissions(machine.path(""), Permissions::from_mode(0o1777)).unwrap();
    machine.command("install").args(["-m755", CUGATE]).arg(workload()).arg(".").succeeds();
    machine
}

/// `wrapper` comes before `./cugate ARGUMENTS`.
fn wrapped(machine: &Machine, user: u32, wrapper: &str, arguments: &str) -> Command {
    let mut command = machine.command("env");
    command.args(wrapper.split_whitespace()).arg("./cugate").args(arguments.split_whitespace());
    command.env("CUGATE_CACHE", machine.path(&format!("cache-{user}"))).env_remove("CUGATE_SIM_LOG");
    command
}

fn cugate_as(machine: &Machine, user: u32, group: u32, arguments: &str) -> Command {
    let mut command = wrapped(machine, user, "", arguments);
    command.uid(user).gid(group);
    command
}

fn job(flags: &str) -> String {
    format!("run --simulated-gpu {flags} -- ./workload {WAITS}")
}

#[test]
#[ignore = "needs root"]
fn an_arbiter_is_private_to_its_user() {
    let machine = open_machine();
    let _arbiter = machine.serve("");
    for arguments in ["status", "policy use fifo", &job("")] {
        let outcome = cugate_as(&machine, ALICE, GROUP, arguments).finish();
        assert!(outcome.stderr.contains("CUGATE_DIR"), "{arguments}: {outcome:?}");
    }
    assert_eq!(machine.status().unwrap()["gpus"].as_array().unwrap().len(), 0);
}

#[test]
#[ignore = "needs root"]
fn in_a_group_users_control_only_their_own_jobs() {
    let machine = open_machine();
    let _arbiter = machine.serve(&format!("--group {GROUP} --max-priority 5"));
    let alice = cugate_as(&machine, ALICE, GROUP, &job("--name alice --priority 99")).start();
    let status = machine.wait_for_job("alice", |job| job["usage"]["launches"] == 5);
    assert_eq!([&status["user"], &status["priority"]], [ALICE, 5]);

    let may = |user, group, arguments| cugate_as(&machine, user, group, arguments).finish().status.success();
    assert!(may(ALICE, GROUP, "set alice weight=7") && may(BOB, GROUP, "status"));
    assert!(
        !may(BOB, GROUP, "set alice weight=1") && !may(ALICE, GROUP, "policy use fifo") && !may(BOB, BOB, "status")
    );
    may(ALICE, GROUP, "set alice priority=99");
    let status = machine.wait_for_job("alice", |_| true);
    assert_eq!([&status["weight"], &status["priority"]], [7, 5]);

    machine.cugate("set alice priority=99").succeeds();
    machine.wait_for_job("alice", |job| job["priority"] == 99);
    alice.succeeds();
}

#[test]
#[ignore = "needs root"]
fn a_user_cannot_raise_the_cap_that_the_operator_has_set() {
    let machine = open_machine();
    let _arbiter = machine.serve(&format!("--group {GROUP}"));
    let alice = cugate_as(&machine, ALICE, GROUP, &job("--name alice --memory 1GiB")).start();
    machine.wait_for_job("alice", |job| job["usage"]["launches"] == 5);
    let set = |user, size| cugate_as(&machine, user, GROUP, &format!("set alice memory={size}")).finish();
    assert!(set(ALICE, "8GiB").status.success() && !set(BOB, "2GiB").status.success());

    machine.cugate("set alice memory=4GiB").succeeds();
    for size in ["5GiB", "50%", "none"] {
        let outcome = set(ALICE, size);
        assert!(!outcome.status.success() && outcome.stderr.contains("the operator has capped"), "{outcome:?}");
    }
    assert!(set(ALICE, "2GiB").status.success() && set(ALICE, "3GiB").status.success());
    machine.wait_for_job("alice", |job| job["memory_cap_bytes"] == 3u64 << 30);
    alice.succeeds();
}

#[test]
#[ignore = "needs root"]
fn a_foreign_or_read_only_runtime_folder_is_named_and_nobody_hangs() {
    let machine = open_machine();
    fs::create_dir(machine.path("run")).unwrap();
    for (owner, mode) in [(BOB, 0o755), (BOB, 0o777), (ALICE, 0o500)] {
        chown(machine.path("run"), Some(owner), None).unwrap();
        fs::set_permissions(machine.path("run"), Permissions::from_mode(mode)).unwrap();
        let outcome = cugate_as(&machine, ALICE, GROUP, &job("")).finish();
        assert!(outcome.stderr.contains("CUGATE_DIR"), "{owner} {mode:o}: {outcome:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn clients_that_are_both_pid_1_are_told_apart() {
    const UNSHARE: &str = "unshare --pid --mount --fork --mount-proc";
    let machine = open_machine();
    let trial = machine.command("sh").args(["-c", &format!("{UNSHARE} true")]).finish();
    assert!(trial.status.success(), "this machine does not allow namespaces: {}", trial.stderr);
    let _arbiter = machine.serve(&format!("--group {GROUP}"));
    let clients = [ALICE, BOB].map(|user| {
        let wrapper = format!("{UNSHARE} --setuid {user} --setgid {GROUP}");
        wrapped(&machine, user, &wrapper, &job(&format!("--name {user}"))).start()
    });
    let preloaded = ["first", "second"].map(|name| {
        let mut command = machine.command("env");
        command.args(UNSHARE.split(' ')).arg(workload()).arg(format!("pid {WAITS}")).env("CUGATE_NAME", name);
        command.env("LD_PRELOAD", library()).env("LD_LIBRARY_PATH", simulated_driver()).start()
    });
    for (name, user) in [(&*ALICE.to_string(), ALICE), (&BOB.to_string(), BOB), ("first", 0), ("second", 0)] {
        let job = machine.wait_for_job(name, |job| job["usage"]["launches"] == 5);
        assert_eq!((job["user"].as_u64(), job["clients"].as_array().unwrap().len()), (Some(user.into()), 1));
    }
    _ = clients.map(Process::succeeds);
    assert_eq!(preloaded.map(|client| client.succeeds().stdout), ["pid 1\n"; 2]);
}

#[test]
#[ignore = "needs root"]
fn an_eviction_past_the_cgroups_limit_is_refused_before_it_starts() {
    let machine = Machine::new();
    let _arbiter = machine.serve("");
    // The job sees these in place of its groups' files, in either layout.
    let limit = "mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && mkdir memory && \
                 echo 67108864 | tee memory.max > memory/memory.limit_in_bytes && \
                 echo 33554432 | tee memory.current > memory/memory.usage_in_bytes) && exec \"$@\"";
    let mut command = machine.runner("--swappable --name job");
    command.args(["unshare", "--mount", "sh", "-c", limit, "sh"]).arg(workload());
    let mut job = command.arg("gpu 0 allocate plain 64 say ready await-line round-trip").start();
    job.wait_for_stdout("ready");
    let refusal = machine.cugate("evict job").finish().stderr;
    assert!(refusal.contains("its cgroup's limit leaves 28.0 MiB"), "{refusal}");
    assert_eq!(machine.wait_for_job("job", |_| true)["swap"]["host_bytes"], 0);
    job.succeeds();
}
