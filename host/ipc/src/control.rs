//! Commands to the arbiter.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use crate::frame;
use crate::message::{Command, Reply, Role, Status};
use crate::runtime::{Runtime, greet};

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no arbiter is running in {0}; start a job with `cugate run`, or run `cugate serve`")]
    NotRunning(PathBuf),
    #[error("the arbiter in {0} does not answer; if it is stopped, continue it or end it")]
    Silent(PathBuf),
    #[error(
        "cannot use the arbiter in {0}: {1}; ask its operator for access, or set CUGATE_DIR to a folder of your own"
    )]
    Unusable(PathBuf, io::Error),
    #[error("{}", cugate_core::text::block(.0))]
    Refused(String),
}

fn classify(runtime: &Runtime, error: io::Error) -> Error {
    use io::ErrorKind::*;
    let path = runtime.path.clone();
    match error.kind() {
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => Error::NotRunning(path),
        WouldBlock | TimedOut => Error::Silent(path),
        _ => Error::Unusable(path, error),
    }
}

/// Opens a connection in any role but a client's, and gives the first reply.
pub fn open(runtime: &Runtime, role: Role) -> Result<(UnixStream, Reply), Error> {
    // Loading a policy may mean a long compile, which the arbiter bounds itself.
    let timeout = (!matches!(role, Role::Command(Command::UsePolicy { .. }))).then_some(REPLY_TIMEOUT);
    let exchange = || {
        let mut socket = runtime.connect()?;
        greet(&socket, role, None)?;
        socket.set_read_timeout(timeout)?;
        let reply = frame::read(&mut socket)?;
        socket.set_read_timeout(None)?;
        Ok((socket, reply))
    };
    match exchange().map_err(|error| classify(runtime, error))? {
        (_, Reply::Refused(why)) => Err(Error::Refused(why)),
        answered => Ok(answered),
    }
}

pub fn send(runtime: &Runtime, command: Command) -> Result<Reply, Error> {
    Ok(open(runtime, Role::Command(command))?.1)
}

pub fn status(runtime: &Runtime) -> Result<Status, Error> {
    match send(runtime, Command::Status)? {
        Reply::Status(status) => Ok(status),
        _ => Err(Error::Refused("the arbiter did not answer with a status".into())),
    }
}
