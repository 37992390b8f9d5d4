//! The shared placement: one process that schedules every client that joins, with a policy instance per GPU.
//!
//! One thread does all the scheduling and never waits for a client.
#![forbid(unsafe_code)]

mod access;
mod arbiter;
mod clients;
mod commands;
mod connection;
mod folder;
mod gpus;
mod jobs;
mod mailbox;
mod swap;

use std::path::PathBuf;

use cugate_core::{Pairs, Rules};
use cugate_wasm::{Loader, Source};

pub use access::Access;
pub use arbiter::Arbiter;
pub use mailbox::Mailbox;

#[derive(Clone)]
pub struct Options {
    pub policy: Source,
    pub settings: Pairs,
    pub loader: Loader,
    pub rules: Rules,
    pub access: Access,
    pub trace: Option<PathBuf>,
    /// Started by `cugate run`: it leaves when idle, and makes way for `cugate serve`.
    pub automatic: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an arbiter is already running in {0}; change its policy with `cugate policy use`, or end it first")]
    AlreadyRunning(PathBuf),
    #[error("cannot use {0} as the runtime folder: {1}; set CUGATE_DIR to a folder that only you can write")]
    Folder(PathBuf, std::io::Error),
    #[error("cannot write the trace {0}: {1}; give a path in a folder that you can write")]
    Trace(PathBuf, std::io::Error),
    #[error("{0}")]
    Policy(String),
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        Self::System(error.into())
    }
}
