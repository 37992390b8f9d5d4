//! Commands to the arbiter.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use cugate_core::{Nanos, SECOND};
use rustix::event::{PollFd, PollFlags, poll};

use crate::frame;
use crate::message::{Command, Reply, Role, Status};
use crate::runtime::{Runtime, greet};

const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// During a long wait, the arbiter is asked this often whether it still runs.
const CHECK_PERIOD: Nanos = SECOND;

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
    open_with(runtime, role, None)
}

/// The same, and the arbiter gets this file with the greeting.
pub fn open_with(runtime: &Runtime, role: Role, file: Option<BorrowedFd>) -> Result<(UnixStream, Reply), Error> {
    // Loading a policy may mean a long compile, which the arbiter bounds itself.
    let is_slow = matches!(role, Role::Command(Command::Policy(_)));
    let connect = || runtime.connect().and_then(|socket| greet(&socket, role, file).map(|()| socket));
    let socket = connect().map_err(|error| classify(runtime, error))?;
    let reply = if is_slow { next(runtime, &socket) } else { read(runtime, &socket) }?;
    Ok((socket, reply))
}

/// Waits for a reply for as long as the arbiter shows that it runs.
pub fn next(runtime: &Runtime, socket: &UnixStream) -> Result<Reply, Error> {
    let comes = |within| poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&crate::timespec(within))) == Ok(1);
    while !comes(CHECK_PERIOD) {
        if let Err(silent @ Error::Silent(_)) = send(runtime, Command::Standing(0))
            && !comes(0)
        {
            return Err(silent);
        }
    }
    read(runtime, socket)
}

fn read(runtime: &Runtime, mut socket: &UnixStream) -> Result<Reply, Error> {
    let mut read = || {
        socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        let reply = frame::read(&mut socket)?;
        socket.set_read_timeout(None).map(|()| reply)
    };
    match read().map_err(|error| classify(runtime, error))? {
        Reply::Refused(why) => Err(Error::Refused(why)),
        reply => Ok(reply),
    }
}

pub fn send(runtime: &Runtime, command: Command) -> Result<Reply, Error> {
    Ok(open(runtime, Role::Command(command))?.1)
}

pub fn status(runtime: &Runtime) -> Result<Status, Error> {
    match send(runtime, Command::Status)? {
        Reply::Status(status) => Ok(*status),
        _ => Err(Error::Refused("the arbiter did not answer with a status".into())),
    }
}
