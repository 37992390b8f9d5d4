//! Messages for the user.

use std::fmt::Display;
use std::io::{self, Write};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Writes a message to standard error, without raising SIGPIPE if nobody reads it.
pub fn say(message: impl Display) {
    let line = format!("cugate: {message}\n");
    let pipe = SigSet::from(Signal::SIGPIPE);
    let Ok(before) = pipe.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return };
    if io::stderr().write_all(line.as_bytes()).is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        // SAFETY: it takes the pending signal without waiting, and the information is optional.
        unsafe { libc::sigtimedwait(pipe.as_ref(), std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) };
    }
    let _ = before.thread_set_mask();
}
