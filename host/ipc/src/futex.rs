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

#[cfg(test)]
mod tests {
    use std::thread;

    use cugate_core::{MILLISECOND, SECOND};

    use super::*;
    use crate::now;

    #[test]
    fn a_wait_ends_with_its_condition_or_at_its_deadline() {
        let (bell, deadline) = (Bell::new(), now() + 5 * MILLISECOND);
        assert!(bell.wait(None, || true) && bell.wait(Some(0), || true));
        assert!(!bell.wait(Some(deadline), || false));
        assert!(now() >= deadline);
        bell.ring();
        assert_eq!(bell.rings.load(SeqCst), 0, "it made a system call with nobody asleep");
    }

    #[test]
    fn a_ring_between_the_check_and_the_sleep_is_not_lost() {
        let (bell, deadline, mut checks) = (Bell::new(), now() + 60 * SECOND, 0);
        let ring_after_the_check = || {
            checks += 1;
            bell.ring();
            checks > 1
        };
        assert!(bell.wait(Some(deadline), ring_after_the_check));
        assert!(now() < deadline);
    }

    #[test]
    fn threads_that_take_turns_wake_each_other() {
        const THREADS: u32 = 3;
        let (bell, turn, deadline) = (&Bell::new(), &AtomicU32::new(0), now() + 120 * SECOND);
        thread::scope(|scope| {
            for first in 0..THREADS {
                scope.spawn(move || {
                    for mine in (first..300).step_by(THREADS as usize) {
                        assert!(bell.wait(Some(deadline), || turn.load(SeqCst) == mine));
                        turn.fetch_add(1, SeqCst);
                        bell.ring();
                    }
                });
            }
        });
        assert!(now() < deadline, "a thread slept through a ring");
    }
}
