//! Runs a policy on a scenario in virtual time: the production scheduler, between modelled clients and modelled GPUs.
//!
//! The same scenario, policy and settings always give the same [`Outcome`].
#![forbid(unsafe_code)]

mod machine;
mod messages;
mod outcome;
mod run;
mod scenario;
mod tally;
mod verdict;

pub use outcome::{Cost, GpuOutcome, Outcome, StreamOutcome};
pub use run::{Run, alone};
pub use scenario::{BUILT_IN, Scenario, ScenarioError};
pub use verdict::Verdict;
