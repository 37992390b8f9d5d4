//! How other threads reach the scheduling thread.

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

use crate::swap::Loaded;

pub(crate) enum Letter {
    Stop,
    Loaded(Box<Loaded>),
}

#[derive(Clone)]
pub struct Mailbox {
    letters: mpsc::Sender<Letter>,
    pub(crate) flag: Arc<OwnedFd>,
}

impl Mailbox {
    pub(crate) fn new() -> rustix::io::Result<(Self, mpsc::Receiver<Letter>)> {
        let (letters, receiver) = mpsc::channel();
        Ok((Self { letters, flag: Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?) }, receiver))
    }

    /// An arbiter that has ended needs no telling.
    pub(crate) fn post(&self, letter: Letter) {
        let _ = self.letters.send(letter);
        let _ = rustix::io::write(&self.flag, &1u64.to_ne_bytes());
    }

    /// Makes the arbiter let everything run, finish its trace and return.
    pub fn stop(&self) {
        self.post(Letter::Stop);
    }
}
