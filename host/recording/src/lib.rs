//! Recordings of a policy's inputs and answers. docs/recording.md gives the format.
//!
//! A [`Recorder`] wraps policies and gathers *blocks* in memory. A [`Writer`] puts those in a file of bounded size, and
//! a [`Courier`] takes them to a writer in another process. An instance's inputs are cut into *stretches*, each of which
//! opens with a briefing of the live state, so that it can be replayed when those before it are gone.
#![forbid(unsafe_code)]

mod briefing;
mod codec;
mod courier;
mod effects;
mod frame;
mod input;
mod read;
mod recorder;
mod replay;
mod store;
mod tape;
mod thinning;
mod writer;

use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use courier::{Collector, Courier};
pub use cugate_trace::Keep;
pub use effects::Decided;
pub use frame::{About, Losses};
pub use input::{Answer, Head, Input, Outcome, Step};
pub use read::{Instance, Part, ReadError, Recording};
pub use recorder::Recorder;
pub use replay::{Contender, Failure, Parting, ReplayError, Replayed, replay};
pub use writer::{Order, Reserved, Writer};

/// The version of the format.
pub const VERSION: u32 = 1;
/// The bounds that a recording's size can be given.
pub const SIZES: RangeInclusive<u64> = 64 << 10..=4 << 30;
pub const DEFAULT_SIZE: u64 = 256 << 20;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
