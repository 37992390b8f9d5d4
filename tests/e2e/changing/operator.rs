//! An operator who changes the policy in every way at random, and knows what should then be in force.

use rustix::process::Signal;

use super::*;
use crate::wat_policy::harmless;

const BUNDLED: [&str; 8] = ["priority", "fair", "fifo", "limit", "deadline", "fit", "interactive", "passthrough"];
/// However busy the machine, no policy is overruled.
const FLAGS: &str = "--max-hold 10m";
const KINDS: usize = 11;

pub struct Operator<'a> {
    machine: &'a Machine,
    pub arbiter: Process,
    random: fastrand::Rng,
    /// The names and settings that rollbacks lead through, with the one in force last.
    chosen: Vec<(String, Value)>,
    /// Each kind comes once before any comes again.
    kinds: Vec<usize>,
}

impl<'a> Operator<'a> {
    /// The machine needs jobs that keep launching.
    pub fn new(machine: &'a Machine, seed: u64) -> Self {
        let (arbiter, random) = (machine.serve(FLAGS), fastrand::Rng::with_seed(seed));
        Self { machine, arbiter, random, chosen: vec![("priority".into(), serde_json::json!([]))], kinds: Vec::new() }
    }

    fn policy(&self, arguments: &str) {
        self.machine.cugate(&format!("policy {arguments}")).succeeds();
    }

    fn choose(&mut self, name: &str, settings: Value) {
        let choice = (name.to_owned(), settings);
        if self.chosen.last() != Some(&choice) {
            self.chosen.push(choice);
        }
        // The history is bounded.
        self.chosen.drain(..self.chosen.len().saturating_sub(2));
    }

    pub fn crash_arbiter(&mut self) {
        self.arbiter.signal(Signal::KILL);
        wait_until("the arbiter to die", || self.arbiter.has_exited());
        self.arbiter = self.machine.serve(FLAGS);
        self.assert_in_force();
    }

    pub fn change(&mut self) {
        if self.kinds.is_empty() {
            self.kinds.extend(0..KINDS);
            self.random.shuffle(&mut self.kinds);
        }
        let (machine, name, none) = (self.machine, BUNDLED[self.random.usize(..BUNDLED.len())], serde_json::json!([]));
        match self.kinds.pop().unwrap() {
            0 => {
                let turn = format!("{}ms", self.random.u8(5..20));
                self.policy("use priority");
                self.choose("priority", none);
                self.policy(&format!("set turn={turn}"));
                self.choose("priority", serde_json::json!([["turn", turn]]));
            }
            1 if self.chosen.len() > 1 => {
                self.policy("rollback");
                self.chosen.pop();
            }
            2 => {
                let keep = self.random.bool();
                self.policy(&format!("use {name} --trial 30ms {}", if keep { "--keep" } else { "" }));
                if keep {
                    self.choose(name, none);
                }
            }
            3 => machine.cugate(&format!("policy use {name} --trial 1h --keep")).start().wait_for_stderr("trying"),
            4 => self.policy(&format!("use {name} --shadow --trial 30ms")),
            5 => self.policy("use buggy.wasm"),
            6 => {
                save(machine, "good.wasm", &harmless("good"));
                self.policy("use good.wasm");
                self.choose("good", none.clone());
                save(machine, "good.wasm", &harmless("saved"));
                self.choose("saved", none);
            }
            7 => {
                let earlier = history(machine).into_iter().rev().find(|term| term["name"] != "buggy").unwrap();
                self.policy(&format!("use {:.12}", earlier["sha256"].as_str().unwrap()));
                self.choose(earlier["name"].as_str().unwrap(), none);
            }
            kind @ (8 | 9) => {
                let socket = machine.path("run/arbiter.sock");
                if kind == 8 {
                    lose_folder(machine)
                } else {
                    std::fs::remove_file(socket).unwrap()
                }
                wait_until("the folder", || machine.path("run/choice.json").exists());
            }
            _ => {
                self.policy(&format!("use {name}"));
                self.choose(name, none);
            }
        }
        self.assert_in_force();
    }

    #[track_caller]
    pub fn assert_in_force(&self) {
        let (name, settings) = self.chosen.last().unwrap();
        wait_until(&format!("{name} with {settings}"), || {
            let status = self.machine.status().unwrap_or_default();
            let (term, gpus) = (&status["term"], status["gpus"].as_array());
            let is_chosen = term["name"] == **name && term["settings"] == *settings && term["cause"] != "trial";
            let is_everywhere = |gpus: &Vec<Value>| gpus.iter().all(|gpu| gpu["policy"]["sha256"] == term["sha256"]);
            // Only a change that a user asks for is stored before it is told of.
            let stored = std::fs::read(self.machine.path("run/choice.json")).unwrap_or_default();
            let stored: Value = serde_json::from_slice(&stored).unwrap_or_default();
            let last = stored["history"].as_array().and_then(|history| history.last());
            is_chosen && gpus.is_some_and(is_everywhere) && last.is_some_and(|last| last["number"] == term["number"])
        });
    }
}

#[test]
fn through_every_kind_of_change_no_launch_is_lost_and_the_choice_holds() {
    let machine = machine();
    let mut operator = Operator::new(&machine, 1);
    let jobs = ["one", "two"].map(|name| start_job(&machine, name, ""));
    for round in 0..2 * KINDS {
        operator.change();
        if round % 8 == 7 {
            operator.crash_arbiter();
        }
    }
    jobs.into_iter().for_each(|job| drop(job.succeeds()));
}
