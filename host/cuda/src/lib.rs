//! The part of the CUDA driver API that cugate calls, loaded at run time.

mod driver;
mod types;

pub use driver::{Driver, LIBRARY};
pub use types::*;
