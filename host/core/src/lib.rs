//! The scheduler state machine for one GPU.
//!
//! It does no I/O and reads no clock: [`Event`]s and the time go into a [`Scheduler`], which consults
//! a [`Policy`], and [`Decision`]s come out.
#![forbid(unsafe_code)]

mod attributes;
pub mod cap;
mod cause;
mod event;
mod hints;
mod meter;
pub mod pacer;
mod policy;
mod progress;
pub mod remedy;
mod requests;
pub mod residency;
mod scheduler;
pub mod shadow;
pub mod status;
mod stay;
pub mod tenure;
pub mod text;
mod timers;
mod types;
pub mod units;
mod watchdog;
mod world;

pub use cause::Cause;
pub use event::{Decision, Event, Notice};
pub use hints::Hints;
pub use policy::{Action, Fault, Hook, Policy, StartError};
pub use scheduler::{Candidate, Metrics, Scheduler};
pub use types::*;
