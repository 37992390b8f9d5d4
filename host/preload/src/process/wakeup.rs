//! How any layer wakes the monitor thread, without knowing the monitor.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::Nanos;
use cugate_ipc::futex::Bell;

/// A flag that one thread sleeps on, and others raise.
#[derive(Default)]
pub struct Nudge {
    raised: AtomicBool,
    bell: Bell,
}

impl Nudge {
    pub fn raise(&self) {
        if !self.raised.swap(true, SeqCst) {
            self.bell.ring();
        }
    }

    /// Sleeps until it is raised or the deadline comes. Says whether it was raised, and lowers it.
    pub fn wait(&self, deadline: Option<Nanos>) -> bool {
        self.bell.wait(deadline, || self.raised.swap(false, SeqCst))
    }
}

#[derive(Default)]
pub struct Wakeup {
    /// Wakes the monitor if it has no round planned. Otherwise the planned one will do, and raising costs no
    /// system call.
    pub needed: Nudge,
    /// Wakes it ahead of a planned round.
    pub hurried: Nudge,
}
