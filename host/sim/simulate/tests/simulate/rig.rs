//! Runs a scenario under a closure.

use std::sync::{Arc, Mutex};

use cugate_core::*;
use cugate_simulate::{Outcome, Run, Scenario};
use cugate_trace::Record;

type Answer = Result<bool, Fault>;

/// Its closure gets the UUID of its GPU, the time and the hook.
struct Scripted<F> {
    description: Description,
    gpu: String,
    script: Arc<F>,
}

impl<F: Fn(&str, Nanos, Hook<'_>, &mut Vec<Action>) -> Answer + Send + Sync> Policy for Scripted<F> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn sha256(&self) -> &str {
        "0"
    }

    fn start(&mut self, _: Nanos, setup: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        self.gpu = setup.device.uuid.clone();
        Ok(())
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Answer {
        (self.script)(&self.gpu, now, hook, actions)
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(Vec::new())
    }
}

#[track_caller]
pub fn parse(text: &str) -> Scenario {
    Scenario::parse(&format!("version = 1\n{text}")).unwrap()
}

#[track_caller]
pub fn assert_refused(text: &str, parts: &[&str]) {
    let error = Scenario::parse(&format!("version = 1\n{text}")).unwrap_err().to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?} in: {error}");
}

pub fn run_with(
    scenario: &Scenario,
    timeline: Option<&mut dyn FnMut(Record)>,
    script: impl Fn(&str, Nanos, Hook<'_>, &mut Vec<Action>) -> Answer + Send + Sync + 'static,
) -> Outcome {
    let script = Arc::new(script);
    let policy =
        || Box::new(Scripted { description: Description::default(), gpu: String::new(), script: script.clone() }) as _;
    let (rules, timeline) = (Rules::default(), timeline.map(|timeline| timeline as _));
    Run { scenario, rules, policy: &policy, settings: &Vec::new(), timeline, timed: false }.run().unwrap()
}

/// Under a policy that does nothing.
pub fn run(scenario: &Scenario) -> Outcome {
    run_with(scenario, None, |_, _, _, _| Ok(true))
}

pub fn timeline(scenario: &Scenario) -> Vec<Record> {
    let mut records = Vec::new();
    run_with(scenario, Some(&mut |record| records.push(record)), |_, _, _, _| Ok(true));
    records
}

/// What `pick` makes of the hooks of a policy that does nothing.
pub fn heard<T: Send + 'static>(scenario: &Scenario, pick: fn(&str, Nanos, Hook<'_>) -> Option<T>) -> Vec<T> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = heard.clone();
    run_with(scenario, None, move |gpu, now, hook, _| {
        notes.lock().unwrap().extend(pick(gpu, now, hook));
        Ok(true)
    });
    std::mem::take(&mut heard.lock().unwrap())
}

pub fn requests(scenario: &Scenario) -> Vec<Request> {
    heard(scenario, |_, _, hook| if let Hook::RequestBegan(request) = hook { Some(request.clone()) } else { None })
}
