//! The core, driven in virtual time.

mod properties;
mod rig;
mod succession;
mod watchdog;
