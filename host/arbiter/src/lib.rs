//! The shared placement: one process that schedules every client that joins, with a policy instance per GPU.
//!
//! One thread does all the scheduling and never waits for a client.
#![forbid(unsafe_code)]

mod access;
mod alarm;
mod arbiter;
mod caps;
mod commands;
mod connection;
mod connections;
mod dispatcher;
mod error;
mod folder;
mod gpus;
mod ids;
mod jobs;
mod journal;
mod mailbox;
mod membership;
mod options;
mod peers;
mod poller;
mod relay;
mod swapper;
#[cfg(test)]
mod tests;

pub use access::Access;
pub use arbiter::Arbiter;
pub use error::Error;
pub use mailbox::Mailbox;
pub use options::Options;
