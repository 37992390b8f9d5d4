//! Calls that allocate, map, free and report device memory.

use cugate_cuda::{AllocationProperties, Handle, Ordinal, SUCCESS, Status};

use crate::device::capture;
use crate::link::client::Link;
use crate::memory::allocations::{Allocation, Allocations};
use crate::memory::charge;
use crate::session::Session;

/// The alignment that the driver gives the rows of a pitched allocation.
const PITCH: usize = 512;

/// The link of the current context's GPU, and the context that owns what is allocated in it.
fn current(session: &Session) -> Option<(&'static Link, Handle)> {
    let context = session.registry.current()?;
    Some((session.links.to(context.ordinal)?, context.owner))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate(address: *mut u64, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::start().filter(|_| !address.is_null()) else { return call() };
    let Some((link, owner)) = current(session) else { return call() };
    // SAFETY: the driver has written it by then.
    session.allocations.allocate(link, bytes, call, || Allocation::Pointer(unsafe { *address }, owner))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_pitched(address: *mut u64, width: usize, height: usize, call: &dyn Fn() -> Status) -> Status {
    // SAFETY: passed on to the caller.
    unsafe { allocate(address, width.div_ceil(PITCH).saturating_mul(PITCH).saturating_mul(height), call) }
}

/// Memory from a pool, which outlives its context. Pool zero is the stream's own. Under capture the memory is the
/// graph's, and is not counted.
///
/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_on(
    stream: Handle,
    pool: Handle,
    address: *mut u64,
    bytes: usize,
    call: &dyn Fn() -> Status,
) -> Status {
    let Some(session) = Session::start().filter(|_| !address.is_null()) else { return call() };
    if capture::takes(session.driver, stream) {
        return call();
    }
    let of_stream = || Some(session.registry.context_of(stream)?.ordinal);
    let device = session.allocations.pool_location(pool).unwrap_or_else(of_stream);
    let Some(link) = device.and_then(|device| session.links.to(device)) else { return call() };
    // SAFETY: the driver has written it by then.
    session.allocations.allocate(link, bytes, call, || Allocation::Pointer(unsafe { *address }, 0))
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn create(
    handle: *mut u64,
    bytes: usize,
    at: Option<&AllocationProperties>,
    call: &dyn Fn() -> Status,
) -> Status {
    let Some(device) = at.filter(|_| !handle.is_null()).and_then(|at| at.location.device()) else { return call() };
    let Some(session) = Session::start() else { return call() };
    let Some(link) = session.links.to(device) else { return call() };
    // SAFETY: the driver has written it by then.
    session.allocations.allocate(link, bytes, call, || Allocation::Handle(unsafe { *handle }))
}

/// Updates the tables if the call succeeds.
pub fn noted(call: &dyn Fn() -> Status, update: impl FnOnce(&Allocations)) -> Status {
    let status = call();
    if let Some(session) = Session::get().filter(|_| status == SUCCESS) {
        update(&session.allocations);
    }
    status
}

/// # Safety
/// `pool` is the call's output.
pub unsafe fn locate_pool(
    pool: *mut Handle,
    device: impl FnOnce() -> Option<Ordinal>,
    call: &dyn Fn() -> Status,
) -> Status {
    Session::start();
    // SAFETY: the driver has just written it.
    noted(call, |allocations| allocations.locate_pool(unsafe { *pool }, device()))
}

/// For a call that gives memory back. `update` makes the call, and brings the tables up to date.
pub fn giving_back(call: &dyn Fn() -> Status, update: impl FnOnce(&Allocations) -> Status) -> Status {
    Session::get().map_or_else(call, |session| update(&session.allocations))
}

/// Shows the cap as the GPU's size.
///
/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn report(free: *mut usize, total: *mut usize, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if status == SUCCESS
        && let Some(session) = Session::start().filter(|session| session.process.settings.memory.is_some())
        && let Some((most_free, cap)) = current(session).and_then(|(link, _)| charge::view(link))
    {
        for (output, most) in [(free, most_free), (total, cap)] {
            // SAFETY: the driver has just written each that is not null.
            if let Some(output) = unsafe { output.as_mut() } {
                *output = (*output).min(most as usize);
            }
        }
    }
    status
}
