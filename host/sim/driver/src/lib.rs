//! A simulated `libcuda.so.1` over the virtual-time GPU model. See docs/simulated-gpu.md.
//!
//! `api` holds the exported functions. They check their arguments as the real driver does and turn
//! each into a `command`, which the `engine` runs against the wall clock whenever the process has
//! the GPU's `lease`.

#[macro_use]
mod entry;

mod allocations;
mod api;
mod arguments;
mod capture;
mod command;
mod driver;
mod engine;
mod error;
mod executable;
mod graph;
mod graph_memory;
mod green;
mod lease;
mod log;
mod pools;
mod streams;
mod table;
mod threads;
mod transfer;
mod usage;
