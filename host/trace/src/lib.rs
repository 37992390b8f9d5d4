//! Traces: Chrome trace JSON, which Perfetto opens.
#![forbid(unsafe_code)]

mod record;

pub use record::{Record, Timing};
