//! Brings the process to rest for a move, and keeps it from exiting under one.

use std::sync::{Mutex, TryLockError};

use cugate_core::residency::{Moved, Obstacle};
use cugate_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use cugate_cuda::{EVENT_UNTIMED, Handle, NOT_READY};
use cugate_ipc::now;

use super::chunk::check;
use super::resident::Resident;
use super::turnstile::Shut;
use crate::device::capture::{self, relaxed};
use crate::device::driver::within;
use crate::graphs::objects::Object;
use crate::process::threads;

/// Held while a move or its preparation calls the driver. One at a time, since all GPUs' work has to stop.
pub static MOVING: Mutex<()> = Mutex::new(());

const LONGEST_AT_EXIT: Nanos = 30 * SECOND;

/// The process is exiting, and the driver must not shut down under a move.
pub fn wait_for_end() {
    let deadline = now() + LONGEST_AT_EXIT;
    while matches!(MOVING.try_lock(), Err(TryLockError::WouldBlock)) && now() < deadline {
        threads::sleep(MILLISECOND);
    }
}

impl Resident {
    pub(super) fn go_on(&self) -> Result<(), Obstacle> {
        self.link.line.process.is_scheduled().then_some(()).ok_or(Obstacle::Exiting)
    }

    /// Runs `work` while the application's threads are held and none of its work is left. It is given a context on this
    /// GPU, and `moved` is given the bytes and the time.
    pub(super) fn at_rest(
        &self,
        moved: &mut Moved,
        work: impl FnOnce(Handle) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let line = self.link.line;
        let deadline = now().saturating_add(line.max_hold());
        // Work behind a closed gate would never finish.
        let _open: Vec<_> = self.registry.links.all().map(|link| link.line.keep_gate_open()).collect();
        let (_shut, began) = loop {
            self.wait_until(deadline, || !capture::any())?;
            let (shut, began) = (Shut::new(), now());
            self.wait_until(deadline, || shut.is_clear()).inspect_err(|_| moved.took = now() - began)?;
            if !capture::any() {
                break (shut, began);
            }
        };
        let before = self.off_card();
        let outcome = relaxed(self.driver, || {
            self.arena().store.spare = None;
            let outcome = self.drain(deadline).and_then(work);
            self.in_context(|| self.keep_spare(&mut self.arena()));
            outcome
        });
        (moved.bytes, moved.took) = (before.abs_diff(self.off_card()), now() - began);
        outcome
    }

    /// Waits for the work of all contexts, since another GPU's may use this one's memory. A synchronize could not be
    /// given up, and the work may itself be waiting for a thread that we hold.
    fn drain(&self, deadline: Nanos) -> Result<Handle, Obstacle> {
        let (driver, contexts) = (self.driver, self.registry.owners());
        for context in &contexts {
            let event = within(driver, context.handle, || Object::event(driver, EVENT_UNTIMED)).flatten();
            let event = event.ok_or(Obstacle::NoContext)?;
            // SAFETY: the event is ours, and no context ends while the threads are held.
            unsafe {
                check(driver.context_record(context.handle, event.handle)).map_err(Obstacle::Driver)?;
                self.wait_until(deadline, || driver.event_query(event.handle) != NOT_READY)?;
            }
        }
        let here = contexts.iter().find(|context| context.ordinal == self.link.line.gpu.ordinal);
        here.map(|context| context.handle).ok_or(Obstacle::NoContext)
    }

    fn wait_until(&self, deadline: Nanos, holds: impl Fn() -> bool) -> Result<(), Obstacle> {
        loop {
            self.go_on()?;
            if holds() {
                return Ok(());
            } else if now() >= deadline {
                return Err(Obstacle::Unfinished);
            }
            threads::sleep(100 * MICROSECOND);
        }
    }
}
