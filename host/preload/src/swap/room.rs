//! Waiting for room on the card, which any job does under a policy that makes some.

use std::cell::Cell;

use cugate_core::{MILLISECOND, Nanos};
use cugate_cuda::{OUT_OF_MEMORY, SUCCESS, Status};
use cugate_ipc::now;

use super::chunk::GRAIN;
use crate::device::capture::{self, relaxed};
use crate::device::driver::within;
use crate::link::client::Link;
use crate::link::lodging::Want;
use crate::memory::meter;
use crate::process::threads;
use crate::queues::registry::Registry;

/// How often a waiting thread measures the card.
pub(super) const POLL: Nanos = 5 * MILLISECOND;
/// What is asked for beyond the free memory, when the call needs more than we can foresee.
const STEP: u64 = GRAIN;

/// A call of known size that fails with this much more free is not short of room on the card.
const PLENTY: u64 = 256 << 20;

/// An eviction needs a little of the room that it makes. This also covers a context, whose size we are not told.
const LEFT_TO_EVICTION: u64 = 1 << 30;

thread_local!(static SHORT: Cell<bool> = const { Cell::new(false) });

/// This thread's call fails because the card is full, and not by a cap or the policy's word.
#[cold]
pub fn note_shortage() {
    SHORT.set(true);
}

/// Says whether one was noted, and forgets it.
#[cold]
pub fn take_shortage() -> bool {
    SHORT.take()
}

/// Nothing if the process has no context there.
pub(super) fn free_on_card(registry: &Registry, link: &Link) -> Option<u64> {
    let _no_ending =
        threads::briefly(|| if link.line.process.is_scheduled() { capture::observe().map(Some) } else { Some(None) })??;
    let (driver, mut free) = (registry.driver, 0);
    let context = registry.owner_on(link.line.gpu.ordinal)?;
    // SAFETY: it only fills the two sizes.
    let measure = || relaxed(driver, || unsafe { driver.memory_info(&mut free, &mut 0) });
    (within(driver, context.handle, measure)? == SUCCESS).then_some(free as u64)
}

/// For a call that the driver has failed for lack of memory. It needs about `bytes`, or an unknown amount if that is
/// zero.
#[cold]
pub fn wait(registry: &Registry, link: &Link, bytes: u64, attempt: &dyn Fn() -> Status) -> Status {
    let line = link.line;
    if bytes > line.gpu.device.memory {
        return OUT_OF_MEMORY;
    } else if !line.terms().waits {
        // The policy may have gone just after the attempt.
        return if line.overflow() > 0 { attempt() } else { OUT_OF_MEMORY };
    }
    let has_context = || registry.owner_on(line.gpu.ordinal).is_some();
    let measure = || if has_context() { free_on_card(registry, link) } else { meter::free(&line.gpu.device.uuid) };
    let (mut want, mut failed_with, mut abandoned_at) = (Want::new(link), None, None);
    let mut free = 0;
    loop {
        free = measure().unwrap_or(free);
        let waits = line.terms().waits;
        // A move that is under way ends without the arbiter too, so there may yet be room.
        let is_newly_abandoned = !waits && abandoned_at.is_none();
        abandoned_at = (!waits).then(|| abandoned_at.unwrap_or_else(now));
        let is_over = want.is_over() || abandoned_at.is_some_and(|at| now() - at >= line.max_hold());
        let least = if line.terms().clearing { bytes + LEFT_TO_EVICTION } else { bytes };
        if is_over || is_newly_abandoned || free >= least && failed_with.is_none_or(|then| free > then) {
            let (status, after) = (attempt(), measure());
            // Another process may have taken the room just before the attempt.
            free = after.map_or(free, |after| after.min(free));
            if status != OUT_OF_MEMORY || !take_shortage() || is_over || bytes > 0 && free > bytes + PLENTY {
                want.end(after);
                return status;
            }
            failed_with = Some(free).filter(|free| *free >= bytes).or(failed_with);
        }
        want.ask(failed_with.map_or(bytes, |then| then + STEP), Some(free));
        line.page.terms.bell.wait(Some(now() + POLL), || want.is_over());
    }
}
