//! Device, managed and pinned memory, and questions about pointers.

use super::*;
use crate::allocations::{Allocation, Origin};

use crate::usage::in_pages;

const PITCH: usize = 512;

/// An allocation that the current context will own.
fn describe(d: &mut Call, size: usize, origin: Origin, flags: u32) -> Result<Allocation> {
    let context = d.current()?;
    d.forbid_unsafe_call()?;
    let charge = if origin == Origin::Device { in_pages(size) } else { 0 };
    Ok(Allocation { charge, flags, ..Allocation::new(size, origin, d.usable(context)?.gpu, context) })
}

fn allocate(d: &mut Call, out: Out<usize>, size: usize, origin: Origin, flags: u32) -> Result {
    let allocation = describe(d, size, origin, flags)?;
    out.check()?;
    out.set(d.allocate(allocation)?)
}

/// Waits for the owning context first, as the real driver may.
fn free(d: &mut Call, address: usize, fits: impl Fn(Origin) -> bool, unknown: Error) -> Result {
    d.forbid_unsafe_call()?;
    let context = d.allocations.by_address.get(&address).filter(|found| fits(found.origin)).ok_or(unknown)?.context;
    if context != 0 {
        d.drain(context)?;
    }
    d.free(address)
}

fn pinned(d: &Call, address: usize) -> Result<&Allocation> {
    d.current()?;
    let found = d.allocations.find(address).map(|found| found.1);
    found.filter(|found| matches!(found.origin, Origin::Host | Origin::Registered)).ok_or(INVALID_VALUE)
}

/// By `CUpointer_attribute`. Memory that the driver does not know has zero for each.
fn pointer_attribute(d: &Call, out: Out<usize>, which: u32, address: usize) -> Result {
    let found = d.allocations.find(address);
    let of = |value: &dyn Fn(usize, &Allocation) -> usize| found.map_or(0, |(start, found)| value(start, found));
    let on_host =
        |found: &Allocation| matches!(found.origin, Origin::Host | Origin::Registered) || is_mapped_host(d, found);
    let narrow = |value: usize| out.cast().set(value as u32);
    match which {
        1 => out.set(of(&|_, found| found.context)),
        2 => narrow(of(&|_, found| if on_host(found) { 1 } else { 2 })),
        3 => out.set(of(&|_, _| address)),
        4 => out.set(of(&|_, found| if has_host_pointer(found) { address } else { 0 })),
        7 | 11 | 19 => out.set(of(&|start, _| start)),
        8 => narrow(of(&|_, found| (found.origin == Origin::Managed).into())),
        9 => narrow(of(&|_, found| found.gpu)),
        12 | 18 => out.set(of(&|_, found| found.size)),
        17 => out.set(of(&|_, found| if let Origin::Pool(pool) = found.origin { pool } else { 0 })),
        _ => Err(INVALID_VALUE),
    }
}

fn has_host_pointer(found: &Allocation) -> bool {
    matches!(found.origin, Origin::Host | Origin::Registered | Origin::Managed)
}

pub fn is_mapped_host(d: &Call, found: &Allocation) -> bool {
    matches!(found.origin, Origin::Mapped(physical) if d.physicals.get(physical).is_ok_and(|it| it.gpu.is_none()))
}

/// Advice and prefetches are checked, and change nothing.
fn managed(d: &Call, address: usize, size: usize) -> Result {
    let managed = d.allocations.find(address).is_some_and(|(_, found)| found.origin == Origin::Managed);
    ensure(managed && d.allocations.covers(address, size), INVALID_VALUE)
}

api! {
    fn cuMemGetInfo_v2 @3020: (free: Out<u64>, total: Out<u64>) { |d|
        let gpu = d.usable(0)?.gpu;
        d.catch_up(gpu);
        free.set_optional(d.gpus[gpu].usage.free())?;
        total.set_optional(d.gpus[gpu].usage.size)
    }
    fn cuMemAlloc_v2 @3020: (out: Out<usize>, size: usize) { |d| allocate(d, out, size, Origin::Device, 0) }
    fn cuMemAllocPitch_v2 @3020: (out: Out<usize>, pitch: Out<usize>, width: usize, height: usize, element: u32) { |d|
        ensure([4, 8, 16].contains(&element), INVALID_VALUE)?;
        let row = width.checked_next_multiple_of(PITCH).ok_or(OUT_OF_MEMORY)?;
        pitch.set(row)?;
        allocate(d, out, row.saturating_mul(height), Origin::Device, 0)
    }
    fn cuMemAllocManaged @6000: (out: Out<usize>, size: usize, flags: u32) { |d|
        ensure([1, 2].contains(&flags), INVALID_VALUE)?;
        allocate(d, out, size, Origin::Managed, 0)
    }
    fn cuMemFree_v2 @3020: (address: usize) { |d|
        let fits = |origin| matches!(origin, Origin::Device | Origin::Managed | Origin::Pool(_) | Origin::Graph);
        d.usable(0).err().filter(|error| *error == LAUNCH_FAILED || *error == ILLEGAL_ADDRESS).map_or(Ok(()), Err)?;
        if address == 0 { d.forbid_unsafe_call() } else { free(d, address, fits, INVALID_VALUE) }
    }
    fn cuMemAllocHost_v2 @3020: (out: Out<usize>, size: usize) { |d| allocate(d, out, size, Origin::Host, 0) }
    fn cuMemHostAlloc @2020: (out: Out<usize>, size: usize, flags: u32) { |d|
        ensure(flags < 8, INVALID_VALUE)?;
        allocate(d, out, size, Origin::Host, flags)
    }
    fn cuMemFreeHost @2000: (address: usize) { |d|
        if address == 0 { Ok(()) } else { free(d, address, |origin| origin == Origin::Host, INVALID_VALUE) }
    }
    fn cuMemHostRegister @4000, cuMemHostRegister_v2 @6050: (address: usize, size: usize, flags: u32) { |d|
        let allocation = describe(d, size, Origin::Registered, flags)?;
        let end = address.checked_add(size).filter(|_| address != 0 && size != 0 && flags < 16).ok_or(INVALID_VALUE)?;
        let overlaps = d.allocations.find(address).is_some() || d.allocations.by_address.range(address..end).next().is_some();
        ensure(!overlaps, HOST_MEMORY_ALREADY_REGISTERED)?;
        d.allocations.by_address.insert(address, allocation);
        Ok(())
    }
    fn cuMemHostUnregister @4000: (address: usize) { |d|
        free(d, address, |origin| origin == Origin::Registered, HOST_MEMORY_NOT_REGISTERED)
    }
    fn cuMemHostGetDevicePointer_v2 @3020: (out: Out<usize>, address: usize, flags: u32) { |d|
        pinned(d, address).and(ensure(flags == 0, INVALID_VALUE))?;
        out.set(address)
    }
    fn cuMemHostGetFlags @2030: (out: Out<u32>, address: usize) { |d| out.set(pinned(d, address)?.flags) }
    fn cuMemGetAddressRange_v2 @3020: (base: Out<usize>, size: Out<usize>, address: usize) { |d|
        let (start, allocation) = d.allocations.find(address).ok_or(NOT_FOUND)?;
        // For mapped host memory, the real driver gives an address that is not the mapping's.
        base.set_optional(if is_mapped_host(d, allocation) { 0 } else { start })?;
        size.set_optional(allocation.size)
    }
    fn cuPointerGetAttribute @4000: (out: Out<usize>, which: u32, address: usize) { |d|
        let (_, found) = d.allocations.find(address).ok_or(INVALID_VALUE)?;
        ensure(which != 4 || has_host_pointer(found), INVALID_VALUE)?;
        pointer_attribute(d, out, which, address)
    }
    fn cuPointerGetAttributes @7000: (count: u32, which: In<u32>, out: In<Out<usize>>, address: usize) { |d|
        (0..count as usize).try_for_each(|i| pointer_attribute(d, out.at(i)?, which.at(i)?, address))
    }
    fn cuPointerSetAttribute @6000: (_value: usize, which: u32, address: usize) { |d|
        let (_, found) = d.allocations.find(address).filter(|_| which == 6).ok_or(INVALID_VALUE)?;
        ensure(!matches!(found.origin, Origin::Mapped(_)), NOT_SUPPORTED)
    }
    // No other process can open the handle.
    fn cuIpcGetMemHandle @4010: (out: Out<[usize; 8]>, address: usize) { |d|
        d.allocations.find(address).filter(|(_, found)| found.origin == Origin::Device).ok_or(INVALID_VALUE)?;
        out.set([address; 8])
    }
    fn cuMemAdvise @8000, cuMemAdvise_v2 @12020: (address: usize, size: usize) { |d| managed(d, address, size) }
    fn cuMemPrefetchAsync @8000, cuMemPrefetchAsync_ptsz @8000: (address: usize, size: usize, _device: i32, stream: Handle) { |d|
        d.stream(stream).and(managed(d, address, size))
    }
    fn cuMemPrefetchAsync_v2 @12020, cuMemPrefetchAsync_v2_ptsz @12020:
        (address: usize, size: usize, _location: u64, _flags: u32, stream: Handle) { |d|
        d.stream(stream).and(managed(d, address, size))
    }
}
