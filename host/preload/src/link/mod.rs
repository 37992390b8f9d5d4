//! The way to the scheduler of one GPU, which is embedded in this process or in the arbiter.

mod channel;
pub mod client;
mod embedded;
pub mod gpus;
pub mod line;
pub mod lodging;
mod policy;
mod remote;
mod roster;
mod summons;
pub mod tracer;
mod watchdog;
