//! The core, driven in virtual time.

mod order;
mod pacer;
mod properties;
mod rig;
mod succession;
mod watchdog;
