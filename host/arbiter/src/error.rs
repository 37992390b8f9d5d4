//! Why an arbiter cannot start, or cannot go on.

use std::path::PathBuf;

use cugate_core::{remedy, text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an arbiter is already running in {0}; change its policy with `cugate policy use`, or end it first")]
    AlreadyRunning(PathBuf),
    #[error("cannot use {0} as the runtime folder: {1}; set CUGATE_DIR to a folder that only you can write")]
    Folder(PathBuf, std::io::Error),
    #[error("cannot write the trace {}: {}; {}", text::path(.0), .1, remedy::for_output(.1))]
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
