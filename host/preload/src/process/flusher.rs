//! Threads that write traces and recordings.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use super::say::say;
use super::threads;

/// Calls `flush` over and over, and says whatever that gives.
///
/// Its thread has a table of descriptors to itself, so the application cannot close one under it and reuse the number.
/// That table has no standard error, and so another thread speaks for it. That one also takes over a panic,
/// since leaving the scheduler needs the arbiter's socket.
pub fn start(name: &str, flush: impl Fn() -> Option<String> + Send + 'static) -> io::Result<()> {
    let (sender, complaints) = mpsc::channel();
    threads::spawn("cugate-tell", move || {
        complaints.into_iter().for_each(say);
        panic!("a thread that writes a trace or a recording has failed");
    })?;
    threads::spawn(name, move || {
        // SAFETY: with this flag, nothing is closed for other threads, and this one has no descriptor yet. A kernel
        // before 5.9 refuses, and the table stays shared.
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
        let keep_flushing = || std::iter::repeat_with(flush).flatten().for_each(|it| drop(sender.send(it)));
        let _ = catch_unwind(AssertUnwindSafe(keep_flushing));
    })
}
