//! A descriptor that becomes readable at a set time.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use cugate_core::Nanos;
use cugate_ipc::timespec;
use rustix::io::Result;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

pub struct Alarm {
    timer: OwnedFd,
    due: Option<Nanos>,
}

impl Alarm {
    pub fn new() -> Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        Ok(Self { timer, due: None })
    }

    /// Makes it ring no later than `at`. An earlier time stays: ringing early is cheaper than a call for each event.
    pub fn ring_by(&mut self, at: Nanos) -> Result<()> {
        if self.due.is_none_or(|due| at < due) {
            // A time of zero would disarm the timer.
            let time = Itimerspec { it_interval: timespec(0), it_value: timespec(at.max(1)) };
            timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &time)?;
            self.due = Some(at);
        }
        Ok(())
    }

    /// Call when it has rung. Gives the time that it was set for.
    pub fn silence(&mut self) -> Option<Nanos> {
        let _ = rustix::io::read(&self.timer, &mut [0; 8]);
        self.due.take()
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
