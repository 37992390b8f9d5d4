//! In a swappable process: the allocations that we make in the driver's place. In any other, each is only its `call`.

use std::ffi::{c_int, c_uint};

use cugate_cuda::memory::{Access, pool_attribute};
use cugate_cuda::{DevicePointer, Handle, Ordinal, SUCCESS, Status};

use super::memory::PITCH;
use super::residence::{each_resident, residents};
use crate::device::capture::{self, relaxed};
use crate::device::context::Identity;
use crate::session::Session;
use crate::swap::arena::{Description, Stream};
use crate::swap::chunk::check;
use crate::swap::resident::Resident;
use crate::swap::residents::Residents;

pub fn status(outcome: Result<(), Status>) -> Status {
    outcome.err().unwrap_or(SUCCESS)
}

/// The allocation of ours that holds the address.
pub fn find(address: DevicePointer) -> Option<(&'static Resident, Description)> {
    residents()?.all().find_map(|resident| Some((resident, resident.arena().describe(address)?)))
}

/// Whatever the driver would fail is left to it, for its own error.
fn suits(resident: &Resident, bytes: usize) -> bool {
    (1..=resident.link.line.gpu.device.memory).contains(&(bytes as u64))
}

/// # Safety
/// `address` is the call's output.
#[inline]
pub unsafe fn allocate(address: *mut u64, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let make = |residents: &Residents| {
        let context = Session::get()?.registry.current().filter(|_| !address.is_null())?;
        let resident = residents.on(context.ordinal).filter(|resident| suits(resident, bytes))?;
        let obtain = |()| resident.obtain(bytes as u64, |arena| arena.allocate(context.owner, bytes as u64));
        // SAFETY: passed on to the caller.
        Some(status(resident.is_permitted().and_then(obtain).map(|made| unsafe { *address = made })))
    };
    residents().and_then(make).unwrap_or_else(call)
}

/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn allocate_pitched(
    address: *mut u64,
    pitch: *mut usize,
    [width, height]: [usize; 2],
    element: c_uint,
    call: &dyn Fn() -> Status,
) -> Status {
    let is_valid = residents().is_some() && !pitch.is_null() && [4, 8, 16].contains(&element);
    let Some(row) = width.checked_next_multiple_of(PITCH).filter(|_| is_valid) else { return call() };
    let was_forwarded = std::cell::Cell::new(false);
    // SAFETY: passed on to the caller.
    unsafe {
        let status = allocate(address, row.saturating_mul(height), &|| (was_forwarded.set(true), call()).1);
        if status == SUCCESS && !was_forwarded.get() {
            *pitch = row;
        }
        status
    }
}

#[inline]
pub fn free(address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let found = find(address).filter(|(_, block)| block.start == address);
    found.map_or_else(call, |(resident, block)| status(resident.free(block)))
}

/// Nothing if the driver would refuse work there, or capture it.
fn stream(resident: &Resident, handle: Handle) -> Option<Stream> {
    let (session, mut id) = (Session::get()?, 0);
    // SAFETY: the application is using the stream, and it only fills the id.
    let ask = || unsafe { resident.is_permitted().is_ok() && session.driver.stream_id(handle, &mut id) == SUCCESS };
    let is_usable = !capture::takes(session.driver, handle) && relaxed(session.driver, ask);
    is_usable.then(|| Some(Stream { handle, id, context: session.registry.context_of(handle)? }))?
}

#[inline]
pub fn free_on(handle: Handle, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let found = find(address).filter(|(_, block)| block.start == address);
    let found = found.and_then(|(resident, _)| Some((resident, stream(resident, handle)?)));
    found.map_or_else(call, |(resident, stream)| status(resident.arena().free_on(address, stream)))
}

/// An allocation from a pool on this GPU, unless it is left to the driver.
pub fn draw(device: Ordinal, pool: Handle, handle: Handle, bytes: usize) -> Option<Result<DevicePointer, Status>> {
    let resident = residents()?.on(device).filter(|resident| suits(resident, bytes))?;
    let stream = stream(resident, handle)?;
    let may_grow = resident.link.line.account.has_room(bytes as u64);
    Some(resident.obtain(bytes as u64, |arena| arena.draw(pool, stream, bytes as u64, may_grow)))
}

/// Between GPUs without peer access, the driver's other copies take only what its own `cuMemAlloc` made.
#[inline]
pub fn copy(handle: Handle, [to, from]: [DevicePointer; 2], bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let as_peers = |residents: &Residents| {
        let owner = |address| find(address).filter(|(_, block)| block.owner != 0).map(|(it, block)| (it, block.owner));
        let ((target, to_context), (source, from_context)) =
            residents.has_several().then(|| owner(to).zip(owner(from)))??;
        let driver = Session::get()?.driver;
        let is_needed = !std::ptr::eq(target, source) && !capture::takes(driver, handle);
        // SAFETY: it is the application's own copy, between the contexts that made its two ends.
        is_needed.then(|| unsafe { driver.copy_to_peer(to, to_context, from, from_context, bytes, handle) })
    };
    residents().and_then(as_peers).unwrap_or_else(call)
}

/// Pools give back what they keep beyond their thresholds.
#[inline]
pub fn tidy() {
    each_resident().for_each(|resident| resident.with(|arena| arena.tidy()));
}

/// Does something in each arena if the call has succeeded. Passes its status on.
fn after(status: Status, then: impl FnMut(&'static Resident)) -> Status {
    if status == SUCCESS {
        each_resident().for_each(then);
    }
    status
}

pub fn trim_pool(pool: Handle, keep: usize, call: &dyn Fn() -> Status) -> Status {
    after(call(), |resident| resident.with(|arena| arena.trim_pool(pool, keep as u64)))
}

pub fn destroy_pool(pool: Handle, call: &dyn Fn() -> Status) -> Status {
    let owner = each_resident().find(|resident| resident.arena().has_pool(pool));
    owner.map_or_else(call, |resident| status(resident.with(|arena| arena.destroy_pool(pool, || check(call())))))
}

/// # Safety
/// `value` is the call's output.
pub unsafe fn read_pool(pool: Handle, which: c_int, value: *mut u64, call: &dyn Fn() -> Status) -> Status {
    let Some(index) = pool_attribute::FIGURES.iter().position(|figure| *figure == which) else { return call() };
    // SAFETY: the driver has just written 64 bits there.
    after(call(), |resident| unsafe { *value += resident.arena().pool_figures(pool)[index] })
}

pub fn set_pool(pool: Handle, which: c_int, call: &dyn Fn() -> Status) -> Status {
    let [_, most_reserved, _, most_used] = pool_attribute::FIGURES;
    after(call(), |resident| {
        if [most_reserved, most_used].contains(&which) {
            resident.arena().reset_pool(pool, which == most_used);
        }
    })
}

/// The current context has been given the use of another's memory.
pub fn enable_peer(peer: Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some((session, residents)) = Session::get().zip(residents()).filter(|_| status == SUCCESS)
        && let Some((user, owner)) = session.registry.current().zip(Identity::of(session.driver, peer, Some(peer)))
        && let Some(resident) = residents.on(owner.ordinal)
    {
        resident.arena().admit(user.ordinal);
    }
    status
}

/// The GPUs get the use of all that we make on the pool's GPU.
///
/// # Safety
/// The list is as long as its count.
pub unsafe fn share_pool(pool: Handle, list: *const Access, count: usize, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some((session, residents)) = Session::get().zip(residents()).filter(|_| status == SUCCESS && count > 0)
        && let Some(resident) = session.pools.movable_on(pool).and_then(|device| residents.on(device))
    {
        // SAFETY: passed on to the caller.
        let users = unsafe { std::slice::from_raw_parts(list, count) }.iter().filter_map(Access::user);
        users.for_each(|user| resident.arena().admit(user));
    }
    status
}
