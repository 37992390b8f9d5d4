//! What keeps our code from harming the application: no re-entry, no unwinding, no stray signals.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt::Display;
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cugate_core::{MILLISECOND, Nanos};
use cugate_cuda::Status;

use crate::session::Session;

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
/// Set in a forked child and after a panic: from then on every hook only forwards.
static BYPASSED: AtomicBool = AtomicBool::new(false);

const CANCEL_DISABLE: c_int = 1;
unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// Marks this thread as running our code. It cannot be cancelled meanwhile, which would unwind through us.
pub struct Inside {
    cancel_state: c_int,
}

impl Inside {
    /// Gives nothing if the thread is inside already.
    pub fn enter() -> Option<Self> {
        if INSIDE.replace(true) {
            return None;
        }
        let mut cancel_state = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { pthread_setcancelstate(CANCEL_DISABLE, &mut cancel_state) };
        Some(Self { cancel_state })
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        // SAFETY: restores what `enter` found; the pointer may be null.
        unsafe { pthread_setcancelstate(self.cancel_state, ptr::null_mut()) };
        INSIDE.set(false);
    }
}

pub fn bypass() {
    BYPASSED.store(true, Relaxed);
}

pub fn is_bypassed() -> bool {
    BYPASSED.load(Relaxed)
}

/// Runs our code, unless we are bypassed. After a panic we are, and nothing waits for us any more.
pub fn shield<T>(body: impl FnOnce() -> T) -> Option<T> {
    if is_bypassed() {
        return None;
    }
    let on_panic = |_| {
        bypass();
        Session::get().into_iter().flat_map(Session::links).for_each(|link| link.abandon());
    };
    catch_unwind(AssertUnwindSafe(body)).map_err(on_panic).ok()
}

/// Runs a hook's logic around the driver's function. Whatever the logic does, the function is not
/// called twice, and a panic gives the result of calling it once.
pub fn around(function: impl Fn() -> Status, logic: impl FnOnce(&dyn Fn() -> Status) -> Status) -> Status {
    let result = Cell::new(None);
    let once = || {
        let status = result.get().unwrap_or_else(&function);
        result.set(Some(status));
        status
    };
    shield(|| logic(&once)).unwrap_or_else(once)
}

/// Starts a helper thread, which receives no signal and passes by the hooks.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let guarded = || {
        INSIDE.set(true);
        // The default of 50 µs would delay every timer and every look at the GPU.
        let _ = rustix::thread::set_current_timer_slack(2_000.try_into().ok());
        shield(body);
    };
    cugate_wasm::spawn(name, guarded).map(drop)
}

/// Runs set-up code on a large stack, since the application's thread may have 64 KiB. Another thread
/// would not do: the caller may hold the dynamic loader's lock, which a starting thread needs.
pub fn roomy<T>(body: impl FnOnce() -> T) -> std::io::Result<T> {
    Ok(corosensei::on_stack(corosensei::stack::DefaultStack::new(2 << 20)?, body))
}

/// After a panic we are bypassed, so whatever it left half done is never used.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn sleep(time: Nanos) {
    std::thread::sleep(Duration::from_nanos(time));
}

/// Keeps trying for a moment, for locks whose holder may never run again.
pub fn briefly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    (0..250).find_map(|_| {
        attempt().or_else(|| {
            sleep(MILLISECOND);
            None
        })
    })
}

/// Writes a message to standard error, without raising SIGPIPE if nobody reads it.
pub fn say(message: impl Display) {
    let line = format!("cugate: {message}\n");
    let (mut pipe, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigemptyset` initialises `pipe` and `pthread_sigmask` initialises `before`, ahead of their uses.
    unsafe {
        libc::sigemptyset(pipe.as_mut_ptr());
        libc::sigaddset(pipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, pipe.as_ptr(), before.as_mut_ptr());
        if std::io::stderr().write_all(line.as_bytes()).is_err_and(|error| error.raw_os_error() == Some(libc::EPIPE)) {
            libc::sigtimedwait(pipe.as_ptr(), ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_before_or_after_the_call_gives_the_drivers_result_once() {
        for call_first in [false, true] {
            BYPASSED.store(false, Relaxed);
            let calls = Cell::new(0);
            let function = || {
                calls.set(calls.get() + 1);
                719
            };
            let status = around(function, |call| {
                if call_first {
                    call();
                }
                panic!("on purpose")
            });
            assert_eq!((status, calls.get()), (719, 1));
            assert_eq!(around(|| 0, |_| 1), 0, "later hooks only forward");
        }
    }
}
