//! The scheduler state machine for one GPU.
//!
//! It does no I/O and reads no clock: [`Event`]s and the time go into a [`Scheduler`], which consults
//! a [`Policy`], and [`Action`]s come out.
#![forbid(unsafe_code)]

mod event;
mod policy;
pub mod status;
pub mod text;
mod types;
pub mod units;

pub use event::{Action, Event, Notice};
pub use policy::{Fault, Hook, Policy, Request, StartError};
pub use types::*;
