//! The parts of the CUDA driver API and of CUPTI that cugate calls, loaded at run time.

#[macro_use]
mod table;

pub mod cupti;
mod driver;
pub mod graph;
mod types;

pub use driver::{Driver, LIBRARY};
pub use types::*;
