//! Running a scenario: under a policy, or each stream alone.

use std::time::Instant;

use cugate_core::{Nanos, Pairs, Policy, Rules, StartError};
use cugate_trace::Record;

use crate::machine::Cluster;
use crate::outcome::{Cost, Outcome, StreamOutcome};
use crate::scenario::Scenario;

/// One run of one policy.
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub rules: Rules,
    /// Makes the policy for each GPU in turn: at the start, and again for each of the scenario's reloads.
    pub policy: &'a dyn Fn() -> Box<dyn Policy>,
    pub settings: &'a Pairs,
    /// Is told everything that happens.
    pub timeline: Option<&'a mut dyn FnMut(Record)>,
    /// Whether to fill in [`Outcome::cost`].
    pub timed: bool,
}

impl Run<'_> {
    pub fn run(self) -> Result<Outcome, StartError> {
        let began = Instant::now();
        let mut cluster = Cluster::new(self.scenario, self.rules, self.timeline, self.timed);
        let mut installs: Vec<_> = self.scenario.reloads.iter().copied().chain([0]).collect();
        installs.sort_unstable();
        for at in installs.into_iter().filter(|at| *at < self.scenario.duration) {
            cluster.install(at, self.policy, self.settings)?;
        }
        let mut outcome = cluster.finish();
        outcome.cost = outcome.cost.map(|cost| Cost { elapsed_ns: began.elapsed().as_nanos() as Nanos, ..cost });
        Ok(outcome)
    }
}

/// What each stream achieves with its GPUs to itself and no policy, in the order of [`Outcome::streams`].
pub fn alone(scenario: &Scenario) -> Vec<StreamOutcome> {
    scenario.solos().flat_map(|solo| Cluster::new(&solo, Rules::default(), None, false).finish().streams).collect()
}
