//! What a scenario does by itself, for which no policy is to blame.

use cugate_core::{Action, Description, Fault, Hook, Nanos, Policy, Rules, Setup, StartError};
use cugate_simulate::{Outcome, Run, Scenario};

/// Leaves everything open. Unlike `passthrough` it needs no loader, whose pin and limits are for another policy.
#[derive(Default)]
struct Unscheduled(Description);

impl Policy for Unscheduled {
    fn description(&self) -> &Description {
        &self.0
    }

    fn sha256(&self) -> &str {
        ""
    }

    fn start(&mut self, _: Nanos, _: &Setup, _: &mut Vec<Action>) -> Result<(), StartError> {
        Ok(())
    }

    fn call(&mut self, _: Nanos, _: Hook<'_>, _: &mut Vec<Action>) -> Result<bool, Fault> {
        Ok(true)
    }

    fn save(&mut self, _: Nanos) -> Result<Vec<u8>, Fault> {
        Ok(Vec::new())
    }
}

pub fn run(scenario: &Scenario, rules: Rules) -> Result<Outcome, StartError> {
    let policy = || Box::<Unscheduled>::default() as _;
    Run { scenario, rules, policy: &policy, settings: &Vec::new(), timeline: None, timed: false }.run()
}
