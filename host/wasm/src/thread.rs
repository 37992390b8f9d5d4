//! Threads that stay out of the application's way.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

use nix::sys::signal::{SigSet, SigmaskHow};

/// Starts a thread with every signal blocked, so that the application's signals go to its own threads.
pub fn spawn<T: Send + 'static>(name: &str, body: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    with_signals_blocked(|| Builder::new().name(name.into()).spawn(body))
}

/// Runs `body` on such a thread, and waits for it. The caller may be a constructor under `dlopen`, which holds the
/// loader's lock. A thread of the standard library needs that lock to start, and so does a thread-local with a
/// destructor, which `body` must therefore not use.
pub fn run_apart<F: FnOnce() -> T + Send, T: Send>(body: F) -> io::Result<T> {
    extern "C" fn start<F: FnOnce() -> T, T>(task: *mut c_void) -> *mut c_void {
        // SAFETY: it is the pair below, whose owner waits for this thread.
        let (body, result) = unsafe { &mut *task.cast::<(Option<F>, Option<T>)>() };
        *result = body.take().and_then(|body| catch_unwind(AssertUnwindSafe(body)).ok());
        ptr::null_mut()
    }
    let (mut task, mut thread) = ((Some(body), None::<T>), MaybeUninit::uninit());
    // SAFETY: `task` outlives the thread, which is joined if it was created.
    unsafe {
        let create = || libc::pthread_create(thread.as_mut_ptr(), ptr::null(), start::<F, T>, (&raw mut task).cast());
        match with_signals_blocked(create) {
            0 => libc::pthread_join(thread.assume_init(), ptr::null_mut()),
            error => return Err(io::Error::from_raw_os_error(error)),
        };
    }
    task.1.ok_or_else(|| io::Error::other("its thread panicked"))
}

fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    // Neither call can fail: the only error is an unknown `how`.
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = body();
    let _ = before.and_then(|before| before.thread_set_mask());
    result
}

/// Gives this thread, and those that it starts, an empty table of descriptors of their own. Kernels
/// before 5.9 refuse, and the table stays as it is.
///
/// # Safety
/// The thread must never again use a descriptor that was opened before.
pub unsafe fn leave_descriptors() {
    // SAFETY: the table is unshared first, so other threads keep theirs; the caller answers for this one.
    unsafe { libc::syscall(libc::SYS_close_range, 0, libc::c_uint::MAX, libc::CLOSE_RANGE_UNSHARE) };
}
