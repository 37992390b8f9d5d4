//! The machinery of the bundled policies, for yours.
//!
//! | you decide | use | it brings |
//! | --- | --- | --- |
//! | the rank and weight of each job | [`Ranking`], exported as [`Ranked`] | all of [`Ranks`], with no hook to write |
//! | the same, for jobs or queues, in your own hooks | [`Ranks`] | classes, turns, credit and the minimum share |
//! | nothing: queues go by CUDA priority | [`Streams`] | ranks for queues, and a way out for one that is stuck |
//! | the size of each launch | [`Sizing`], exported as [`Admission`] | a line of held launches |
//! | each mode | [`Modes`] | only safety from the watchdog, which all of the above have too |
//! | when something is due | [`Timer`], [`Alarms`] | timers without tokens |
//!
//! This is a whole policy, which runs the earliest deadline first and lets the other jobs take turns:
//!
//! ```
//! use cugate_sdk::parts::*;
//! use cugate_sdk::*;
//!
//! struct Earliest;
//!
//! impl Policy for Earliest {
//!     const NAME: &str = "earliest";
//!
//!     fn new(_: &Setup) -> Result<Self, String> {
//!         Ok(Self)
//!     }
//! }
//!
//! impl Ranking for Earliest {
//!     fn rank(&mut self, job: &JobState) -> Rank {
//!         job.deadline().map_or(0, least_first)
//!     }
//! }
//!
//! export!(Ranked<Earliest>);
//! # fn main() {}
//! ```
//!
//! A *member* is whatever a policy sets the mode of: a job, or a queue. Every event costs O(log n) in the number of
//! members, plus the modes that it changes, and no timer is left set once nobody waits. Only the search for stuck
//! queues, on its own timer, visits them all, unless a [`Ranking`] asks for that. A part that a policy does not use is
//! not in its binary.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod admission;
mod alarms;
mod jobs;
mod modes;
mod patience;
mod presence;
mod ranked;
mod ranking;
mod ranks;
mod relief;
mod streams;
mod tuning;
mod turns;

pub use admission::{Admission, Sizing, WHOLE_GPU};
pub use alarms::{Alarms, FIRST_TOKEN, Timer};
pub use jobs::{JobState, Jobs, OpenRequest};
pub use modes::{Members, Modes};
pub use patience::{PATIENCE, read_patience};
pub use ranked::Ranked;
pub use ranking::Ranking;
pub use ranks::{Rank, Ranks, least_first};
pub use streams::Streams;
pub use tuning::{LINGER, MIN_SHARE, MPS_TURN, PERIOD, TURN, Tuning, WELL_USED};

/// A hash map that is fast for ids, and has the same order in every run.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;

/// A job or queue id.
pub type Id = u32;
