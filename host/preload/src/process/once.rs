//! Set-up that happens once, without a deadlock on the dynamic loader.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::{MILLISECOND, Nanos, SECOND};
use cugate_ipc::now;

use super::threads;

const PATIENCE: Nanos = 5 * SECOND;

/// Other threads wait for the one that sets it up, but not for ever: one of them may be in a library's
/// constructor, holding the loader's lock, which the set-up needs.
pub struct Once<T> {
    value: OnceLock<T>,
    /// When the others stop waiting; zero until somebody begins.
    deadline: AtomicU64,
}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), deadline: AtomicU64::new(0) }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    pub fn get_or_set_up(&self, set_up: impl FnOnce() -> T) -> Option<&T> {
        if self.get().is_none() {
            match self.deadline.compare_exchange(0, now() + PATIENCE, SeqCst, SeqCst) {
                Ok(_) => drop(self.value.set(set_up())),
                Err(deadline) => {
                    while self.get().is_none() && now() < deadline {
                        threads::sleep(MILLISECOND / 4);
                    }
                }
            }
        }
        self.get()
    }
}
