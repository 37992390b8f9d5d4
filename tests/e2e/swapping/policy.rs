//! The bundled policy, and waiting for room.

use super::*;

#[test]
fn idle_jobs_that_do_not_fit_together_are_asked_in_turn() {
    for kind in KINDS {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy swap");
        let start = |name| started(&machine, &format!("--swappable --name {name}"), &format!("keep {kind} {LARGE}"));
        let mut jobs = [start("first"), start("second")];
        for turn in 0..4 {
            ask(&mut jobs[turn % 2]);
        }
        assert!(figure(&settled(&machine, "first"), "restores") >= 2, "{kind}");
        assert_eq!(policy_status(&machine)["watchdog_hits"], 0);
        jobs.into_iter().for_each(|job| assert_eq!(ends_right(job).stderr, ""));
    }
}

#[test]
fn a_job_leaves_a_card_that_has_no_room_for_page_tables() {
    for size in ["plain 1024 16", "plain 16384"] {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy swap");
        let start = |mut command: Command| command.env("CUGATE_SIM_MEMORY", "1GiB").start();
        let mut command = machine.runner("--swappable --name job");
        command.arg(client()).arg("keep").args(size.split(' '));
        let mut job = start(command);
        job.wait_for_stdout("status 0");
        let mut filler = start(machine.run("", "gpu 0 allocate plain 1006 memory-info await-line"));
        filler.wait_for_stdout("memory 0 of");
        for round in 1..=2 {
            start(machine.run("", "gpu 0 allocate plain 2 allocate plain 16 round-trip")).succeeds();
            ask(&mut job);
            assert_eq!(figure(&settled(&machine, "job"), "restores"), round);
        }
        assert_eq!(figure(&settled(&machine, "job"), "refused_moves"), 0);
        assert_eq!(ends_right(job).stderr, "");
    }
}

#[test]
fn busy_jobs_take_turns_even_while_they_are_gated() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy swap --set moving=50% --max-hold 1min");
    let _server = started(&machine, "--priority 10", "busy plain 1024");
    let start = |name| started(&machine, &format!("--swappable --name {name}"), &format!("busy plain {LARGE}"));
    let jobs = [start("first"), start("second")];
    machine.wait_for_job("second", |job| figure(job, "restores") >= 2);
    assert_eq!(policy_status(&machine)["watchdog_hits"], 0);
    drop(_server);
    jobs.into_iter().for_each(|job| drop(ends_right(job)));
}

#[test]
fn simulated_equals_of_any_size_and_number_move_for_at_most_a_tenth_of_the_time() {
    let machine = Machine::new();
    for (count, size, card, rate) in
        [(2, 8, 12, 44), (3, 70, 80, 44), (2, 20, 24, 12), (5, 20, 24, 12), (8, 70, 80, 44)]
    {
        let scenario = format!(
            "version = 1\nduration = '30min'\ngpu = {{ memory = '{card}GiB', move-rate = '{rate}GB/s' }}\n[[job]]\n\
 name = 'train'\ncount = {count}\nmemory = '{size}GiB'\nswappable = true\nstream = [{{ work = [{{ time = '50ms' }}] }}]"
        );
        std::fs::write(machine.path("equals.toml"), scenario).unwrap();
        let printed = machine.cugate("simulate --policy swap --scenario equals.toml --json").succeeds().stdout;
        let outcome = &serde_json::from_str::<Value>(&printed).unwrap()["policies"][0];
        assert!(outcome["gpu_busy"].as_f64() >= Some(0.895) && outcome["fairness"].as_f64() >= Some(0.97), "{outcome}");
        assert_eq!((&outcome["watchdog_hits"], &outcome["streams"][0]["out_of_memory"]), (&0.into(), &false.into()));
    }
}

#[test]
fn nothing_moves_while_everything_fits() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy swap");
    let mut idle = started(&machine, "--swappable --name idle", "keep plain 40960");
    let busy = started(&machine, "--swappable --name busy --priority 10", "busy async 40960");
    ask(&mut idle);
    for name in ["idle", "busy"] {
        assert_eq!(["moved_bytes", "host_bytes"].map(|key| figure(&settled(&machine, name), key)), [0, 0]);
    }
    [busy, idle].into_iter().for_each(|job| drop(ends_right(job)));
}

#[test]
fn room_is_made_for_a_job_that_is_not_swappable_and_it_is_never_moved() {
    for kind in KINDS {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy swap --max-hold 1min");
        let mut notebook = started(&machine, "--swappable --name notebook", &format!("keep plain {LARGE}"));
        let mut other = started(&machine, "--name other", &format!("keep {kind} {LARGE}"));
        // No room can be made for it now, so it runs where it is.
        ask(&mut notebook);
        ask(&mut other);
        assert!(machine.wait_for_job("other", |_| true)["swap"].is_null());
        assert!(figure(&settled(&machine, "notebook"), "off_card_bytes") > 0);
        ends_right(other);
        wait_until("its return", || {
            ask(&mut notebook);
            figure(&settled(&machine, "notebook"), "off_card_bytes") == 0
        });
        ends_right(notebook);
    }
}

#[test]
fn room_is_made_for_a_context_and_for_arrays() {
    for (fill, script) in [(1400, "gpu 0 spin 10 sync"), (600, "gpu 0 allocate array 512")] {
        let machine = Machine::new();
        let _arbiter = machine.serve("--policy swap --max-hold 1min");
        let sized =
            |mut command: Command| command.env("CUGATE_SIM_MEMORY", "2GiB").env("CUGATE_SIM_OVERHEAD", "1").start();
        let hold = format!("gpu 0 allocate plain {} allocate plain 128 say ready await-line", fill - 128);
        let mut first = sized(machine.run("--swappable --name first", &hold));
        first.wait_for_stdout("ready");
        assert!(!sized(machine.native(script)).finish().status.success());
        sized(machine.run("", script)).succeeds();
        assert_eq!(figure(&settled(&machine, "first"), "evictions"), 1);
    }
}

#[test]
fn without_room_to_make_the_drivers_error_comes_long_before_the_watchdog() {
    for (policy, holder) in [("swap", ""), ("priority", "--swappable")] {
        let machine = Machine::new();
        let _arbiter = machine.serve(&format!("--policy {policy} --max-hold 1h"));
        let holder = started(&machine, holder, &format!("keep plain {LARGE}"));
        for (flags, kind) in KINDS.into_iter().flat_map(|kind| [("", kind), ("--swappable", kind)]).step_by(3) {
            let outcome = launch(&machine, flags, &format!("keep {kind} {LARGE}")).succeeds();
            assert_eq!(outcome.numbers("status"), [2], "{policy} {flags} {kind}");
        }
        ends_right(holder);
    }
}

#[test]
fn nobody_is_evicted_for_an_allocation_that_its_cap_refuses_or_that_could_never_fit() {
    let machine = Machine::new();
    let _arbiter = machine.serve("--policy swap --max-hold 1h");
    let _fixed = started(&machine, "", "keep plain 20480");
    let holder = started(&machine, "--swappable --name holder", &format!("keep plain {LARGE}"));
    for (flags, size) in [("--memory 70MiB", LARGE), ("--swappable --memory 70MiB", LARGE), ("", 120 << 10)] {
        assert_eq!(launch(&machine, flags, &format!("keep plain {size}")).succeeds().numbers("status"), [2]);
    }
    assert_eq!(figure(&settled(&machine, "holder"), "evictions"), 0);
    ends_right(holder);
}

#[test]
fn a_swappable_job_sees_the_room_that_can_be_made_for_it() {
    for (policy, flags, free) in [("swap", "--swappable", 126), ("swap", "", 48), ("priority", "--swappable", 46)] {
        let machine = Machine::new();
        let _arbiter = machine.serve(&format!("--policy {policy}"));
        let _holder = started(&machine, "--swappable --name holder", &format!("keep plain {LARGE}"));
        machine.wait_for_job("holder", |job| figure(job, "on_card_bytes") == 80 * MIB);
        let seen = on_small_card(machine.run(flags, "gpu 0 memory-info")).succeeds().numbers("memory")[0];
        assert!((free..=free + 2).contains(&seen), "{policy} {flags}: {seen}");
    }
}
