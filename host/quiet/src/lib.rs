//! Writing from a thread of the application, whose signals are its own.
//!
//! A write to a pipe that nobody reads raises SIGPIPE. Growing any file past `ulimit -f` raises SIGXFSZ, even a file
//! in memory. Both go to the thread that made the call, and by default end the process.

use std::fmt::Display;
use std::io::{self, Write};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

const RAISED_BY_WRITES: [Signal; 2] = [Signal::SIGPIPE, Signal::SIGXFSZ];

/// Runs `body` so that its writes give an error and no signal. Dispositions, the mask and signals that were pending
/// stay as they were.
pub fn without_signals<T>(body: impl FnOnce() -> T) -> T {
    let _held = Held::new();
    body()
}

/// Writes a message to standard error, if that can be written.
pub fn say(message: impl Display) {
    let line = format!("cugate: {message}\n");
    let _ = without_signals(|| io::stderr().write_all(line.as_bytes()));
}

/// While it lives the signals are blocked. What it finds of the thread's state is put back, also after a panic.
struct Held {
    mask: SigSet,
    pending: SigSet,
}

impl Held {
    fn new() -> Self {
        let mask = SigSet::from_iter(RAISED_BY_WRITES).thread_swap_mask(SigmaskHow::SIG_BLOCK);
        Self { mask: mask.expect("SIG_BLOCK is a valid operation"), pending: pending() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let now = pending();
        let is_new = |signal: &Signal| now.contains(*signal) && !self.pending.contains(*signal);
        RAISED_BY_WRITES.into_iter().filter(is_new).for_each(discard_own);
        let _ = self.mask.thread_set_mask();
    }
}

fn pending() -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and stays so.
    unsafe {
        libc::sigpending(&mut set);
        SigSet::from_sigset_t_unchecked(set)
    }
}

/// Takes a pending signal, and puts it back if another process sent it.
fn discard_own(signal: Signal) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: zeros are valid information, the pointers are to live values, and `SI_USER` comes with a process id.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let taken = libc::sigtimedwait(SigSet::from(signal).as_ref(), &mut info, &at_once);
        if taken > 0 && info.si_code == libc::SI_USER && ![0, libc::getpid()].contains(&info.si_pid()) {
            libc::kill(libc::getpid(), taken);
        }
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::raise;

    use super::*;

    #[test]
    fn only_a_signal_raised_meanwhile_is_discarded() {
        let before = SigSet::thread_get_mask().unwrap();
        without_signals(|| raise(Signal::SIGXFSZ)).unwrap();
        assert_eq!(SigSet::thread_get_mask().unwrap(), before);

        let own = SigSet::from(Signal::SIGXFSZ);
        own.thread_block().unwrap();
        raise(Signal::SIGXFSZ).unwrap();
        without_signals(|| raise(Signal::SIGXFSZ)).unwrap();
        assert!(pending().contains(Signal::SIGXFSZ));
        own.wait().unwrap();
        before.thread_set_mask().unwrap();
    }
}
