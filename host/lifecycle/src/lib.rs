//! The life cycle of a placement's policy: what was asked for, what runs, what ran before, and why each changed.
//!
//! The arbiter and the library each have one [`Steward`], and lend it their engines for each step.
#![forbid(unsafe_code)]

mod code;
mod history;
mod steward;
#[cfg(test)]
mod tests;
mod watches;

pub use code::{Code, cannot_load, source_of};
pub use history::History;
pub use steward::{Fleet, Steward};
pub use watches::{Saved, Watch};
