//! The sandbox by itself, in virtual time: each limit, WASI, and what a fault says.

use std::sync::Arc;

use cugate_core::*;
use cugate_wasm::{Limits, LoadError, WasmPolicy};

use crate::wat_policy::{self, assert_says};

fn limits(changes: &[(&str, &str)]) -> Limits {
    let mut limits = Limits::default();
    changes.iter().for_each(|(key, value)| limits.set(key, value).unwrap());
    limits
}

fn start(policy: &mut WasmPolicy) -> Result<(), StartError> {
    let setup =
        Setup { settings: Vec::new(), device: Device::default(), placement: Placement::Shared, max_hold: SECOND };
    policy.start(0, &setup, &mut Vec::new())
}

fn started(bytes: &[u8], changes: &[(&str, &str)]) -> WasmPolicy {
    let mut policy = WasmPolicy::compile(bytes, &limits(changes)).unwrap();
    start(&mut policy).unwrap();
    policy
}

fn call(policy: &mut WasmPolicy, now: Nanos, hook: Hook) -> Result<Vec<Action>, Fault> {
    let mut actions = Vec::new();
    policy.call(now, hook, &mut actions).map(|_| actions)
}

fn a_launch() -> Launch {
    Launch { id: 1, job: 1, queue: 1, thread: 1, shape: Arc::default(), estimate: 0 }
}

fn load_error(bytes: &[u8]) -> String {
    WasmPolicy::compile(bytes, &Limits::default()).unwrap_err().to_string()
}

#[test]
fn each_limit_faults_with_its_flag_and_a_fresh_instance_follows() {
    let cases = [
        (wat_policy::looping_in("launch"), "--policy-limit fuel="),
        (wat_policy::load("fill-loop"), "--policy-limit fuel="),
        (wat_policy::load("recursion"), "--policy-limit stack="),
        (wat_policy::load("memory-bomb"), "32MiB of memory (`--policy-limit memory="),
        (wat_policy::load("table-bomb"), "--policy-limit tables="),
        (wat_policy::load("action-flood"), "--policy-limit actions="),
        (wat_policy::load("wild-store"), "out of bounds memory access"),
    ];
    for (bytes, cause) in cases {
        let mut policy = started(&bytes, &[("memory", "32MiB")]);
        let fault = call(&mut policy, 0, Hook::Launch(&a_launch())).unwrap_err();
        assert_says(&fault.0, &["in `launch`", cause]);
        assert!(call(&mut policy, 0, Hook::JobBusy(1)).is_err(), "a faulted instance ran again");
        start(&mut policy).unwrap();
        assert_eq!(call(&mut policy, 0, Hook::JobBusy(1)), Ok(Vec::new()));
    }
}

#[test]
fn loops_at_start_up_end() {
    assert_says(&load_error(&wat_policy::load("start-loop")), &["in `start-up`", "fuel"]);
    assert_says(&load_error(&wat_policy::looping_in("describe")), &["in `describe`", "fuel"]);
    let mut policy = WasmPolicy::compile(&wat_policy::looping_in("configure"), &Limits::default()).unwrap();
    assert_says(&start(&mut policy).unwrap_err().to_string(), &["in `configure`", "fuel"]);
}

#[test]
fn huge_values_are_refused_before_they_are_copied() {
    assert_says(&load_error(&wat_policy::load("huge-list")), &["in `describe`", "more than 1MiB"]);
    let fault = call(&mut started(&wat_policy::load("huge-string"), &[]), 0, Hook::Launch(&a_launch())).unwrap_err();
    assert_says(&fault.0, &["more than 1MiB"]);
    assert_says(&started(&wat_policy::load("huge-state"), &[]).save(0).unwrap_err().0, &["--policy-limit state="]);
    assert_eq!(started(&wat_policy::load("huge-state"), &[("state", "128MiB")]).save(0).unwrap().len(), 128 << 20);
}

#[test]
fn instances_cannot_multiply_their_memory() {
    let globals = format!("(component (core module {}))", "(global i32 (i32.const 0))".repeat(100_001));
    assert_says(&load_error(&wat::parse_str(globals).unwrap()), &["over 100000 functions, globals"]);
    let memories = wat_policy::build("memories", &"(memory 2048)".repeat(3));
    assert_says(&load_error(&memories), &["in `start-up`", "--policy-limit memory="]);
}

#[test]
fn a_panic_gives_its_text_and_backtrace_and_takes_no_action() {
    let mut actions = vec![Action::CancelTimer(1)];
    let mut policy = started(&wat_policy::load("panic"), &[("log", "0")]);
    let fault = policy.call(0, Hook::Launch(&a_launch()), &mut actions).unwrap_err();
    assert_says(&fault.0, &["unreachable", r"panicked: the sky is \u{1b}[31mfalling", "backtrace:", "explode"]);
    assert_eq!(actions, [Action::CancelTimer(1)]);
}

#[test]
fn the_log_is_limited_over_time() {
    let mut policy = started(&wat_policy::load("log-flood"), &[("log", "1KiB")]);
    let mut lines = |now| call(&mut policy, now, Hook::Launch(&a_launch())).unwrap();
    assert_eq!((lines(0).len(), lines(1).len()), (10, 0));
    assert_eq!(lines(SECOND)[0], Action::Log("(1990 lines over the log limit were dropped)".into()));
}

#[test]
fn only_timers_that_feed_themselves_use_up_the_cpu_share() {
    let survives = |period: Nanos, caused_by_job: bool| {
        let mut policy = started(&wat_policy::load("timer-loop"), &[]);
        let job = Job { id: 1, ..Job::default() };
        (0..20_000).try_for_each(|tick| {
            if caused_by_job {
                call(&mut policy, tick * period, Hook::JobJoined(&job))?;
            }
            call(&mut policy, tick * period, Hook::Timer(1)).map(drop)
        })
    };
    assert_says(&survives(MICROSECOND, false).unwrap_err().0, &["in `timer`", "50% of a core", "--policy-limit cpu="]);
    assert_eq!(survives(100 * MICROSECOND, false), Ok(()));
    assert_eq!(survives(0, true), Ok(()));
}

#[test]
fn long_hooks_use_up_the_cpu_share() {
    let count = "(br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 1000000)))";
    let bytes = wat_policy::build("slow", &format!("(func $job-busy (type $job-busy) (loop {count}))"));
    let survives = |period: Nanos| {
        let mut policy = started(&bytes, &[("fuel", "10M")]);
        (0..20).all(|tick| call(&mut policy, tick * period, Hook::JobBusy(1)).is_ok())
    };
    assert_eq!((survives(MILLISECOND), survives(10 * MILLISECOND)), (false, true));
}

#[test]
fn wasi_gives_the_clock_seeded_randomness_and_the_log_and_denies_the_rest() {
    let mut policy = started(&wat_policy::load("wasi"), &[]);
    assert!(policy.inspect().imports.iter().any(|name| name == "wasi:sockets/network@0.2.3"));
    let actions = call(&mut policy, 1234, Hook::Timer(0)).unwrap();
    let metric = |value: u16| Action::SetMetric(String::new(), value.into());
    let access_denied = u16::from_le_bytes([1, 2]);
    assert_eq!(actions[..4], [Action::Log("one".into()), metric(1234), metric(0), metric(access_denied)]);
    assert_eq!(actions[5], Action::Log("two".into()));

    assert_ne!(call(&mut policy, 1234, Hook::Timer(0)).unwrap()[4], actions[4]);
    let mut twin = policy.duplicate();
    start(&mut twin).unwrap();
    assert_eq!(call(&mut twin, 1234, Hook::Timer(0)).unwrap(), actions);
    assert_eq!(call(&mut twin, 0, Hook::Timer(0)).unwrap()[1], metric(1));
    assert_says(&call(&mut twin, 0, Hook::Timer(1)).unwrap_err().0, &["it called exit\none\ntwo"]);
}

#[test]
fn optional_interfaces_and_later_patch_versions_load() {
    let later = wat_policy::WIT.replace("@0.1.0", "@0.1.7");
    for (world, optional) in [("policy", true), ("minimal-policy", false)] {
        let mut policy = started(&wat_policy::build_against(&later, world, "later", ""), &[]);
        let found = policy.inspect();
        assert_eq!((found.interface.as_str(), found.state, found.memory), ("0.1.7", optional, optional));
        assert_eq!(policy.call(0, Hook::AllowAllocation(1, 1), &mut Vec::new()), Ok(true));
        assert_eq!(policy.save(0), Ok(Vec::new()));
    }
}

#[test]
fn what_is_not_a_policy_is_named_with_a_remedy() {
    let against =
        |from, to| load_error(&wat_policy::build_against(&wat_policy::WIT.replace(from, to), "policy", "other", ""));
    assert_says(
        &against("@0.1.0", "@0.2.0"),
        &["expected interface cugate:scheduler@0.1.0, found cugate:scheduler@0.2.0", "rebuild"],
    );
    assert_says(
        &against("timer: func(token: u32);\n    /// A key", "timer: func();\n    /// A key"),
        &["differs", "rebuild"],
    );
    assert_says(&against("now: func", "overclock: func(); now: func"), &["overclock", "rebuild"]);
    assert_says(
        &against("import host;", "import host; import net: interface { send: func(); }"),
        &["imports `net`", "only"],
    );

    let harmless = wat_policy::harmless("whole");
    assert_says(&load_error(&harmless[..harmless.len() - 1]), &["does not compile", "rebuild"]);
    assert_says(&load_error(&wat::parse_str("(component)").unwrap()), &["does not export", "rebuild"]);
    assert_says(&load_error(&wat::parse_str("(module)").unwrap()), &["found a core module", "cugate policy build"]);
    assert_says(&load_error(b"(component)"), &["found text", "cugate policy build"]);
    assert_says(&load_error(b""), &["found an empty file"]);
    assert!(matches!(WasmPolicy::compile(b"\x7fELF\x02\x01\x01", &Limits::default()), Err(LoadError::Format { .. })));
}
