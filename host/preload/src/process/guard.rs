//! Keeps our code from harming the application by re-entry, cancellation or a panic.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });
/// Set in a forked child and after a panic: from then on every hook only forwards.
static BYPASSED: AtomicBool = AtomicBool::new(false);
static ON_PANIC: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());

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
    #[inline]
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
    #[inline]
    fn drop(&mut self) {
        // SAFETY: restores what `enter` found; the pointer may be null.
        unsafe { pthread_setcancelstate(self.cancel_state, ptr::null_mut()) };
        INSIDE.set(false);
    }
}

pub fn bypass() {
    BYPASSED.store(true, SeqCst);
}

#[inline]
pub fn is_bypassed() -> bool {
    BYPASSED.load(SeqCst)
}

/// Registers what frees those who would otherwise wait for us after a panic.
pub fn on_panic(let_go: impl FnOnce() + Send + 'static) {
    lock(&ON_PANIC).push(Box::new(let_go));
    if is_bypassed() {
        after_panic();
    }
}

#[cold]
fn after_panic() {
    bypass();
    let registered = std::mem::take(&mut *lock(&ON_PANIC));
    registered.into_iter().for_each(|let_go| let_go());
}

/// Runs our code, unless we are bypassed. After a panic we are.
#[inline]
pub fn shield<T>(body: impl FnOnce() -> T) -> Option<T> {
    if is_bypassed() {
        return None;
    }
    catch_unwind(AssertUnwindSafe(body)).map_err(|_| after_panic()).ok()
}

/// The same for code that shares nothing with the rest, and so can run in a forked child or after a panic.
pub fn shield_alone<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

/// Ignores poisoning: after a panic we are bypassed, so whatever it left half done is never used.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For tests that panic, or need hooks to work: they take turns, and each starts without the bypass.
#[cfg(test)]
pub fn exclusively() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = lock(&TURN);
    BYPASSED.store(false, SeqCst);
    turn
}
