//! One GPU's scheduler, wired to its clients: their reports go in, and decisions go into their pages.
//!
//! The preloaded library calls it directly, and the arbiter calls it with what comes over its socket.
#![forbid(unsafe_code)]

mod engine;
mod rivalry;
mod timed;
mod trial;
mod whereabouts;

pub use engine::{Engine, Output};
pub use timed::bounded;
pub use trial::trial;
pub use whereabouts::tell_whereabouts;
