//! Receiving signals.

use std::mem::MaybeUninit;

use nix::sys::signal::{SigSet, SigmaskHow};

/// A set of signals by number, since nix's `Signal` lacks the real-time ones.
pub fn set_of(signals: impl IntoIterator<Item = i32>) -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set starts out initialised, and `sigaddset` refuses a number that is no signal.
    unsafe {
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        SigSet::from_sigset_t_unchecked(set)
    }
}

/// Makes a write past `ulimit -f` an error instead of our end. Unlike ignoring the signal, a handler does not outlast
/// `exec`, so the programs that we start get the disposition that we were given.
pub fn survive_size_limit() {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe {
        if libc::signal(libc::SIGXFSZ, nothing as *const () as libc::sighandler_t) == libc::SIG_IGN {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }
}

/// Signals that are blocked in this thread, and in those that it starts from now on.
#[derive(Clone, Copy)]
pub struct Blocked {
    set: SigSet,
    before: SigSet,
}

impl Blocked {
    pub fn new(signals: impl IntoIterator<Item = i32>) -> Self {
        let set = set_of(signals);
        Self { set, before: set.thread_swap_mask(SigmaskHow::SIG_BLOCK).expect("SIG_BLOCK is a valid operation") }
    }

    /// Waits for one of them. `SigSet::wait` would not name the sender, and panics on a real-time signal.
    pub fn wait(&self) -> libc::siginfo_t {
        let mut info = MaybeUninit::uninit();
        // SAFETY: a call that succeeds fills `info`; one that is interrupted is repeated.
        unsafe {
            while libc::sigwaitinfo(self.set.as_ref(), info.as_mut_ptr()) < 0 {}
            info.assume_init()
        }
    }

    pub fn comes_within(&self, time: std::time::Duration) -> bool {
        let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: the set is initialised, and the information is optional.
        unsafe { libc::sigtimedwait(self.set.as_ref(), std::ptr::null_mut(), &time) > 0 }
    }

    /// Puts the earlier mask back. It is safe between fork and exec.
    pub fn restore(&self) {
        let _ = self.before.thread_set_mask();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_real_time_signal_is_blocked_and_received() {
        let signal = libc::SIGRTMIN() + 1;
        let (before, blocked) = (SigSet::thread_get_mask().unwrap(), Blocked::new([signal, libc::SIGUSR2]));
        assert!(!blocked.comes_within(Duration::ZERO));
        // SAFETY: it goes to this thread, which has it blocked.
        unsafe { libc::raise(signal) };
        assert_eq!(blocked.wait().si_signo, signal);
        assert_ne!(SigSet::thread_get_mask().unwrap(), before);
        blocked.restore();
        assert_eq!(SigSet::thread_get_mask().unwrap(), before);
    }
}
