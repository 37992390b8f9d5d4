//! What each bundled policy promises, in virtual time.

use std::fmt::Write;

use serde_json::Value;

use crate::harness::{Machine, Start};
use crate::simulation::{figure, simulate};

const SERVER: &str = r#"rate = 120
work = [{ kind = "graph", time = "1.6ms" }]"#;
const MATMUL: &str = r#"work = [{ time = "1.4ms", count = 32 }]"#;
const EAGER: &str = r#"work = [{ time = "50us", count = 600, cpu = "30us" }]"#;
const GRAPHS: &str = r#"work = [{ kind = "graph", time = "30ms" }]"#;
/// Never idle, and hardly using the GPU.
const TRICKLE: &str = r#"work = [{ time = "5us", count = 5000, cpu = "200us" }]"#;

struct Report(Value);

impl Report {
    /// Runs time-slicing and then the policy, which must stay clear of every guard.
    #[track_caller]
    fn on(machine: &Machine, policy: &str, flags: &str) -> Self {
        let report = simulate(machine, &format!("--policy passthrough --policy {policy} {flags}"));
        for key in ["faults", "watchdog_hits"] {
            assert_eq!(report["policies"][1][key], 0, "{key} of {policy} {flags}: {:#}", report["policies"][1]);
        }
        Self(report)
    }

    #[track_caller]
    fn built_in(policy: &str, scenario: &str) -> Self {
        Self::on(&Machine::new(), policy, &format!("--scenario {scenario}"))
    }

    #[track_caller]
    fn text(policy: &str, scenario: &str) -> Self {
        let machine = Machine::new();
        std::fs::write(machine.path("s.toml"), format!("version = 1\n{scenario}")).unwrap();
        Self::on(&machine, policy, "--scenario s.toml")
    }

    /// Each job is a name, its other keys, and those of its one stream.
    #[track_caller]
    fn jobs(policy: &str, jobs: &[(&str, &str, &str)]) -> Self {
        let job =
            |(name, keys, stream): &(_, _, _)| format!("[[job]]\nname = '{name}'\n{keys}\n[[job.stream]]\n{stream}\n");
        Self::text(policy, &jobs.iter().map(job).collect::<String>())
    }

    fn get(&self, name: &str, key: &str) -> f64 {
        figure(&self.0["policies"][1]["streams"], name, key)
    }

    fn sliced(&self, name: &str, key: &str) -> f64 {
        figure(&self.0["policies"][0]["streams"], name, key)
    }

    fn whole(&self, key: &str) -> f64 {
        self.0["policies"][1][key].as_f64().unwrap()
    }

    #[track_caller]
    fn assert_slowdown(&self, name: &str, p50: f64, p99: f64) {
        for (key, most) in [("p50_ns", p50), ("p99_ns", p99)] {
            let ratio = self.get(name, key) / figure(&self.0["alone"], name, key);
            assert!(ratio <= most, "{key} of {name} is {ratio} of its own alone");
        }
    }

    #[track_caller]
    fn assert_share(&self, name: &str, expected: f64, within: f64) {
        let share = self.get(name, "gpu_share");
        assert!((share - expected).abs() <= within, "{name} has {share}, not {expected}");
    }

    /// Against time-slicing.
    #[track_caller]
    fn assert_throughput(&self, name: &str, least: f64) {
        let ratio = self.get(name, "gpu_share") / self.sliced(name, "gpu_share");
        assert!(ratio >= least, "{name} keeps {ratio}");
    }
}

#[test]
fn priority_protects_a_server_and_keeps_training_going() {
    for (scenario, p50, p99, training) in [
        ("inference-vs-training", 1.11, 1.5, 0.95),
        ("inference-vs-two-trainers", 1.15, 1.85, 0.93),
        ("inference-vs-graph-trainer", 1.15, 1.5, 0.93),
        ("eager-vs-two-trainers", 1.02, 1.15, 0.55),
    ] {
        let report = Report::built_in("priority", scenario);
        report.assert_slowdown("serve", p50, p99);
        report.assert_throughput("resnet50", training);
    }
}

#[test]
fn only_a_graph_whose_nodes_are_listed_stops_within() {
    let p50 = |work| {
        Report::jobs("priority", &[("serve", "priority = 1", SERVER), ("train", "", work)]).get("serve", "p50_ns")
    };
    assert!(p50("graph = true\nwork = [{ time = '100us', count = 300 }]") < 1.8e6 && p50(GRAPHS) > 3e6);
    let chained = p50("graph = true\nwork = [{ time = '100us', count = 300, programmatic = true }]");
    assert!((1.9e6..2.5e6).contains(&chained), "{chained}");
}

#[test]
fn priority_gives_the_minimum_share_without_touching_the_tail() {
    let report = Report::built_in("priority", "decode-vs-training");
    report.assert_slowdown("decode", 1.01, 1.01);
    report.assert_share("resnet50", 0.05, 0.01);
    Report::built_in("priority --set min-share=20%", "decode-vs-training").assert_share("resnet50", 0.2, 0.02);
    Report::built_in("priority --set min-share=0%", "decode-vs-training").assert_share("resnet50", 0.01, 0.005);
    let eager = Report::built_in("priority --set linger=0", "decode-vs-training");
    assert!(eager.get("decode", "p99_ns") > 1.05 * report.get("decode", "p99_ns"));
}

#[test]
fn priority_lingers_and_relieves_only_where_it_is_needed() {
    let digest = |policy| Report::built_in(policy, "inference-vs-training").0["policies"][1]["digest"].clone();
    assert_eq!(digest("priority"), digest("priority --set min-share=0%"));
    let share = |policy| Report::built_in(policy, "inference-vs-training").get("resnet50", "gpu_share");
    assert!(share("priority") > 0.998 * share("priority --set linger=0"));
}

#[test]
fn a_request_hint_bridges_gaps_that_are_too_long_to_linger_in() {
    let server =
        |hints| format!("period = '50ms'\nrounds = 4\npause = '1ms'\nhints = {hints}\nwork = [{{ time = '1ms' }}]");
    let run = |hints| Report::jobs("priority", &[("serve", "priority = 1", &server(hints)), ("train", "", MATMUL)]);
    run(true).assert_slowdown("serve", 1.01, 2.6);
    assert!(run(false).get("serve", "p50_ns") > 1.2e6);
}

#[test]
fn a_job_that_is_alone_is_left_open() {
    for policy in ["priority", "fair", "limit", "deadline", "interactive"] {
        let report = Report::jobs(policy, &[("train", "priority = -1", EAGER)]);
        assert_eq!(report.0["policies"][0]["digest"], report.0["policies"][1]["digest"], "{policy}");
    }
}

#[test]
fn a_trickle_of_work_wastes_no_turn() {
    for policy in ["priority", "fair"] {
        let jobs = [("serve", "priority = 1", SERVER), ("trickle", "count = 3", TRICKLE), ("train", "", MATMUL)];
        let report = Report::jobs(policy, &jobs);
        report.assert_throughput("train", 0.92);
        report.assert_throughput("trickle", 0.95);
    }
}

#[test]
fn priority_ranks_streams_and_spares_one_that_is_waited_for() {
    let scenario = |link: &str| {
        let urgent = format!(
            "name = 'urgent'\ncuda-priority = -1\n{link}\npause = '1ms'\nwork = [{{ time = '100us', count = 50, cpu = '200us' }}]"
        );
        let bulk = "name = 'bulk'\nwork = [{ time = '100us', count = 20 }]";
        format!("placement = 'embedded'\n[[job]]\nname = 'app'\n[[job.stream]]\n{urgent}\n[[job.stream]]\n{bulk}")
    };
    let apart = Report::text("priority", &scenario(""));
    assert!(apart.whole("held") > 0.0 && apart.get("bulk", "gpu_share") < 0.6 * apart.sliced("bulk", "gpu_share"));
    Report::text("priority --set streams=off", &scenario("")).assert_throughput("bulk", 1.0);
    Report::text("priority", &scenario("waits-for = 'bulk'")).assert_throughput("bulk", 0.9);
}

#[test]
fn fair_divides_by_weight_whatever_the_kernels() {
    for (first, second) in [(EAGER, MATMUL), (GRAPHS, EAGER)] {
        for weight in [10, 30, 70, 90] {
            let weights = [weight, 100 - weight].map(|weight| format!("weight = {weight}"));
            // A light job's graphs come in bursts over a second apart, so one more or less shows in a short run.
            let report = Report::jobs("fair --duration 16s", &[("a", &weights[0], first), ("b", &weights[1], second)]);
            let total = report.get("a", "gpu_share") + report.get("b", "gpu_share");
            report.assert_share("a", total * f64::from(weight) / 100.0, 0.015);
            assert!(report.whole("gpu_busy") > 0.95 && report.whole("fairness") > 0.99, "{:#}", report.0);
        }
    }
}

#[test]
fn fair_counts_a_job_s_processes_together_and_follows_changes() {
    Report::jobs("fair", &[("many", "processes = 4", MATMUL), ("one", "", MATMUL)]).assert_share("one", 0.5, 0.03);
    let changing = "change = [{ at = '2s', weight = 300 }]\nstop = '6s'";
    let report = Report::jobs("fair", &[("a", changing, MATMUL), ("b", "", EAGER)]);
    report.assert_share("a", (2.0 * 0.5 + 4.0 * 0.75) / 8.0, 0.02);
    report.assert_share("b", (2.0 * 0.5 + 4.0 * 0.25 + 2.0) / 8.0, 0.03);
}

/// Gives these jobs turns under any policy that has them, by putting a job above them that hardly runs.
fn below_a_server(policy: &str, jobs: &str) -> Report {
    let top = "[[job]]\nname = 'top'\npriority = 1\nlabels = { deadline = '5ms' }\n\
               [[job.stream]]\nperiod = '500ms'\nwork = [{ time = '10us' }]";
    Report::text(policy, &format!("{jobs}\n{top}"))
}

const TAKING_TURNS: [&str; 5] = ["fair", "priority", "swap", "deadline", "interactive"];

#[test]
fn a_crowd_of_newcomers_leaves_a_job_its_share() {
    let jobs = format!(
        "[[job]]\nname = 'old'\nweight = 10000\n[[job.stream]]\n{MATMUL}\n\
         [[job]]\nname = 'new'\ncount = 300\nstart = '100ms'\n[[job.stream]]\n{MATMUL}"
    );
    for policy in TAKING_TURNS {
        let report = below_a_server(&format!("{policy} --duration 10s"), &jobs);
        report.assert_share("old", 0.25, 0.04);
        // A step takes 45 ms alone, and the crowd's turns take over 3 s in all.
        assert!(report.get("old", "p50_ns") < 250e6, "{policy}: {:#}", report.0["policies"][1]);
    }
}

#[test]
fn so_does_a_crowd_whose_turns_are_stretched() {
    let jobs = format!(
        "[[job]]\nname = 'old'\nweight = 10000\n[[job.stream]]\n{MATMUL}\n\
         [[job]]\nname = 'new'\ncount = 300\nstart = '100ms'\n[[job.stream]]\nwork = [{{ time = '10ms', count = 4 }}]"
    );
    below_a_server("fair --duration 10s", &jobs).assert_share("old", 0.25, 0.07);
}

#[test]
fn jobs_that_come_and_go_leave_a_job_its_share() {
    // One starts each 40 ms, and so many are there at a time.
    for (weight, present) in [(100, 1), (100, 3), (1000, 15)] {
        let mut jobs = format!("duration = '6s'\n[[job]]\nname = 'old'\nweight = {weight}\n[[job.stream]]\n{MATMUL}\n");
        for start in (0..6000).step_by(40) {
            let life = format!("start = '{start}ms'\nstop = '{}ms'", start + 40 * present);
            writeln!(jobs, "[[job]]\nname = 'new{start}'\n{life}\n[[job.stream]]\n{MATMUL}").unwrap();
        }
        let share = f64::from(weight) / f64::from(weight + 100 * present);
        for policy in TAKING_TURNS {
            below_a_server(policy, &jobs).assert_share("old", share, share / 5.0);
        }
    }
}

#[test]
fn limit_holds_on_an_idle_gpu() {
    for work in [EAGER, GRAPHS] {
        for percent in [3, 25, 50, 90] {
            let label = format!("labels = {{ limit = '{percent}%' }}");
            Report::jobs("limit", &[("job", &label, work)]).assert_share("job", f64::from(percent) / 100.0, 0.01);
        }
        let embedded = format!("placement = 'embedded'\n[[job]]\nname = 'job'\n[[job.stream]]\n{work}");
        Report::text("limit --set limit=25%", &embedded).assert_share("job", 0.25, 0.01);
    }
}

#[test]
fn a_low_cap_beside_open_jobs_brings_no_watchdog() {
    let long_graph = "graph = true\nwork = [{ time = '100us', count = 20000 }]";
    for work in [EAGER, TRICKLE, long_graph, "work = [{ time = '30s' }]"] {
        for (percent, burst) in [(10, "10ms"), (1, "1ms")] {
            let label = format!("labels = {{ limit = '{percent}%' }}");
            let policy = format!("limit --set burst={burst} --max-hold 1s --duration 5s");
            Report::jobs(&policy, &[("capped", &label, work), ("open", "count = 3", MATMUL)]);
        }
    }
}

#[test]
fn a_bad_label_is_logged_and_a_bad_setting_refused() {
    for (policy, label) in [("limit", "limit = 25"), ("deadline", "deadline = 'soon'")] {
        let report = Report::jobs(policy, &[("job", &format!("labels = {{ {label} }}"), MATMUL)]);
        assert!(report.0["policies"][1]["messages"][0].as_str().unwrap().contains("give"), "{:#}", report.0);
        report.assert_throughput("job", 1.0);
    }
    for (policy, setting) in
        [("limit", "limit=0%"), ("fair", "turn=8"), ("priority", "min-share=80%"), ("priority", "streams=x")]
    {
        let outcome = Machine::new().cugate(&format!("simulate --policy {policy} --set {setting}")).finish();
        let key = setting.split('=').next().unwrap();
        assert!(
            !outcome.status.success()
                && outcome.stderr.contains(&format!("{key}: "))
                && outcome.stderr.contains("give")
        );
    }
}

#[test]
fn deadline_meets_what_time_slicing_misses() {
    let report = Report::built_in("deadline", "deadlines");
    for job in ["audio", "video"] {
        assert_eq!(report.get(job, "deadline_misses"), 0.0);
        assert!(report.sliced(job, "deadline_misses") > 100.0);
    }
    report.assert_throughput("matmul", 0.95);
}

#[test]
fn deadline_forgets_that_of_a_request_that_has_ended() {
    let once = "requests = true\nperiod = '10s'\ndeadline = '5ms'\nwork = [{ time = '100us' }]";
    let serve = "requests = true\nperiod = '10ms'\ndeadline = '5ms'\nwork = [{ time = '1ms' }]";
    // The long request is open when the short one ends, or begins after it.
    for long in ["rounds = 1000", "rounds = 1000\nrate = 20"] {
        let long = format!("name = 'long'\nrequests = true\n{long}\nwork = [{{ time = '400us', count = 20 }}]");
        let mixed = format!("[[job]]\nname = 'mixed'\n[[job.stream]]\n{long}\n[[job.stream]]\nname = 'once'\n{once}");
        let scenario = format!("duration = '1s'\n[[job]]\nname = 'serve'\n[[job.stream]]\n{serve}\n{mixed}");
        assert_eq!(Report::text("deadline", &scenario).get("serve", "deadline_misses"), 0.0, "{long}");
    }
}

#[test]
fn interactive_finds_the_server_unaided() {
    // Long enough that the requests before it is found do not make the tail.
    let report = Report::built_in("interactive --job serve.priority=0 --duration 30s", "inference-vs-two-trainers");
    report.assert_slowdown("serve", 1.15, 1.9);
    report.assert_throughput("gpt2", 0.93);
    let crowded = Report::jobs("interactive", &[("serve", "start = '1s'", SERVER), ("train", "count = 8", MATMUL)]);
    crowded.assert_slowdown("serve", 1.6, 2.2);
}

#[test]
fn fifo_overlaps_nothing_and_fit_overlaps_small_kernels() {
    let total = |report: &Report| {
        ["urgent", "small-a", "small-b", "large"].map(|name| report.get(name, "gpu_share")).iter().sum::<f64>()
    };
    let (fifo, fit) = (Report::built_in("fifo", "streams"), Report::built_in("fit", "streams"));
    assert!((0.99..=1.0).contains(&total(&fifo)), "{:#}", fifo.0);
    assert!(total(&fit) > 1.15 && fit.get("large", "gpu_share") > 0.2, "{:#}", fit.0);
    fit.assert_throughput("small-a", 1.3);
}

#[test]
fn no_timer_runs_while_nothing_does() {
    let rare = |time| format!("period = '4s'\nwork = [{{ time = '{time}', count = 20 }}]");
    let (server, trainer) = (rare("100us"), rare("2ms"));
    let jobs = [
        ("a", "priority = 1\nlabels = { deadline = '5ms' }", &*server),
        ("b", "count = 2\nlabels = { limit = '20%' }", &trainer),
    ];
    for (policy, _) in cugate_wasm::BUNDLED {
        // The watchdog closes its window once after each spell of work.
        assert!(Report::jobs(&format!("{policy} --max-hold 1s"), &jobs).whole("idle_wakes") <= 2.0, "{policy}");
    }
}

fn random_scenario(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let embedded = seed % 4 == 3;
    let placement = if embedded { "embedded" } else { "shared" };
    let mut text = format!("duration = '2s'\nplacement = '{placement}'\nreload-at = ['{}ms']\n", random.u32(..2000));
    for job in 0..if embedded { 1 } else { random.u32(2..7) } {
        let attributes = |random: &mut fastrand::Rng, separator| {
            let (priority, weight) = (random.i32(-1..2), 10u32.pow(random.u32(..5)));
            let labels = format!("{{ limit = '{}%', deadline = '{}ms' }}", random.u32(1..101), random.u32(..30));
            let labels = if random.bool() { &labels } else { "{}" };
            format!("priority = {priority}{separator}weight = {weight}{separator}labels = {labels}")
        };
        let (now, later) = (attributes(&mut random, "\n"), attributes(&mut random, ", "));
        let (start, stop, at) = (random.u32(..300), random.u32(900..3000), random.u32(..2000));
        let (count, processes) = if embedded { (1, 1) } else { (random.u32(1..4), random.u32(1..3)) };
        writeln!(text, "[[job]]\nname = 'j{job}'\n{now}\nchange = [{{ at = '{at}ms', {later} }}]").unwrap();
        writeln!(text, "start = '{start}ms'\nstop = '{stop}ms'\ncount = {count}\nprocesses = {processes}").unwrap();
        for stream in 0..random.u32(1..if embedded { 6 } else { 3 }) {
            let arrivals = random.choice(["", "rate = 100", "period = '7ms'", "pause = '400us'"]).unwrap();
            let link = if stream > 0 && random.bool() { "waits-for = 's0'" } else { "" };
            let (priority, hints, time) = (random.i32(-2..1), random.bool(), 10 << random.u32(..8));
            let (count, cpu, blocks) = (random.u32(1..12), 10 << random.u32(..6), 1 << random.u32(..13));
            writeln!(text, "[[job.stream]]\nname = 's{stream}'\n{arrivals}\n{link}\ncuda-priority = {priority}")
                .unwrap();
            writeln!(text, "hints = {hints}\ndeadline = '9ms'").unwrap();
            writeln!(text, "work = [{{ time = '{time}us', count = {count}, cpu = '{cpu}us', blocks = {blocks} }}]")
                .unwrap();
        }
    }
    text
}

#[test]
fn no_random_mix_brings_a_trap_or_the_watchdog() {
    let seeds = std::env::var("PROPTEST_CASES").map_or(8, |cases| cases.parse().unwrap());
    for seed in 0..seeds {
        let scenario = random_scenario(seed);
        println!("seed {seed}:\n{scenario}");
        for (policy, _) in cugate_wasm::BUNDLED {
            Report::text(&format!("{policy} --max-hold 200ms"), &scenario);
        }
    }
}

#[test]
fn a_crowd_shares_without_the_watchdog() {
    for policy in ["priority", "fair", "limit", "deadline", "interactive"] {
        let crowd = ("crowd", "count = 255\nlabels = { limit = '1%' }", MATMUL);
        let report = Report::jobs(&format!("{policy} --max-hold 3s"), &[("serve", "priority = 1", SERVER), crowd]);
        assert!(report.whole("gpu_busy") > 0.9, "{policy}: {:#}", report.0);
    }
}
