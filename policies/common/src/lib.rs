//! Machinery that the bundled policies share.
//!
//! A *member* is whatever a policy sets the mode of: a job, or a queue. Every event costs O(log n) in the number of
//! members, plus the modes that it changes, and no timer is left set once nobody waits.
#![forbid(unsafe_code)]

mod admission;
mod alarms;
mod modes;
mod presence;
mod ranks;
mod relief;
mod turns;

pub use admission::{Admission, Sizing, WHOLE_GPU};
pub use alarms::{Alarms, Token};
pub use modes::{Members, Modes};
pub use ranks::{LINGER, MIN_SHARE, PERIOD, Rank, Ranks, TURN, Tuning, WELL_USED};
pub use rustc_hash::FxHashMap as Map;

/// A job or queue id.
pub type Id = u32;
