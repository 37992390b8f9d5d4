//! The simulated driver by itself: the other tests mean something only while it is this strict.

use rustix::process::Signal;

use crate::harness::*;

#[track_caller]
fn statuses(script: &str) -> Vec<u64> {
    Machine::new().native(script).succeeds().numbers("status")
}

fn kernels(machine: &Machine) -> Vec<Operation> {
    machine.operations().into_iter().filter(|operation| operation.kind == "kernel").collect()
}

#[test]
fn events_give_the_time_of_the_model() {
    let script =
        "gpu 0 stream 1 wait-flag record 0 repeat 10 [spin 700] record 1 try [elapsed 0 1] set-flag 1 sync elapsed 0 1";
    let outcome = Machine::new().native(script).succeeds();
    assert_eq!(outcome.numbers("status"), [600]);
    // Each of up to four new slices starts on a whole microsecond.
    assert!((7000..=7004).contains(&outcome.numbers("elapsed")[0]), "{outcome:?}");
}

#[test]
fn the_legacy_stream_synchronizes_with_blocking_streams_only() {
    let held = "gpu 0 stream legacy wait-flag";
    assert_eq!(
        statuses(&format!("{held} stream 1 mix 1 check blocking stream 2 mix 1 sleep 20000 try [query]")),
        [600]
    );
    assert_eq!(statuses(&format!("{held} stream per-thread mix 1 sleep 20000 try [query] set-flag 1 check")), [600]);
    assert_eq!(statuses("gpu 0 blocking stream 1 wait-flag stream legacy try [query] set-flag 1 try [sync]"), [600, 0]);
    assert_eq!(statuses("per-thread gpu 0 wait-flag thread [bind mix 1 check] join try [query]"), [600]);
}

#[test]
fn small_kernels_overlap_and_full_ones_go_by_priority() {
    for (grid, overlap) in [("1 32", true), ("264 1024", false)] {
        let machine = Machine::new();
        let start =
            "stream 0 wait-flag record 0 stream 1 wait-event 0 spin 300 priority -1 stream 2 wait-event 0 spin 200";
        machine.native(&format!("gpu 0 grid {grid} {start} set-flag 1 sync-context")).succeeds();
        let kernels = kernels(&machine);
        assert_eq!((kernels[0].busy, kernels[0].overlaps(&kernels[1])), (200_000, overlap));
    }
}

#[test]
fn a_full_queue_and_a_free_block_the_caller() {
    for blocked in ["repeat 1100 [mix 1]", "free"] {
        let script = format!(
            "gpu 0 allocate plain 1 stream 1 wait-flag thread [sleep 200000 say opening set-flag 1] {blocked} say through check"
        );
        assert_eq!(Machine::new().native(&script).succeeds().stdout, "opening\nthrough\n");
    }
}

#[test]
fn capture_forbids_what_its_mode_says() {
    let cases = [
        ("global", "try [allocate plain 1]", [900, 901]),
        ("relaxed", "try [allocate plain 1]", [0, 0]),
        ("global", "thread [bind try [query-event 0]] join", [900, 901]),
        ("global", "thread [bind capture-mode relaxed try [query-event 0]] join", [0, 0]),
        ("thread-local", "thread [bind try [query-event 0]] join", [0, 0]),
        ("relaxed", "try [query]", [900, 901]),
        ("relaxed", "try [sync-context]", [900, 901]),
        ("relaxed", "record 1 try [query-event 1]", [907, 901]),
        ("relaxed", "stream legacy try [spin 1] stream 1", [906, 901]),
        ("relaxed", "record 1 stream 2 wait-event 1 try [spin 1] stream 1", [0, 904]),
        ("relaxed", "try [capture global]", [401, 0]),
    ];
    for (mode, call, expected) in cases {
        let script =
            format!("gpu 0 blocking stream 1 record 0 sync capture {mode} spin 1 {call} try [end-capture] spin 1 sync");
        assert_eq!(statuses(&script), expected, "{script}");
    }
    assert_eq!(statuses("gpu 0 try [capture global] stream 1 try [end-capture]"), [900, 401]);
}

#[test]
fn errors_are_the_real_drivers() {
    assert_eq!(
        statuses("try [gpu 1] gpu 0 grid 1 2048 try [spin 1] grid 0 1 try [spin 1] try [free-unknown]"),
        [101, 1, 1, 1]
    );
    assert_eq!(statuses("gpu 0 try [allocate plain 90000] unbind try [spin 1] try [allocate plain 1]"), [2, 201, 201]);
    assert_eq!(
        statuses("gpu 0 trap try [sync] try [spin 1] reset try [spin 1] gpu 0 try [mix 1 check]"),
        [719, 719, 709, 0]
    );
    assert_eq!(statuses("gpu 0 fork [try [init] try [spin 1]] reap"), [3, 3]);
}

#[test]
fn every_allocator_moves_bytes_and_gives_its_memory_back() {
    for kind in ["plain", "pitched", "async", "pool", "mapped"] {
        let script = format!("gpu 0 stream 1 allocate {kind} 64 round-trip memory-info free sync memory-info");
        assert_eq!(Machine::new().native(&script).succeeds().numbers("memory"), [81_856, 81_920], "{kind}");
    }
}

#[test]
fn a_green_stream_names_its_context_as_each_driver_does() {
    let script =
        "gpu 0 stream-context green 0 stream 1 try [stream-context] bind-green stream legacy try [stream-context]";
    for (version, answer) in [("13000", "context converted\nstatus 0\n"), ("12050", "status 801\n")] {
        let outcome = Machine::new().native(script).env("CUGATE_SIM_VERSION", version).succeeds();
        let green = format!("contexts own green\n{answer}");
        assert_eq!(outcome.stdout, format!("contexts own none\ncontext own\n{green}{green}"));
    }
}

#[test]
fn a_green_context_is_part_of_its_primary() {
    let cases: [(&str, &[u64]); 5] = [
        ("stream 1 mix 20000 sync-context try [query] destroy-green try [query] try [destroy-stream]", &[0, 709, 709]),
        ("bind-green allocate plain 1 record 0 bind destroy-green try [round-trip record 0 free]", &[0]),
        ("release try [sync-context] destroy-green try [sync-context]", &[0, 709]),
        ("wait-flag bind-green try [sync-context] record-context 0 try [sync-event 0]", &[0, 0]),
        (
            "stream 1 wait-flag green none record-context 0 sleep 1000 try [query-event 0] set-flag 1 sync-event 0",
            &[600],
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(statuses(&format!("gpu 0 green 0 {script}")), expected, "{script}");
    }
}

#[test]
fn the_newer_copies_move_bytes() {
    for call in ["attributes", "layers", "fabric"] {
        let script = format!("gpu 0 allocate plain 1 try [copy-by {call}] stream 1 fill copy-by {call} sync read-back");
        assert_eq!(Machine::new().native(&script).succeeds().stdout, "status 1\nsum 1792\n", "{call}");
    }
}

#[test]
fn a_recapture_replaces_the_nodes_of_a_graph_of_the_same_shape() {
    let graph = "gpu 0 stream 1 capture global mix 1 end-capture replay check recapture global mix 1";
    assert_eq!(statuses(&format!("{graph} try [end-capture replay check]")), [0]);
    assert_eq!(statuses(&format!("{graph} mix 1 try [end-capture]")), [910]);
}

#[test]
fn a_graphics_capture_runs_nothing_and_forbids_waiting() {
    let begin = "gpu 0 stream 1 capture-graphics mix 1";
    let outcome = Machine::new().native(&format!("{begin} record 0 end-graphics check")).succeeds();
    assert_eq!(outcome.numbers("commands"), [2]);
    for call in ["wait-flag", "callback", "query"] {
        assert_eq!(statuses(&format!("{begin} try [{call}] try [end-graphics]")), [900, 901], "{call}");
    }
}

#[test]
fn visible_devices_go_by_index_or_uuid() {
    for (visible, gpus) in [("2,0", [2, 0]), ("GPU-51b00001,2,7,0", [1, 2])] {
        let machine = Machine::new();
        let mut command = machine.native("gpu 0 mix 1 check gpu 1 mix 1 check try [gpu 2]");
        let outcome = command.env("CUGATE_SIM_GPUS", "3").env("CUDA_VISIBLE_DEVICES", visible).succeeds();
        assert_eq!(outcome.numbers("status"), [101]);
        assert_eq!(kernels(&machine).iter().map(|kernel| kernel.gpu).collect::<Vec<_>>(), gpus);
    }
}

#[test]
fn processes_share_the_gpu_in_slices() {
    let machine = Machine::new();
    let clients = [(); 2].map(|()| machine.native("gpu 0 until-line [repeat 200 [mix 500] check]").start());
    let changes = || kernels(&machine).windows(2).filter(|pair| pair[0].pid != pair[1].pid).count();
    wait_until("a hundred changes of process", || changes() >= 100);
    _ = clients.map(Process::succeeds);
    let kernels = kernels(&machine);
    let span = kernels.iter().map(|kernel| kernel.end).max().unwrap() - kernels[0].start;
    assert!(gpu_time(&kernels, |_| true) <= span, "two processes ran at once");
}

#[test]
fn a_killed_or_stopped_process_blocks_nobody() {
    for signal in [Signal::KILL, Signal::STOP] {
        let machine = Machine::new();
        let mut hog = machine.native("gpu 0 spin 600000000 say running sync").start();
        hog.wait_for_stdout("running");
        hog.signal(signal);
        machine.native("gpu 0 repeat 20 [mix 500] check").succeeds();
    }
}
