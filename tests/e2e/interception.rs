//! Every launch is seen exactly once, whichever way it reaches the driver and at whichever version.

use std::path::Path;
use std::sync::LazyLock;

use crate::harness::*;
use crate::scheduled::Scheduled;

fn unlinked() -> &'static Path {
    static PATH: LazyLock<std::path::PathBuf> = LazyLock::new(|| compile("unlinked", "workload", "-DUNLINKED *.c"));
    &PATH
}

/// Fifteen kernels and three graphs.
fn every_launch(prefix: &str) -> String {
    let each = "api kernel mix 5 mix 5 api ex mix 5 api cooperative mix 5 api library mix 5 api graph mix 5 check";
    format!("{prefix} gpu 0 load-library stream default {each} stream legacy {each} stream per-thread {each} count")
}

#[track_caller]
fn assert_saw_every_launch(scheduled: &Scheduled, case: &str) {
    let summary = scheduled.summary();
    assert_eq!([&summary["launches"], &summary["kernels"], &summary["graphs"]], [18, 15, 3], "{case}");
}

#[test]
fn every_route_twin_and_default_stream_is_seen() {
    let scheduled = Scheduled::embedded("ask");
    for route in ["link", "dlsym", "default", "next", "resolver", "old-resolver", "nested-resolver"] {
        for twins in ["", "per-thread"] {
            let prefix = format!("{twins} route {route}");
            scheduled.matches_native(&every_launch(&prefix));
            assert_saw_every_launch(&scheduled, &prefix);
        }
    }
}

#[test]
fn every_kind_of_work_is_counted_in_every_mode() {
    for scheduled in Scheduled::each() {
        for twins in ["", "per-thread"] {
            let summary =
                scheduled.matches_native(&format!("{} stream 1 allocate plain 1 round-trip", every_launch(twins)));
            assert_saw_every_launch(&scheduled, &scheduled.name);
            assert_eq!([&summary["copies"], &summary["memsets"]], [4, 1], "{}", scheduled.name);
        }
    }
}

#[test]
fn a_driver_that_is_loaded_late_or_privately_is_seen() {
    let scheduled = Scheduled::embedded("ask");
    for route in ["route dlsym", "route resolver"] {
        scheduled.runner("").arg(unlinked()).arg(every_launch(route)).succeeds();
        assert_saw_every_launch(&scheduled, route);
    }
    let host = compile("host", "lookup", "host.c");
    let extension = compile("extension.so", "workload", "-shared -fPIC -Wl,-Bsymbolic *.c -l:libcuda.so.1");
    for route in ["route link", "route default"] {
        scheduled.runner("").args([&host, &extension]).arg(every_launch(route)).succeeds();
        assert_saw_every_launch(&scheduled, route);
    }
}

#[test]
fn threads_keep_their_order_in_every_mode() {
    let on = |stream| format!("thread [bind stream {stream} repeat 20 [repeat 25 [mix 3] check]]");
    let script =
        format!("gpu 0 repeat 4 [{}] {} {} {} join count", on("1"), on("per-thread"), on("per-thread"), on("legacy"));
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(&script)["launches"], 3500, "{}", scheduled.name);
    }
}

#[test]
fn a_refused_launch_keeps_its_error_and_is_not_counted() {
    let script = "gpu 0 grid 1 4096 try [mix 1] api cooperative grid 100000 32 try [mix 1] grid 1 32 mix 1 check";
    for scheduled in Scheduled::each() {
        assert_eq!(scheduled.matches_native(script)["launches"], 1, "{}", scheduled.name);
    }
}

#[test]
fn each_version_of_a_name_keeps_its_signature() {
    let scheduled = Scheduled::embedded("ask");
    for (create, synchronize, batch, callback) in
        [(3020, 2000, 12080, 10000), (11040, 12090, 12090, 13000), (12050, 13000, 13000, 13010)]
    {
        let script = format!(
            "route resolver init context-at {create} stream 1 mix 2000 sync-context-at {synchronize} verify \
             batch-at {batch} callback-at {callback} sync destroy-context"
        );
        let summary = scheduled.matches_native(&script);
        assert_eq!([&summary["launches"], &summary["copies"]], [1, 1], "{script}");
    }
}

#[test]
fn a_name_that_the_resolver_lacks_stays_null() {
    let script = "gpu 0 resolvable cuNoSuchThing 12000 resolvable cuLaunchKernelEx 11000 resolvable cuLaunchKernelEx 12000 mix 1";
    assert!(
        Machine::new()
            .native(script)
            .succeeds()
            .stdout
            .starts_with("cuNoSuchThing missing\ncuLaunchKernelEx missing\n")
    );
    Scheduled::embedded("ask").matches_native(script);
}

/// Runs a script on a copy of the simulated driver that does not export `symbol`.
fn run_without_export(symbol: &str, version: &str, script: &str) -> (Outcome, serde_json::Value) {
    let machine = Machine::new();
    let mut driver = std::fs::read(simulated_driver().join("libcuda.so.1")).unwrap();
    let name = format!("{symbol}\0");
    let at = driver.windows(name.len()).position(|bytes| bytes == name.as_bytes()).unwrap();
    driver[at] = b'x';
    std::fs::write(machine.path("libcuda.so.1"), driver).unwrap();
    let mut command = machine.cugate("run --policy fifo --summary summary.json --");
    command.arg(unlinked()).arg(script).env("LD_LIBRARY_PATH", machine.path("")).env("CUGATE_SIM_VERSION", version);
    (command.succeeds(), machine.json("summary.json"))
}

#[test]
fn a_driver_with_only_the_old_resolver_is_scheduled() {
    let script = "route old-resolver gpu 0 mix 5 api ex mix 5 api graph mix 5 check";
    assert_eq!(run_without_export("cuGetProcAddress_v2", "11080", script).1["launches"], 3);
}

#[test]
fn an_unknown_variant_passes_through_and_is_reported() {
    let (outcome, summary) =
        run_without_export("cuLaunchKernelEx", "13000", "route resolver gpu 0 mix 5 api ex mix 5 mix 5 check");
    assert_eq!(summary["launches"], 1);
    assert_eq!(outcome.stderr.matches("cuLaunchKernelEx").count(), 1, "{outcome:?}");
}

/// As under Nsight Compute.
#[test]
fn launches_are_seen_when_dlsym_gives_a_profilers_wrappers() {
    let mut audit = std::ffi::OsString::from("LD_AUDIT=");
    audit.push(compile("audit.so", "lookup", "-shared -fPIC audit.c"));
    let scheduled = Scheduled::embedded("ask");
    for route in ["route dlsym", "route resolver", "route old-resolver", "route nested-resolver"] {
        let outcome = scheduled.runner("").arg("env").arg(&audit).arg(unlinked()).arg(every_launch(route)).succeeds();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("wrapped\nlaunches 18\n", ""), "{route}");
        assert_saw_every_launch(&scheduled, route);
    }
}
