//! Traces: Chrome trace JSON, which Perfetto opens.
//!
//! A trace is an array with one event on each line. Every line after the first event *starts* with its
//! comma, so several processes can append to one file, and it can be cut after any line.
#![forbid(unsafe_code)]

mod decode;
mod encode;
mod file;
mod gauges;
mod name;
mod read;
mod record;
mod reservation;
mod split;
mod writer;

pub use file::{finish, mark_cut, reserve, set_aside};
pub use gauges::Gauges;
pub use name::display_name;
pub use read::{MAX_SIZE, ReadError, Reader, Trace, open, read};
pub use record::{Reason, Record, Refuser, Timing};
pub use reservation::{FileKind, Keep, Reservation};
pub use writer::Writer;

/// The version of the format. Fields and kinds of event may be added without raising it.
pub const VERSION: u64 = 1;
