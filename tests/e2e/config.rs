//! The arbiter's config file.

use std::fs;

use crate::harness::*;

fn released() -> String {
    fs::read_to_string(repository("tests/compat/0.1.0/config.toml")).unwrap().replace("group = 0\n", "")
}

fn assert_applies(machine: &Machine, config: &str) {
    fs::write(machine.path("config.toml"), config).unwrap();
    let _arbiter = machine.serve("--config config.toml");
    let outcome = machine.run("--max-hold 1s", "gpu 0 mix 50 check").succeeds();
    assert!(outcome.stderr.contains("--max-hold of 2s"), "{}", outcome.stderr);
    let settings = &machine.status().unwrap()["gpus"][0]["policy"]["settings"];
    assert_eq!((&settings["min-share"], &settings["turn"]), (&"10%".into(), &"0".into()));
}

#[test]
fn a_released_config_applies() {
    let own_group = format!("group = {}\n", rustix::process::getegid().as_raw());
    assert_applies(&Machine::new(), &(own_group + &released()));
}

#[test]
fn a_config_applies_as_people_save_it() {
    let typed = released().replace("max-hold = \"2s\"", "max_hold = '2 s'  # two").replace('\n', "\r\n");
    assert_applies(&Machine::new(), &format!("\u{feff}{typed}"));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_key() {
    let machine = Machine::new();
    for (right, wrong, says) in [
        ("\"2s\"", "2", ["line 3", "max-hold", "unit"]),
        ("min-progress", "min-progres", ["line 4", "min-progres", "expected one of"]),
        ("version = 1", "version = 2", ["line 1", "version", "upgrade"]),
        ("memory =", "memroy =", ["line 14", "memroy", "fuel"]),
    ] {
        fs::write(machine.path("config.toml"), released().replace(right, wrong)).unwrap();
        let stderr = machine.cugate("serve --config config.toml").finish().stderr;
        assert!(says.iter().all(|text| stderr.contains(text)), "{stderr}");
    }
}
