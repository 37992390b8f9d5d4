//! The core, driven in virtual time.

mod cap;
mod causes;
mod graph;
mod order;
mod pacer;
mod properties;
mod residency;
mod rig;
mod shadow;
mod succession;
mod watchdog;
