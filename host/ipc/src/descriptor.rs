//! A descriptor in somebody else's process. The application may close it and reuse its number, so
//! we keep it out of the way and check what it refers to before each use.

use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use rustix::fs::fstat;

/// Within the kernel's first table of 64: growing that stalls a process with threads for over 10 ms.
const OUT_OF_THE_WAY: RawFd = 56;

pub struct Descriptor {
    number: RawFd,
    identity: (u64, u64),
}

impl Descriptor {
    pub fn adopt(descriptor: OwnedFd) -> io::Result<Self> {
        let moved = rustix::io::fcntl_dupfd_cloexec(&descriptor, OUT_OF_THE_WAY).unwrap_or(descriptor);
        let file = fstat(&moved)?;
        Ok(Self { number: moved.into_raw_fd(), identity: (file.st_dev, file.st_ino) })
    }

    pub fn get(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: a closed number only makes `fstat` fail, and then it is not used.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.number) };
        fstat(descriptor).is_ok_and(|file| (file.st_dev, file.st_ino) == self.identity).then_some(descriptor)
    }

    pub fn close(&self) {
        if self.get().is_some() {
            // SAFETY: it is still ours, and `get` refuses it from now on.
            unsafe { rustix::io::close(self.number) };
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.close();
    }
}

impl io::Read for &Descriptor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self.get().ok_or(io::ErrorKind::NotConnected)?, buffer)?)
    }
}
