//! Device memory: the job's account of it, and its cap.

pub mod allocations;
pub mod arrays;
pub mod budget;
pub mod budgets;
pub mod charge;
pub mod graphs;
pub mod kernels;
pub mod meter;
mod overhead;
pub mod pools;
mod reserve;
