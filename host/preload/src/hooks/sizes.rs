//! The driver's calls that say how much memory a GPU has. Under a cap they show that, and a
//! swappable process sees the room that can be made for it.

use cugate_cuda::{Ordinal, SUCCESS, Status};

use super::memory::current;
use crate::device::driver;
use crate::process::job::Job;
use crate::session::Session;

/// Older variants of the calls have 32 bits, and give at most what fits.
pub trait Bytes: Copy + Ord + TryFrom<u64> + TryInto<u64> {}
impl Bytes for usize {}
impl Bytes for u32 {}

/// # Safety
/// The driver has just written `output`, unless it is null.
unsafe fn limit<T: Bytes>(output: *mut T, most: u64) {
    // SAFETY: passed on to the caller.
    if let Some((output, most)) = unsafe { output.as_mut() }.zip(T::try_from(most).ok()) {
        *output = most.min(*output);
    }
}

/// What would be free with all of this process on the card, and all that the policy can move off it.
fn attainable(free: u64) -> Option<u64> {
    let session = Session::start()?;
    let resident = session.residents?.on(session.registry.current()?.ordinal)?;
    let line = resident.link.line;
    Some((free + line.terms().reclaimable).saturating_sub(resident.off_card()).min(line.gpu.device.memory))
}

/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn free_and_total<T: Bytes>(free: *mut T, total: *mut T, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    // SAFETY: passed on to the caller.
    if let Some(free) = unsafe { free.as_mut() }.filter(|_| status == SUCCESS) {
        *free = (*free).try_into().ok().and_then(attainable).and_then(|bytes| T::try_from(bytes).ok()).unwrap_or(*free);
    }
    if status == SUCCESS
        && let Some(session) = Session::start().filter(|session| session.process.ledger.cap_to_claim().size.is_some())
        && let Some(view) = current(session).and_then(|(budget, _)| budget.view())
    {
        // SAFETY: passed on to the caller.
        unsafe { [limit(free, view.free), limit(total, view.total)] };
    }
    status
}

/// It starts nothing, since programs ask this of GPUs that they will never use.
///
/// # Safety
/// `total` is the call's output.
pub unsafe fn total<T: Bytes>(total: *mut T, device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let (status, mut size) = (call(), 0);
    // SAFETY: the first call only fills the size, and the rest is passed on to the caller.
    unsafe {
        if status == SUCCESS
            && let Some(ledger) = Job::glance()
            && driver::loaded().is_some_and(|driver| driver.device_memory(&mut size, device) == SUCCESS)
        {
            limit(total, ledger.cap_on(size as u64).unwrap_or(u64::MAX));
        }
    }
    status
}
