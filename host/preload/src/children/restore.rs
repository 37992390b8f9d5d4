//! Has this library unpacked again once its file has been deleted, as when the cache is cleared.

use std::ffi::{c_int, c_long};
use std::ptr;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::bequest::Bequest;

const MOST_SECONDS: u32 = 20;

/// Says whether a child could load it.
pub fn ensure_library(bequest: &Bequest) -> bool {
    let readable = || access(bequest.library.as_c_str(), Access::READ_OK);
    match readable() {
        Err(Errno::NOENT) if access(bequest.binary.as_c_str(), Access::EXEC_OK).is_ok() => {
            unpack(bequest);
            readable().is_ok()
        }
        found => found.is_ok(),
    }
}

/// Runs `child` in a copy of this process, without the program's fork handlers, and waits for it.
fn fork_and_wait(exit_signal: c_int, child: impl FnOnce()) {
    // SAFETY: the copy makes only system calls, and ends here.
    unsafe {
        match libc::syscall(libc::SYS_clone, c_long::from(exit_signal), 0usize, 0usize, 0usize, 0usize) {
            0 => {
                child();
                libc::_exit(0)
            }
            -1 => {}
            pid => _ = libc::syscall(libc::SYS_wait4, pid, 0usize, c_long::from(libc::__WALL), 0usize),
        }
    }
}

/// The program's own `wait` and SIGCHLD handler miss a child that has no exit signal, unless that execs. Hence two.
#[cold]
fn unpack(bequest: &Bequest) {
    let arguments =
        [bequest.binary.as_ptr(), c"repair".as_ptr(), c"library".as_ptr(), bequest.library.as_ptr(), ptr::null()];
    let Ok(before) = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK) else { return };
    // SAFETY: this is a process of its own, and the strings and lists are terminated.
    let execute = || unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        let _ = SigSet::from(Signal::SIGALRM).thread_unblock();
        libc::alarm(MOST_SECONDS);
        libc::syscall(libc::SYS_execve, arguments[0], arguments.as_ptr(), [0usize].as_ptr());
    };
    fork_and_wait(0, || fork_and_wait(libc::SIGCHLD, execute));
    let _ = before.thread_set_mask();
}
