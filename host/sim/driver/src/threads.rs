//! What the driver keeps per application thread, and how it starts its own.

use std::cell::{Cell, RefCell};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::capture::Mode;
use crate::table::Handle;

// None has a destructor, so calls from `atexit` and from other destructors find them intact.
thread_local! {
    static ID: Cell<u64> = const { Cell::new(0) };
    static CONTEXTS: ManuallyDrop<RefCell<Vec<Handle>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    pub static CAPTURE_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
    pub static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Unlike the system's thread ids, never used twice.
pub fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    ID.get()
}

pub fn context_stack<T>(action: impl FnOnce(&mut Vec<Handle>) -> T) -> T {
    CONTEXTS.with(|stack| action(&mut stack.borrow_mut()))
}

pub fn current_context() -> Option<Handle> {
    context_stack(|stack| stack.last().copied())
}

/// Starts a thread that takes none of the application's signals.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    std::thread::Builder::new().name(name.into()).spawn(body).expect("the simulated GPU needs a thread");
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
}
