//! Our own use of the CUDA driver: GPUs, contexts, events, the gate and stream capture.

pub mod capture;
pub mod context;
pub mod driver;
pub mod gpu;
