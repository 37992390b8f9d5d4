//! Our helper threads, and running on the application's.

use std::cell::Cell;
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cugate_core::{MILLISECOND, Nanos};

use super::guard::{Inside, shield};

/// A small number for the calling thread, unique in the process.
#[inline]
pub fn id() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(LAST.fetch_add(1, Relaxed).wrapping_add(1));
    }
    ID.get()
}

/// Starts a helper thread. It receives no signal, and its calls go past the hooks.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let guarded = || {
        std::mem::forget(Inside::enter());
        // The default of 50 µs would delay every timer and every look at the GPU.
        let _ = rustix::thread::set_current_timer_slack(2_000.try_into().ok());
        shield(body);
    };
    cugate_wasm::spawn(name, guarded).map(drop)
}

/// Runs set-up code on a large stack, since the application's thread may have 64 KiB. Another thread
/// would not do: the caller may hold the dynamic loader's lock, which a starting thread needs.
pub fn on_large_stack<T>(body: impl FnOnce() -> T) -> io::Result<T> {
    Ok(corosensei::on_stack(corosensei::stack::DefaultStack::new(2 << 20)?, body))
}

pub fn sleep(time: Nanos) {
    std::thread::sleep(Duration::from_nanos(time));
}

/// Keeps trying for a quarter of a second, for locks whose holder may never run again.
pub fn briefly<T>(attempt: impl FnMut() -> Option<T>) -> Option<T> {
    keep_trying(250 * MILLISECOND, attempt)
}

pub fn keep_trying<T>(time: Nanos, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    (0..time / MILLISECOND).find_map(|_| {
        attempt().or_else(|| {
            sleep(MILLISECOND);
            None
        })
    })
}
