//! A policy whose calls show how far a run has got, and what they cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use cugate_core::{Action, Description, Fault, Hook, Nanos, Pairs, Policy, Rules, Setup, StartError};
use cugate_recording::Recorder;
use cugate_simulate::{Outcome, Run, Scenario};
use cugate_trace::Record;
use cugate_wasm::WasmPolicy;

use super::settings::declares;
use crate::progress::Runs;

/// A policy as it is to be run.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub policy: &'a WasmPolicy,
    pub settings: &'a Pairs,
    pub rules: Rules,
    /// Whether to fill in [`Outcome::cost`].
    pub timed: bool,
    /// Where to add up the calls of its hooks.
    pub calls: Option<&'a Arc<Calls>>,
    pub recorder: Option<&'a Recorder>,
}

#[derive(Default)]
pub struct Calls {
    pub count: AtomicU64,
    pub time: AtomicU64,
}

impl Subject<'_> {
    /// Those of the scenario's settings that the policy has, and then its own, which therefore win.
    pub fn settings_in(&self, scenario: &Scenario) -> Pairs {
        let known = scenario.settings.iter().filter(|(key, _)| declares(self.policy.description(), key));
        known.chain(self.settings).cloned().collect()
    }

    /// Counts as one run of `progress`.
    pub fn run(
        &self,
        scenario: &Scenario,
        progress: &Runs,
        timeline: Option<&mut dyn FnMut(Record)>,
    ) -> Result<Outcome, StartError> {
        let (step, reached) = (scenario.duration() / Runs::STEPS, AtomicU64::new(0));
        let gauge = Arc::new(Gauge { progress: progress.clone(), step, reached });
        let watched = || {
            let (policy, gauge, calls) = (self.policy.duplicate(), gauge.clone(), self.calls.cloned());
            let watched: Box<dyn Policy> = Box::new(Watched { policy, gauge, calls });
            match self.recorder {
                Some(recorder) => recorder.wrap(watched),
                None => watched,
            }
        };
        let (rules, settings, timed) = (self.rules, &self.settings_in(scenario), self.timed);
        let timeline = timeline.map(|sink| sink as _);
        let outcome = Run { scenario, rules, policy: &watched, settings, timeline, timed }.run();
        gauge.reach(Runs::STEPS);
        outcome
    }
}

/// The steps of one run, which its reloads share.
struct Gauge {
    progress: Runs,
    step: Nanos,
    reached: AtomicU64,
}

impl Gauge {
    fn reach(&self, steps: u64) {
        let (steps, before) = (steps.min(Runs::STEPS), self.reached.load(Relaxed));
        if steps > before {
            self.reached.store(steps, Relaxed);
            self.progress.advance(steps - before);
        }
    }
}

struct Watched {
    policy: WasmPolicy,
    gauge: Arc<Gauge>,
    calls: Option<Arc<Calls>>,
}

impl Policy for Watched {
    fn description(&self) -> &Description {
        self.policy.description()
    }

    fn sha256(&self) -> &str {
        self.policy.sha256()
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        self.policy.start(now, setup, actions)
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.gauge.reach(now / self.gauge.step);
        let Some(calls) = &self.calls else { return self.policy.call(now, hook, actions) };
        let began = Instant::now();
        let answer = self.policy.call(now, hook, actions);
        calls.time.fetch_add(began.elapsed().as_nanos() as Nanos, Relaxed);
        calls.count.fetch_add(1, Relaxed);
        answer
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.policy.save(now)
    }
}
