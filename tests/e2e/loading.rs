//! The library in processes that have nothing to do with CUDA, and beside other people's hooks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::*;
use crate::scheduled::Scheduled;

const LOOKUPS: &str = "\
plain: default 1, next 2, handle 3
cudnnCreate: default 1, next 2, handle 3
curl_easy_init: default 1, next 2, handle 3
error after success: none
local: inside 3, outside 0
no_such_name: null, named
cuLaunchKernel: null, named
cuLaunchKernel: null, named
cuGetProcAddress_v2: null, named
";

fn interposer() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| compile("interposer.so", "lookup", "-O2 -shared -fPIC interposer.c"));
    &PATH
}

fn preload(libraries: &[&Path]) -> OsString {
    std::env::join_paths(libraries).unwrap()
}

#[test]
fn dlsym_answers_as_without_us() {
    let [first, second, third] = [1, 2, 3]
        .map(|n| compile(&format!("lookup{n}.so"), "lookup", &format!("-shared -fPIC -DNUMBER={n} library.c")));
    let probe = compile("probe", "lookup", &format!("probe.c -Wl,--no-as-needed {first:?} {second:?}"));
    let (ours, theirs) = (library(), interposer());
    for (libraries, interposed) in [(&[][..], 0), (&[ours], 0), (&[ours, theirs], 9), (&[theirs, ours], 9)] {
        let outcome = Machine::new().command(&probe).arg(&third).env("LD_PRELOAD", preload(libraries)).succeeds();
        assert_eq!(outcome.stdout, format!("{LOOKUPS}interposed: {interposed}\n"), "{libraries:?}");
    }
}

#[test]
fn launches_are_seen_beside_another_dlsym_hook_in_either_order() {
    let scheduled = Scheduled::embedded("ask");
    for order in [[library(), interposer()], [interposer(), library()]] {
        let mut setting = OsString::from("LD_PRELOAD=");
        setting.push(preload(&order));
        scheduled
            .runner("")
            .arg("env")
            .arg(setting)
            .arg(workload())
            .arg("route dlsym gpu 0 mix 5 mix 5 check")
            .succeeds();
        assert_eq!(scheduled.summary()["launches"], 2, "{order:?}");
    }
}

#[test]
fn the_library_needs_no_private_glibc_symbol() {
    let bytes = std::fs::read(library()).unwrap();
    assert!(!bytes.windows(13).any(|name| name == b"GLIBC_PRIVATE"));
}

#[test]
fn a_process_without_cuda_gets_no_thread_file_or_message() {
    let machine = Machine::new();
    let report = "ls /proc/$$/task | wc -l; ls /proc/$$/fd; true; ls -A";
    let run = |libraries: &[&Path]| {
        let mut shell = machine.command("sh");
        shell.args(["-c", report]).env("CUGATE_POLICY", "fifo").env("LD_PRELOAD", preload(libraries));
        let outcome = shell.succeeds();
        (outcome.stdout, outcome.stderr)
    };
    assert_eq!(run(&[library()]), run(&[]));
}

#[test]
fn loading_the_driver_starts_nothing_before_it_is_used() {
    let machine = Machine::new();
    let mut client = machine.run("--policy fifo", "route resolver pid await-line").start();
    let tasks = format!("/proc/{}/task", client.workload_pid());
    assert_eq!(std::fs::read_dir(tasks).unwrap().count(), 1);
    client.succeeds();
}

#[test]
fn an_existing_preload_is_kept() {
    let scheduled = Scheduled::embedded("ask");
    let script = r#"grep -c interposer.so /proc/self/maps && exec "$0" gpu 0 mix 5 check"#;
    scheduled.runner("").args(["sh", "-c", script]).arg(workload()).env("LD_PRELOAD", interposer()).succeeds();
    assert_eq!(scheduled.summary()["launches"], 1);
}

#[test]
fn a_path_with_a_space_works_and_one_that_the_loader_cannot_use_is_explained() {
    let machine = Machine::new();
    let folder = machine.path("my tools");
    std::fs::create_dir(&folder).unwrap();
    machine.command("cp").arg(CUGATE).arg(&folder).succeeds();
    let mut command = machine.command(folder.join("cugate"));
    command
        .args(["run", "--simulated-gpu", "--summary", "summary.json", "--"])
        .arg(workload())
        .arg("gpu 0 mix 5 check");
    command.env("CUGATE_CACHE", folder.join("cache")).succeeds();
    assert_eq!(machine.json("summary.json")["launches"], 1);

    let outcome = command.env("CUGATE_CACHE", folder.join("a:b")).finish();
    assert!(!outcome.status.success() && outcome.stderr.contains("CUGATE_CACHE"), "{outcome:?}");
}

#[test]
fn a_run_that_saw_no_cuda_says_so() {
    let machine = Machine::new();
    let mut escapes = machine.runner("--policy fifo");
    escapes.args(["env", "CUGATE_JOB=", "LD_PRELOAD="]).arg(workload()).arg("gpu 0 mix 5 check");
    for command in [&mut escapes, machine.runner("").arg("true")] {
        let outcome = command.succeeds();
        assert!(outcome.stderr.starts_with("cugate: ") && outcome.stderr.contains("CUDA"), "{outcome:?}");
    }
}

#[test]
fn a_plain_preload_schedules_by_its_variables() {
    let scheduled = Scheduled::embedded("ask");
    let mut command = scheduled.machine.native("gpu 0 mix 5 hint phase warm-up mix 5 check");
    command.env("LD_PRELOAD", library()).env("CUGATE_POLICY", scheduled.machine.path("policy.wasm"));
    let outcome = command.succeeds();
    assert!(outcome.stderr.contains("cugate: policy: warm-up"), "{outcome:?}");
}

#[test]
fn the_policy_compiles_inside_a_constructor_under_dlopen() {
    let host = compile("constructor-host", "lookup", "host.c");
    let early =
        compile("early.so", "workload", "-shared -fPIC -Wl,-Bsymbolic *.c ../lookup/constructor.c -l:libcuda.so.1");
    let machine = Scheduled::embedded("ask").machine;
    let mut command = machine.command(host);
    command.arg(early).arg("hint phase loaded sleep 1000").env("LD_LIBRARY_PATH", simulated_driver());
    command.env("LD_PRELOAD", library()).env("CUGATE_POLICY", "policy.wasm").env("CUGATE_CACHE", machine.path("cache"));
    let outcome = command.succeeds();
    assert!(outcome.stderr.contains("cugate: policy: loaded"), "{outcome:?}");
}

#[test]
fn a_program_built_with_address_sanitizer_runs() {
    let program = compile("sanitized", "workload", "-fsanitize=address *.c -l:libcuda.so.1");
    for scheduled in [Scheduled::embedded("ask"), Scheduled::shared("gated", "")] {
        scheduled.runner("").arg(&program).arg("gpu 0 mix 5 check").env("ASAN_OPTIONS", "detect_leaks=0").succeeds();
        assert_eq!(scheduled.summary()["launches"], 1);
    }
}
