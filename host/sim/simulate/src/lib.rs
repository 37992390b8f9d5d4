//! Runs a policy on a scenario in virtual time: the production scheduler, between modelled clients and a modelled GPU.
//!
//! The same scenario, policy and settings always give the same [`Outcome`].
#![forbid(unsafe_code)]

mod machine;
mod messages;
mod outcome;
mod scenario;
mod verdict;

pub use machine::{Run, alone};
pub use outcome::{Cost, Outcome, StreamOutcome};
pub use scenario::{BUILT_IN, Scenario, ScenarioError};
pub use verdict::Verdict;
