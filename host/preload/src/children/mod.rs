//! Keeping the programs that this process starts in its job.
//!
//! All but [`bequest::note`] and [`command`] may run after `vfork` or in a signal handler, so they allocate nothing and
//! take no lock.

pub mod bequest;
pub mod command;
pub mod environment;
mod program;
mod restore;
