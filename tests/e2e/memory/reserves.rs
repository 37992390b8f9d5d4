//! Memory that the driver keeps for pools and graphs.

use crate::harness::*;
use crate::scheduled::Scheduled;

#[track_caller]
fn under_1_gib(script: &str, expected: &[&str]) {
    for flags in ["--policy fifo", ""] {
        let outcome =
            Machine::new().run(&format!("{flags} --memory 1GiB"), &format!("gpu 0 stream 1 {script}")).succeeds();
        assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), expected, "{flags}");
    }
}

#[test]
fn what_a_pool_keeps_counts_until_it_is_given_back() {
    let script = "keep allocate async 768 free sync reserved memory-info trim memory-info";
    under_1_gib(script, &["reserved 768", "memory 256 of 1024", "memory 1024 of 1024"]);
    under_1_gib("allocate async 768 free memory-info sync memory-info", &["memory 256 of 1024", "memory 1024 of 1024"]);
}

#[test]
fn a_pool_reuses_what_it_keeps_at_the_cap() {
    under_1_gib(
        "keep repeat 5 [allocate async 1024 free] reserved try [allocate async 1056]",
        &["reserved 1024", "status 2"],
    );
}

#[test]
fn an_idle_pool_is_trimmed_to_make_room_as_on_a_full_card() {
    under_1_gib("keep allocate async 768 free sync allocate plain 768 reserved", &["reserved 0"]);
}

#[test]
fn what_work_may_still_use_is_not_handed_out_twice() {
    let script = "keep allocate async 768 wait-flag free try [allocate plain 768] \
                  stream 2 try [allocate async 768] set-flag 1 sync-context reserved try [allocate async 768]";
    let outcome = Machine::new().run("--memory 1GiB", &format!("gpu 0 stream 1 {script}")).succeeds();
    assert_eq!(outcome.numbers("status"), [2, 2, 0]);
    assert!(outcome.numbers("reserved")[0] <= 1024, "{outcome:?}");
}

#[test]
fn a_graph_that_allocates_past_the_cap_does_not_run() {
    for call in ["replay", "upload"] {
        under_1_gib(&format!("allocating-graph 1536 try [{call}] sync reserved"), &["status 2", "reserved 0"]);
    }
    let captured = "capture global allocate async 1536 free end-capture try [replay] sync reserved";
    under_1_gib(captured, &["nodes 2", "status 2", "reserved 0"]);
}

#[test]
fn graphs_count_once_however_often_they_run() {
    let script = "allocating-graph 768 repeat 5 [replay] sync memory-info \
                  stream 2 allocating-graph 768 replay sync reserved allocate plain 768 reserved try [replay]";
    under_1_gib(script, &["memory 256 of 1024", "reserved 768", "reserved 0", "status 2"]);
}

#[test]
fn graphs_that_would_run_together_need_room_together() {
    for second in ["allocating-graph 768 try [replay]", "try [uploaded-graph 768]"] {
        let script =
            format!("allocating-graph 768 wait-flag replay stream 2 {second} reserved set-flag 1 sync-context");
        under_1_gib(&script, &["status 2", "reserved 768"]);
    }
}

#[test]
fn without_a_cap_nothing_is_trimmed_or_refused() {
    let script = "gpu 0 stream 1 keep allocate async 100 free sync reserved allocating-graph 200 replay sync reserved \
                  allocate plain 300 reserved memory-info trim reserved limit stack 2 deep sync memory-info";
    Scheduled::each().for_each(|scheduled| _ = scheduled.matches_native(script));
}
