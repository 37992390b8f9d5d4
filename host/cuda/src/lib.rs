//! The parts of the CUDA driver API, CUPTI and NVML that cugate calls, loaded at run time.

#[macro_use]
mod table;

pub mod cupti;
mod driver;
pub mod graph;
pub mod memory;
pub mod nvml;
mod types;

pub use driver::{Driver, LIBRARY};
pub use types::*;
