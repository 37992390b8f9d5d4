//! Sleeping until another thread or process says that something changed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::Nanos;
use rustix::thread::futex;

/// Ringing costs no system call unless somebody is asleep.
#[derive(Default)]
#[repr(C)]
pub struct Bell {
    rings: AtomicU32,
    sleepers: AtomicU32,
}

impl Bell {
    pub const fn new() -> Self {
        Self { rings: AtomicU32::new(0), sleepers: AtomicU32::new(0) }
    }

    /// Call after making the change.
    pub fn ring(&self) {
        if self.sleepers.load(SeqCst) != 0 {
            self.rings.fetch_add(1, SeqCst);
            let _ = futex::wake(&self.rings, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Sleeps until `ready` holds or the clock reaches `deadline`, and says whether it holds.
    pub fn wait(&self, deadline: Option<Nanos>, mut ready: impl FnMut() -> bool) -> bool {
        self.sleepers.fetch_add(1, SeqCst);
        let holds = loop {
            let rings = self.rings.load(SeqCst);
            if ready() {
                break true;
            }
            let left = deadline.map(|deadline| deadline.saturating_sub(crate::now()));
            if left == Some(0) {
                break false;
            }
            let _ = futex::wait(&self.rings, futex::Flags::empty(), rings, left.map(crate::timespec).as_ref());
        };
        self.sleepers.fetch_sub(1, SeqCst);
        holds
    }
}
