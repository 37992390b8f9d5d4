//! `cugate policy test`, and the random scenarios of `policy check`. tests/languages.sh builds and tests real projects.

use std::fs;

use crate::harness::{CUGATE, Machine, Outcome, Start, repository};
use crate::wat_policy::{self, assert_says};

const PAIR: &str = r#"version = 1
duration = "1s"

[[job]]
name = "capped"
expect.share = "15% to 25%"
stream = [{ work = [{ time = "1ms", count = 10 }] }]

[settings]
limit = "20%"
"#;

/// Traps when a job of the user 1001 joins, which no built-in scenario has.
const RARE: &str =
    "(func $job-joined (type $job-joined) (if (i32.eq (local.get 3) (i32.const 1001)) (then unreachable)))";

fn project(files: &[(&str, &str)]) -> Machine {
    let machine = Machine::new();
    fs::create_dir_all(machine.path("mine/scenarios")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(machine.path("mine/scenarios").join(name), text).unwrap());
    machine
}

#[track_caller]
fn fails(machine: &Machine, arguments: &str) -> Outcome {
    let outcome = machine.cugate(arguments).finish();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    outcome
}

#[test]
fn a_miss_fails_with_expected_and_found() {
    let loose = PAIR.replace("15% to 25%", "> 10%");
    let machine = project(&[("a.toml", PAIR), ("b.toml", &loose), (".#a.toml", "a lock"), ("notes.txt", "")]);
    let passed = machine.cugate("policy test mine --policy limit").succeeds().stdout;
    assert_says(&passed, &["ok    mine/scenarios/a.toml", "2 of 2 passed", "simulated"]);
    let other = fails(&machine, "policy test mine --policy passthrough");
    let miss = "FAIL  mine/scenarios/a.toml\n      capped share: expected 15% to 25%, found 99.";
    assert_says(&other.stdout, &[miss, "ok    mine/scenarios/b.toml", "1 of 2 passed"]);
    assert_says(&other.stderr, &["`limit` is left out"]);
    assert_says(&fails(&machine, "policy test mine --policy limit --set limit=50%").stdout, &["1 of 2 passed"]);
}

#[test]
fn traps_ejections_and_watchdog_hits_fail_unless_the_scenario_allows_them() {
    let bare = PAIR.replace("expect.share = \"15% to 25%\"\n", "").replace("[settings]\nlimit = \"20%\"", "[expect]");
    let test = |policy: &str, allowed: &str| {
        let machine = project(&[("a.toml", &format!("{bare}{allowed}"))]);
        fs::write(machine.path("p.wasm"), wat_policy::load(policy)).unwrap();
        let outcome = machine.cugate("policy test mine --policy p.wasm --max-hold 800ms").finish();
        let found =
            ["traps: expected 0", "ejected at", "watchdog hits: expected 0"].map(|it| outcome.stdout.contains(it));
        (outcome.status.code().unwrap(), found)
    };
    assert_eq!(test("panic", ""), (1, [true, true, false]));
    assert_eq!(test("panic", "faults = '> 0'"), (1, [false, true, false]));
    assert_eq!(test("panic", "faults = '> 0'\nejections = '= 1'"), (0, [false; 3]));
    assert_eq!(test("never-release", ""), (1, [false, false, true]));
    assert_eq!(test("never-release", "watchdog-hits = '<= 1'"), (0, [false; 3]));
    assert_eq!(test("never-release", "watchdog-hits = '<= 1'\nfaults = '> 0'"), (1, [false; 3]));
}

#[test]
fn nothing_to_run_and_a_broken_scenario_are_errors() {
    assert_says(&fails(&project(&[]), "policy test mine --policy fair").stderr, &["nothing was tested", "NAME.toml"]);
    assert_says(&fails(&project(&[]), "policy test mine").stderr, &["cugate policy new"]);
    let broken = project(&[("a.toml", &PAIR.replace("15% to 25%", "lots"))]);
    assert_says(&fails(&broken, "policy test mine --policy fair").stderr, &["a.toml", "line 6"]);
}

#[test]
fn the_first_scenario_of_a_project_needs_a_policy() {
    let machine = Machine::new();
    let mut command = machine.cugate("policy test --policy passthrough");
    let outcome = command.current_dir(repository("policies/templates")).finish();
    assert_says(&outcome.stdout, &["FAIL  ./scenarios/turns.toml", "serve p50: expected"]);
}

#[test]
fn a_random_failure_is_shrunk_saved_and_can_be_kept() {
    let machine = Machine::new();
    fs::write(machine.path("my p.wasm"), wat_policy::build("rare", RARE)).unwrap();
    let check = |flags: &str| machine.cugate(&format!("policy check --max-hold 1s {flags}")).arg("my p.wasm").finish();
    assert!(check("--scenario weights").status.success());
    let found = check("--scenario weights --random 20");
    assert_eq!(found.status.code(), Some(1), "{found:?}");
    let name = found.stdout.split("saved as ./").nth(1).and_then(|rest| rest.split(". ").next()).unwrap();
    let saved = fs::read_to_string(machine.path(name)).unwrap();
    let words = saved.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split(' ').next());
    let keys: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    assert_eq!(keys, ["version", "duration", "[[job]]", "name", "user", "[[job.stream]]", "work"], "{saved}");

    let seed: u64 = name.trim_start_matches("failing-").trim_end_matches(".toml").parse().unwrap();
    let again = || check(&format!("--scenario weights --seed {seed} --random 1")).stdout;
    assert_says(&again(), &[&format!("saved as ./{name}")]);
    fs::write(machine.path(name), format!("{saved}# Mine.\n")).unwrap();
    assert_says(&again(), &[&format!("saved as ./failing-{seed}-2.toml")]);
    assert!(fs::read_to_string(machine.path(name)).unwrap().ends_with("# Mine.\n"));

    let printed = found.stdout.lines().filter(|line| line.starts_with("  cugate ") || line.starts_with("  mkdir "));
    let statuses = printed.map(|line| {
        let line = line.replace("cugate", CUGATE).replace("test PROJECT", "test PROJECT --policy 'my p.wasm'");
        let outcome = machine.command("sh").args(["-c", &line]).finish();
        (outcome.status.code().unwrap(), outcome.stdout.contains("trap"), line.ends_with("--max-hold 1s"))
    });
    assert_eq!(statuses.collect::<Vec<_>>(), [(1, true, true), (0, false, false), (1, true, true)]);
}

#[test]
fn a_failure_that_cannot_be_saved_is_printed() {
    let machine = Machine::new();
    fs::write(machine.path("p.wasm"), wat_policy::build("rare", RARE)).unwrap();
    let outcome = fails(&machine, "policy check p.wasm --scenario weights --max-hold 1s --seed 0 --save-in p.wasm");
    assert_says(&outcome.stdout, &["cannot be saved", "--save-in", "user = 1001"]);
}

#[test]
fn every_bundled_policy_passes_the_usual_random_scenarios() {
    let machine = project(&[("a.toml", &PAIR.replace("[settings]\nlimit = \"20%\"", ""))]);
    for (policy, _) in cugate_wasm::BUNDLED {
        let mut check = machine.cugate(&format!("policy check {policy} --scenario mine/scenarios/a.toml --seed 0"));
        assert_says(&check.succeeds().stdout, &["seeds 0 to 19", "21 of 21"]);
    }
}
