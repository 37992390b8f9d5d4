//! Receiving signals by waiting for them.

use std::mem::MaybeUninit;

/// Signals that are blocked in this thread, and in those that it starts from now on.
#[derive(Clone, Copy)]
pub struct Blocked {
    set: libc::sigset_t,
    before: libc::sigset_t,
}

impl Blocked {
    pub fn new(signals: impl IntoIterator<Item = i32>) -> Self {
        let (mut set, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `sigemptyset` initialises the one set, and the other is zeroed.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), before.as_mut_ptr());
            Self { set: set.assume_init(), before: before.assume_init() }
        }
    }

    pub fn wait(&self) -> libc::siginfo_t {
        let mut info = MaybeUninit::uninit();
        // SAFETY: a call that succeeds fills `info`; one that is interrupted is repeated.
        unsafe {
            while libc::sigwaitinfo(&self.set, info.as_mut_ptr()) < 0 {}
            info.assume_init()
        }
    }

    pub fn comes_within(&self, time: std::time::Duration) -> bool {
        let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: the set is initialised, and the information is optional.
        unsafe { libc::sigtimedwait(&self.set, std::ptr::null_mut(), &time) > 0 }
    }

    /// Puts the earlier mask back. It is safe between fork and exec.
    pub fn restore(&self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}
