//! What the driver keeps per application thread, and how it starts its own.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::capture::Mode;
use crate::table::Handle;

// None has a destructor, so calls from `atexit` and from other destructors find them intact.
thread_local! {
    static ID: Cell<u64> = const { Cell::new(0) };
    static CONTEXTS: ManuallyDrop<RefCell<Vec<Handle>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    pub static CAPTURE_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
    pub static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// The calling thread's id. Unlike the system's ids, it is never reused.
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
    // The new thread inherits the mask.
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).expect("the mask is valid");
    std::thread::Builder::new().name(name.into()).spawn(body).expect("the simulated GPU needs a thread");
    before.thread_set_mask().expect("the mask is valid");
}
