//! In a swappable process: the program's own `cuMemCreate` memory, and memory that it shares with others.

use std::ops::Range;

use cugate_cuda::memory::{Access, PhysicalProperties};
use cugate_cuda::{DevicePointer, INVALID_VALUE, NOT_SUPPORTED, SUCCESS, Status};

use super::movable::{find, status};
use super::residence::{each_resident, residents};
use crate::swap::arena::Arena;
use crate::swap::chunk::check;
use crate::swap::resident::Resident;

fn range(address: DevicePointer, bytes: usize) -> Range<DevicePointer> {
    address..address.saturating_add(bytes as u64)
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn create(
    handle: *mut u64,
    bytes: usize,
    properties: Option<&PhysicalProperties>,
    flags: u64,
    call: &dyn Fn() -> Status,
) -> Status {
    let make = |properties: &PhysicalProperties| {
        let resident = residents()?.on(properties.movable_on().filter(|_| flags == 0 && !handle.is_null())?)?;
        let made = resident.obtain(bytes as u64, |arena| arena.create(bytes as u64, *properties));
        // SAFETY: passed on to the caller.
        Some(status(made.map(|made| unsafe { *handle = made })))
    };
    properties.and_then(make).unwrap_or_else(call)
}

/// `ours` stands in for the call if the handle is ours.
fn with_handle(
    handle: u64,
    call: &dyn Fn() -> Status,
    ours: impl FnOnce(&mut Arena, u64) -> Result<(), Status>,
) -> Status {
    let found = residents().and_then(|residents| residents.behind(handle));
    found.map_or_else(call, |(resident, chunk)| status(resident.with(|arena| ours(arena, chunk))))
}

pub fn release(handle: u64, call: &dyn Fn() -> Status) -> Status {
    with_handle(handle, call, Arena::release)
}

pub fn map(
    address: DevicePointer,
    bytes: usize,
    offset: usize,
    handle: u64,
    flags: u64,
    call: &dyn Fn() -> Status,
) -> Status {
    with_handle(handle, call, |arena, chunk| match flags {
        0 => arena.map(chunk, address, bytes as u64, offset as u64),
        _ => Err(INVALID_VALUE),
    })
}

pub fn properties(output: Option<&mut PhysicalProperties>, handle: u64, call: &dyn Fn() -> Status) -> Status {
    with_handle(handle, call, |arena, chunk| {
        *output.ok_or(INVALID_VALUE)? = arena.properties(chunk)?;
        Ok(())
    })
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn retain(handle: *mut u64, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let retained = each_resident().filter(|_| !handle.is_null()).find_map(|resident| {
        let mut arena = resident.arena();
        arena.chunks_in(range(address, 1)).pop().map(|chunk| arena.retain(chunk))
    });
    // SAFETY: passed on to the caller.
    retained.map_or_else(call, |retained| status(retained.map(|retained| unsafe { *handle = retained })))
}

/// Makes a call that changes mappings, with every arena that has some in the range locked, since another thread may map
/// those addresses again at once.
fn changing(addresses: &Range<DevicePointer>, call: &dyn Fn() -> Status, then: &dyn Fn(&mut Arena)) -> Status {
    let Some(residents) = residents() else { return call() };
    let concerned: Vec<_> =
        residents.all().filter(|resident| !resident.arena().chunks_in(addresses.clone()).is_empty()).collect();
    fn nest(rest: &[&Resident], call: &dyn Fn() -> Status, then: &dyn Fn(&mut Arena)) -> Status {
        let Some((first, rest)) = rest.split_first() else { return call() };
        first.with(|arena| status(check(nest(rest, call, then)).map(|()| then(arena))))
    }
    nest(&concerned, call, then)
}

pub fn unmap(address: DevicePointer, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    changing(&range(address, bytes), call, &|arena| arena.unmapped(range(address, bytes)))
}

/// # Safety
/// The list is as long as its count.
pub unsafe fn set_access(
    address: u64,
    bytes: usize,
    list: *const Access,
    count: usize,
    call: &dyn Fn() -> Status,
) -> Status {
    // SAFETY: passed on to the caller, and the driver has just read it.
    let changes = || if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(list, count) } };
    changing(&range(address, bytes), call, &|arena| arena.access_changed(range(address, bytes), changes()))
}

fn refuse(why: &'static str) -> Status {
    residents().into_iter().for_each(|residents| residents.complain(why));
    NOT_SUPPORTED
}

const IS_OUT: &str =
    "memory cannot be shared while it is off the card; `cugate restore` the job first, or start it without --swappable";

/// For a call that shows a handle's memory to another process or device, after which it stays on the card. `call` is
/// given the driver's handle.
pub fn share(handle: u64, call: &dyn Fn(u64) -> Status) -> Status {
    let Some((resident, chunk)) = residents().and_then(|residents| residents.behind(handle)) else {
        return call(handle);
    };
    resident.with(|arena| match arena.handle_on_card(chunk).map(call) {
        Some(SUCCESS) => (arena.pin(chunk), SUCCESS).1,
        Some(failure) => failure,
        None => arena.properties(chunk).map_or_else(|unknown| unknown, |_| refuse(IS_OUT)),
    })
}

/// The same for a range of addresses.
pub fn share_range(address: DevicePointer, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let addresses = range(address, bytes);
    let is_out =
        |arena: &Arena| arena.chunks_in(addresses.clone()).iter().any(|chunk| arena.handle_on_card(*chunk).is_none());
    if each_resident().any(|resident| is_out(&resident.arena())) {
        return refuse(IS_OUT);
    }
    changing(&addresses, call, &|arena| {
        arena.chunks_in(addresses.clone()).into_iter().for_each(|chunk| arena.pin(chunk))
    })
}

/// The driver has no such handles for memory that can be remapped.
pub fn share_by_ipc(address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    match find(address).filter(|(_, block)| block.owner != 0) {
        Some(_) => refuse(
            "cuIpcGetMemHandle cannot share the memory of a job that was started with --swappable; start it without, \
             or share by cuMemExportToShareableHandle",
        ),
        None => call(),
    }
}
