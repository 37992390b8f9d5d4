//! Keeps the application's threads out of the driver while addresses are remapped.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use cugate_ipc::futex::Bell;

static INSIDE: AtomicU32 = AtomicU32::new(0);
static SHUT: AtomicBool = AtomicBool::new(false);
static OPENED: Bell = Bell::new();

/// No memory moves while it is kept. A thread must not take a second.
pub struct Pass(());

impl Pass {
    #[inline]
    pub fn take() -> Self {
        loop {
            INSIDE.fetch_add(1, SeqCst);
            let pass = Self(());
            if !SHUT.load(SeqCst) {
                return pass;
            }
            drop(pass);
            OPENED.wait(None, || !SHUT.load(SeqCst));
        }
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// No pass is given while it is kept. There may be only one.
pub struct Shut(());

impl Shut {
    pub fn new() -> Self {
        SHUT.store(true, SeqCst);
        Self(())
    }

    pub fn is_clear(&self) -> bool {
        INSIDE.load(SeqCst) == 0
    }
}

impl Drop for Shut {
    fn drop(&mut self) {
        SHUT.store(false, SeqCst);
        OPENED.ring();
    }
}
