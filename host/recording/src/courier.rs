//! The way from the processes of a job to the one writer of its recording, over a socket with an abstract name.
//!
//! So the application never touches the disk, and no lock is shared between processes.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rustix::net::sockopt::socket_peercred;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{geteuid, getpid};

use crate::frame::{self, Frame};
use crate::lock;
use crate::recorder::Recorder;

/// How long a process waits for a collector that is stopped.
const SENDING: Duration = Duration::from_secs(1);
/// How long a collector waits for a process that is stopped.
const RECEIVING: Duration = Duration::from_secs(5);

/// Anybody can reach an abstract name, or take one that is free.
fn is_own_user(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid())
}

fn connect(name: &str) -> io::Result<UnixStream> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let socket = UnixStream::from(socket);
    // This bounds the connecting too.
    socket.set_write_timeout(Some(SENDING))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    if is_own_user(&socket) { Ok(socket) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub struct Collector {
    listener: UnixListener,
    name: String,
    size: u64,
}

impl Collector {
    /// `key` is unique on the machine, and `size` is the bound on the file.
    pub fn new(key: &str, size: u64) -> io::Result<Self> {
        let name = format!("cugate-recording-{key}");
        Ok(Self { listener: UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name, size })
    }

    /// What [`Courier::new`] takes.
    pub fn address(&self) -> String {
        format!("{}:{}", self.size, self.name)
    }

    /// Gives the recorder all that was sent before [`Self::stop`].
    pub fn run(&self, recorder: &Recorder) {
        while let Ok((socket, _)) = self.listener.accept() {
            if socket_peercred(&socket).is_ok_and(|peer| peer.pid == getpid()) {
                return;
            }
            if is_own_user(&socket) && socket.set_read_timeout(Some(RECEIVING)).is_ok() {
                let mut input = BufReader::new(socket);
                while let Ok(Some((Frame::Block(block), _))) = frame::read(&mut input) {
                    recorder.add_block(block);
                }
            }
        }
    }

    pub fn stop(&self) -> io::Result<()> {
        UnixStream::connect_addr(&self.listener.local_addr()?).map(drop)
    }
}

/// It holds no descriptor between flushes, since the application may close or reuse any.
pub struct Courier {
    name: String,
    pub recorder: Recorder,
    /// Held for the whole of a flush, which keeps blocks in order.
    sending: Mutex<()>,
}

impl Courier {
    pub fn new(address: &str) -> Option<Self> {
        let (size, name) = address.split_once(':')?;
        // A process id alone comes again, and is the same in several namespaces.
        let salt = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let recorder = Recorder::new(u64::from(std::process::id()) << 30 | u64::from(salt), size.parse().ok()?);
        Some(Self { name: name.into(), recorder, sending: Mutex::new(()) })
    }

    pub fn flush(&self) -> io::Result<()> {
        let _sending = lock(&self.sending);
        let blocks = self.recorder.take().blocks;
        if blocks.is_empty() {
            return Ok(());
        }
        let send = || {
            let mut socket = connect(&self.name)?;
            socket.write_all(&blocks.iter().map(|block| block.frame()).collect::<Vec<_>>().concat())?;
            // A forked child may have a copy of the descriptor.
            socket.shutdown(Shutdown::Write)
        };
        send().inspect_err(|_| self.recorder.break_off())
    }
}
