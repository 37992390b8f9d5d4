//! Device memory: the job's account of it, and its cap.

pub mod allocations;
pub mod charge;
