//! The core, driven in virtual time.

mod graph;
mod order;
mod pacer;
mod properties;
mod rig;
mod succession;
mod watchdog;
