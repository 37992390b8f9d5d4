//! The core, driven in virtual time.

mod pacer;
mod properties;
mod rig;
mod succession;
mod watchdog;
