//! The steward over real engines, with native policies that fail when a hint says so.

use std::sync::Arc;

use cugate_core::*;
use cugate_engine::{Engine, Output};
use cugate_ipc::history::{Cause, Ending};
use cugate_ipc::page::SharedPage;
use cugate_wasm::{Limits, Loader};

use crate::{Code, Fleet, History, Steward};

/// Closes every job. It faults while the hint `fail` names it, and at each synchronize.
struct Fragile(Description);

impl Policy for Fragile {
    fn description(&self) -> &Description {
        &self.0
    }

    fn sha256(&self) -> &str {
        &self.0.name
    }

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        Ok(())
    }

    fn call(&mut self, _: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        match hook {
            Hook::JobJoined(job) => {
                actions.extend([Action::SetJobMode(job.id, Mode::Closed), Action::Log(self.0.name.clone())])
            }
            Hook::Hint { value, .. } if value.contains(&self.0.name) => {
                return Err(Fault(format!("{} broke", self.0.name)));
            }
            Hook::Synchronized { .. } => return Err(Fault("a slip".into())),
            _ => {}
        }
        Ok(true)
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(Vec::new())
    }
}

fn code(name: &str) -> Code {
    let settings = vec![Setting { key: "k".into(), ..Default::default() }];
    let description = Description { name: name.into(), settings, ..Default::default() };
    Code::new(description.clone(), name.into(), move || Box::new(Fragile(description.clone())))
}

fn steward(history: History) -> Steward {
    let loader = Loader::new(Vec::new(), Limits::default(), None);
    Steward::new(Placement::Shared, Rules::default(), loader, history, drop)
}

struct Rig {
    steward: Steward,
    engines: Vec<Engine>,
    now: Nanos,
}

impl Rig {
    /// Two GPUs with a job each, under the policy `a`.
    fn new() -> Self {
        let mut rig = Self { steward: steward(History::default()), engines: Vec::new(), now: 0 };
        rig.steward.start(code("a").term(Cause::Start, "a".into(), false, Vec::new()), code("a"));
        (0..2).for_each(|_| rig.add_gpu());
        rig
    }

    fn add_gpu(&mut self) {
        let mut engine = Engine::new(Device::default(), Placement::Shared, Rules::default(), true);
        self.with(|steward, fleet| steward.attach(fleet, &mut engine)).unwrap();
        let job = Job { id: 1, ..Job::default() };
        let client = Client { id: 1, job: 1, name: String::new(), pid: 0, mps: false };
        engine.join(self.now, job, client, Arc::new(SharedPage::create("test").unwrap().0), true);
        self.engines.push(engine);
    }

    fn with<T>(&mut self, step: impl FnOnce(&mut Steward, &mut Fleet) -> T) -> T {
        step(&mut self.steward, &mut Fleet { now: self.now, engines: self.engines.iter_mut().collect() })
    }

    fn change(&mut self, cause: Cause, name: &str, pinned: bool, setting: &str) -> bool {
        let term = code(name).term(cause, name.into(), pinned, vec![("k".into(), setting.into())]);
        self.with(|steward, fleet| steward.change(fleet, term, code(name), true)).is_ok()
    }

    fn choose(&mut self, names: &str) {
        names.chars().for_each(|name| assert!(self.change(Cause::Use, &name.to_string(), false, "")));
    }

    fn roll_back(&mut self) -> bool {
        self.steward.history().rollback().is_some_and(|term| {
            let code = code(&term.name);
            self.with(|steward, fleet| steward.change(fleet, term, code, false)).is_ok()
        })
    }

    /// Makes the policies of these names fault on one GPU, from now on.
    fn spoil(&mut self, gpu: usize, names: &str) {
        self.engines[gpu].handle(self.now, Event::Hint { job: 1, key: "fail".into(), value: names.into() });
        self.with(Steward::review);
    }

    fn slip(&mut self, times: usize) {
        (0..times).for_each(|_| self.engines[0].handle(self.now, Event::Synchronized { client: 1, thread: 0 }));
        self.with(Steward::review);
    }

    /// The policy in force, on which the history and every GPU must agree.
    #[track_caller]
    fn in_force(&self) -> Option<&str> {
        let term = self.steward.in_force();
        for engine in &self.engines {
            let status = engine.status(self.now);
            assert_eq!(engine.scheduler().term(), term.map(|term| term.number));
            assert_eq!((status.policy.ejected, status.jobs[0].mode == Mode::Open), (term.is_none(), term.is_none()));
        }
        term.map(|term| &*term.name)
    }
}

#[test]
fn an_ejection_on_one_gpu_brings_the_last_good_policy_back_on_all_and_opens_nothing() {
    let mut rig = Rig::new();
    assert!(rig.change(Cause::Use, "b", false, "mine"));
    rig.choose("c");
    rig.engines.iter_mut().for_each(|engine| engine.outputs.clear());
    rig.spoil(1, "c");
    assert_eq!((rig.in_force(), rig.steward.fallbacks()), (Some("b"), 1));
    assert_eq!(rig.steward.history().fallback_from().unwrap().health.faults, 3);
    for engine in &rig.engines {
        assert_eq!(engine.status(0).policy.settings["k"], "mine");
        let is_mode = |it: &Output| matches!(it, Output::Decision(_, cugate_trace::Record::Mode { .. }));
        assert!(!engine.outputs.iter().any(is_mode), "a mode changed");
    }
    let policy = rig.engines[1].status(0).policy;
    let previous = policy.previous.unwrap();
    assert_eq!((policy.last_fault, policy.log, policy.health.faults), (None, vec!["b".into()], 0));
    assert!(previous.ejected && previous.last_fault.unwrap().contains("c broke") && previous.log == ["c"]);
}

#[test]
fn fallbacks_that_fail_too_are_passed_over_until_none_is_left() {
    let mut rig = Rig::new();
    rig.choose("bcd");
    rig.spoil(0, "b");
    rig.spoil(1, "cd");
    assert_eq!(rig.in_force(), Some("a"));
    rig.spoil(1, "a");
    rig.add_gpu();
    assert_eq!(rig.in_force(), None);
    rig.choose("e");
    assert_eq!(rig.in_force(), Some("e"));
}

#[test]
fn untested_changes_do_not_push_out_a_policy_that_has_run_and_one_that_was_rolled_back_comes_last() {
    let mut rig = Rig::new();
    rig.engines[0].handle(0, Event::QueueOpened { queue: 1, client: 1, thread: 0, cuda_priority: 0 });
    rig.engines[0].handle(0, Event::Completed { queue: 1, launches: 1, gpu_time: 1, through: 0 });
    rig.choose("bcdefghi");
    rig.spoil(0, "bcdefghi");
    assert_eq!(rig.in_force(), Some("a"));
    rig.choose("xy");
    assert!(rig.roll_back());
    rig.slip(3);
    assert_eq!(rig.in_force(), Some("a"));
}

#[test]
fn a_pin_falls_back_on_other_settings_but_not_on_other_content() {
    let mut rig = Rig::new();
    assert!(rig.change(Cause::Use, "b", false, "good") && rig.change(Cause::Set, "b", true, "bad"));
    rig.slip(3);
    assert_eq!((rig.in_force(), &*rig.engines[1].status(0).policy.settings["k"]), (Some("b"), "good"));
    rig.slip(3);
    assert_eq!(rig.in_force(), None);
}

#[test]
fn a_policy_that_ended_in_trouble_is_the_last_resort_but_an_old_fault_is_forgiven() {
    for (wait, expected) in [(SECOND, "a"), (61 * SECOND, "b")] {
        let mut rig = Rig::new();
        rig.choose("b");
        rig.slip(1);
        rig.now += wait;
        rig.choose("c");
        rig.spoil(0, "c");
        assert_eq!(rig.in_force(), Some(expected));
    }
}

#[test]
fn each_rollback_goes_further_back_past_trials_and_ejections() {
    let mut rig = Rig::new();
    rig.choose(&format!("b{}d", "c".repeat(120)));
    rig.slip(3);
    assert!(rig.change(Cause::Trial, "e", true, ""));
    rig.slip(3);
    assert_eq!(rig.in_force(), Some("c"));
    for expected in ["b", "a"] {
        assert!(rig.roll_back());
        assert_eq!(rig.in_force(), Some(expected));
    }
    assert!(!rig.roll_back());
}

#[test]
fn a_trial_with_a_fault_is_not_kept_and_many_trials_lose_nothing() {
    let mut rig = Rig::new();
    rig.choose("b");
    for _ in 0..120 {
        assert!(rig.change(Cause::Trial, "c", false, ""));
        rig.slip(1);
        rig.with(|steward, fleet| steward.end_trial(fleet, Ending::TrialOver, true, true));
        assert_eq!(rig.in_force(), Some("b"));
    }
    assert_eq!(rig.steward.history().terms().len(), 100);
    rig.spoil(0, "b");
    assert_eq!(rig.in_force(), Some("a"));
}

#[test]
fn the_next_steward_goes_on_with_the_choice_and_not_with_a_trial_or_lost_content() {
    let mut rig = Rig::new();
    rig.choose("b");
    assert!(rig.change(Cause::Trial, "c", false, ""));
    for (lost, expected) in [("", Some("b")), ("b", Some("a")), ("ab", None)] {
        let mut next = steward(rig.steward.history().clone());
        next.resume(|term| if lost.contains(&term.name) { Err("gone".into()) } else { Ok(code(&term.name)) });
        assert_eq!(next.in_force().map(|term| &*term.name), expected, "without {lost}");
        let (trial, fleet) =
            (code("d").term(Cause::Trial, "d".into(), false, Vec::new()), &mut Fleet { now: 0, engines: Vec::new() });
        if expected.is_some() {
            next.change(fleet, trial, code("d"), true).unwrap();
            next.end_trial(fleet, Ending::TrialOver, false, true);
            assert_eq!(next.history().fallback_from().is_some(), lost == "b");
        }
        let mut later = steward(next.history().clone());
        later.resume(|term| Ok(code(&term.name)));
        assert_eq!(later.in_force().unwrap().name, "b", "after the loss of {lost}");
    }
    rig.steward.forget();
    let mut next = steward(rig.steward.history().clone());
    next.resume(|term| Ok(code(&term.name)));
    assert!(next.in_force().is_none() && next.history().rollback().is_none() && next.history().find("b").is_ok());
}

#[test]
fn whatever_happens_every_gpu_runs_what_the_history_says() {
    for seed in 0..200 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new());
        for _ in 0..60 {
            let (name, gpu) = (random.char('a'..='g').to_string(), random.usize(..rig.engines.len()));
            let before = rig.steward.history().current().unwrap().clone();
            let step = random.u8(..9);
            match step {
                0..=2 => {
                    let cause = if step == 0 { Cause::Trial } else { Cause::Use };
                    if !rig.change(cause, &name, random.u8(..5) == 0, &random.u8(..2).to_string()) {
                        let current = rig.steward.history().current().unwrap();
                        assert_eq!((current.number, &current.ending), (before.number, &before.ending), "seed {seed}");
                    }
                }
                3 => drop(rig.roll_back()),
                4 => rig.with(|steward, fleet| steward.end_trial(fleet, Ending::TrialOver, random.bool(), true)),
                5 => rig.slip(random.usize(1..4)),
                6 => rig.spoil(gpu, &format!("{name}{}", before.name)),
                7 => rig.now += random.u64(..90 * SECOND),
                _ if rig.engines.len() < 4 => rig.add_gpu(),
                _ => rig.spoil(gpu, ""),
            }
            let in_force = rig.in_force();
            if before.pinned && before.cause != Cause::Trial && step > 3 {
                assert!(in_force.is_none_or(|name| name == before.name), "seed {seed} left a pin");
            }
        }
    }
}
