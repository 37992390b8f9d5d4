//! What goes around a call so that memory can move under it, and so that it waits if the card is full.

use cugate_cuda::{OUT_OF_MEMORY, Ordinal, Status};

use crate::device::capture;
use crate::session::Session;
use crate::swap::resident::Resident;
use crate::swap::residents::Residents;
use crate::swap::room;

/// Nothing unless the process is swappable.
#[inline(always)]
pub fn residents() -> Option<&'static Residents> {
    Session::get()?.residents
}

/// One for each GPU on which a swappable process has memory.
#[inline]
pub fn each_resident() -> impl Iterator<Item = &'static Resident> {
    residents().into_iter().flat_map(Residents::all)
}

/// For a call that uses device memory, now or through the work that it queues. It waits while that is off the card.
#[inline(always)]
pub fn using(call: impl Fn() -> Status) -> Status {
    match residents() {
        None => call(),
        Some(residents) => residents.using(&call),
    }
}

/// For a call that only looks at addresses.
pub fn steady(call: impl Fn() -> Status) -> Status {
    residents().map_or_else(&call, |residents| residents.steady(&call))
}

/// For a call that may end a context.
pub fn ending(call: impl Fn() -> Status) -> Status {
    residents().map_or_else(&call, |residents| residents.ending(&call))
}

/// For a call that allocates this much on a GPU, or by default on that of the current context. If that is full, it is
/// made again once there is room.
#[inline(always)]
pub fn allocating(device: impl Fn() -> Option<Ordinal>, bytes: usize, call: impl Fn() -> Status) -> Status {
    Session::start();
    retried(device, bytes, true, || using(&call))
}

/// For a call that queues work, for which the driver may first take memory of its own.
#[inline(always)]
pub fn launching(call: impl Fn() -> Status) -> Status {
    // A failure may have ended the capture, and another attempt would then give another error.
    retried(|| None, 0, false, || using(&call))
}

/// For any other call for which the driver may take some, such as one that makes a context or loads code.
#[inline(always)]
pub fn needing_room(device: Option<Ordinal>, call: impl Fn() -> Status) -> Status {
    retried(|| device, 0, true, call)
}

#[inline(always)]
fn retried(
    device: impl Fn() -> Option<Ordinal>,
    bytes: usize,
    even_in_capture: bool,
    attempt: impl Fn() -> Status,
) -> Status {
    match attempt() {
        OUT_OF_MEMORY if even_in_capture || !capture::any() => wait(device(), bytes as u64, &attempt),
        status => status,
    }
}

#[cold]
fn wait(device: Option<Ordinal>, bytes: u64, attempt: &dyn Fn() -> Status) -> Status {
    let wait = |session: &Session| {
        let link = session.links.to(device.or_else(|| Some(session.registry.current()?.ordinal))?)?;
        match room::wait(session.registry, link, bytes, attempt) {
            OUT_OF_MEMORY => each_resident().find(|resident| std::ptr::eq(resident.link, link))?.give_way(attempt),
            status => Some(status),
        }
    };
    room::take_shortage().then(Session::start).flatten().and_then(wait).unwrap_or(OUT_OF_MEMORY)
}
