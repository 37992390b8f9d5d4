//! Machinery that the bundled policies share.
//!
//! A *member* is whatever a policy sets the mode of: a job, or a queue. Every event costs O(log n) in the number of
//! members, plus the modes that it changes, and no timer is left set once nobody waits. Only the search for stuck
//! queues, on its own timer, visits them all.
#![forbid(unsafe_code)]

mod admission;
mod alarms;
#[cfg(any(test, feature = "fake-host"))]
pub mod fake;
mod line;
mod modes;
mod patience;
mod presence;
mod ranks;
mod relief;
#[cfg(test)]
mod tests;
mod turns;

pub use admission::{Admission, Sizing, WHOLE_GPU};
pub use alarms::{Alarms, Token};
#[cfg(not(any(test, feature = "fake-host")))]
pub use cugate_sdk::{host, residency};
#[cfg(any(test, feature = "fake-host"))]
pub use fake::{host, residency};
pub use modes::{Members, Modes};
pub use patience::{PATIENCE, read_patience};
pub use ranks::{LINGER, MIN_SHARE, MPS_TURN, PERIOD, Rank, Ranks, TURN, Tuning, WELL_USED};
pub use rustc_hash::FxHashMap as Map;

/// A job or queue id.
pub type Id = u32;
