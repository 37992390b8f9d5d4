//! Locks on a file's bytes, which belong to one opening of it and which the kernel drops however their owner ends.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

pub fn lock(file: &File, command: i32, kind: i32, bytes: Range<usize>) -> Option<i32> {
    let (l_start, l_len) = (bytes.start as i64, bytes.len() as i64);
    let mut lock = libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start, l_len, l_pid: 0 };
    // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock.l_type.into())
}

/// Whether another opening has a lock on any of them.
pub fn is_taken(file: &File, bytes: Range<usize>) -> bool {
    lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, bytes).is_some_and(|kind| kind != libc::F_UNLCK)
}
