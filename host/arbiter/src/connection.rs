//! One peer's socket, which never makes us wait.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;

use cugate_core::JobId;
use cugate_ipc::frame;
use cugate_ipc::message::Reply;
use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};

use crate::clients::Membership;

/// A peer that leaves this much unread is dropped.
const MAX_UNSENT: usize = 1 << 20;

/// Doubles as the client's id.
pub type ConnectionId = u32;

pub enum Stage {
    /// Its greeting is yet to come.
    New,
    /// It gets one reply, and nothing more that it says counts.
    Command,
    Runner(JobId),
    Client(Membership),
}

pub struct Connection {
    pub socket: UnixStream,
    pub pid: u32,
    pub user: u32,
    pub stage: Stage,
    pub unread: Vec<u8>,
    /// The descriptor that came with the greeting.
    pub page: Option<File>,
    unsent: Vec<u8>,
}

impl Connection {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        let (pid, user) = cugate_ipc::runtime::peer(&socket)?;
        Ok(Self { socket, pid, user, stage: Stage::New, unread: Vec::new(), page: None, unsent: Vec::new() })
    }

    pub fn job(&self) -> Option<JobId> {
        match &self.stage {
            Stage::Runner(job) | Stage::Client(Membership { job, .. }) => Some(*job),
            Stage::New | Stage::Command => None,
        }
    }

    /// Reads once, so that no peer can hog us. False means that the connection is over.
    pub fn receive(&mut self, scratch: &mut [u8]) -> bool {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let received = net::recvmsg(&self.socket, &mut [IoSliceMut::new(scratch)], &mut control, flags);
        if let (Stage::New, Some(RecvAncillaryMessage::ScmRights(mut files))) = (&self.stage, control.drain().next()) {
            self.page = files.next().map(File::from);
        }
        match received {
            Ok(received) => {
                self.unread.extend(&scratch[..received.bytes]);
                received.bytes > 0
            }
            Err(error) => matches!(error, Errno::AGAIN | Errno::INTR),
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Queues a reply, and says whether there was room.
    pub fn queue(&mut self, reply: &Reply) -> bool {
        let room = self.unsent.len() < MAX_UNSENT;
        if room {
            frame::encode(reply, &mut self.unsent);
        }
        room
    }

    /// Sends what the socket takes, and says whether more remains.
    pub fn flush(&mut self) -> bool {
        match net::send(&self.socket, &self.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) => drop(self.unsent.drain(..sent)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // Reading will find the end.
            Err(_) => self.unsent.clear(),
        }
        !self.unsent.is_empty()
    }
}
