//! Questions about addresses. In a swappable process they get the answers that the driver's own allocations would.

use std::ffi::{c_int, c_uint};

use cugate_cuda::memory::pointer_attribute::*;
use cugate_cuda::{CONTEXT_SYNC_MEMOPS, DevicePointer, NOT_SUPPORTED, Opaque, SUCCESS, Status};

use super::movable::find;
use super::physical::share_range;
use super::residence::{each_tenant, steady, tenants, using};
use crate::device::driver::within;
use crate::session::Session;

/// Keeps our blocks' ids apart from the driver's.
const OUR_IDS: u64 = 1 << 62;

/// # Safety
/// The driver has just written this attribute to `output`.
unsafe fn correct(which: c_int, output: Opaque, address: DevicePointer) {
    let mut all = each_tenant().filter(|_| !output.is_null());
    let Some(tenant) = all.find(|tenant| !tenant.arena().chunks_in(address..address.saturating_add(1)).is_empty())
    else {
        return;
    };
    let block = tenant.arena().describe(address);
    // SAFETY: passed on to the caller. Each attribute is written at its own width.
    unsafe {
        let wide = |value: u64| output.cast::<u64>().write_unaligned(value);
        match (which, block) {
            (MEMORY_TYPE, _) => output.cast::<c_uint>().write_unaligned(DEVICE_MEMORY),
            (DEVICE_ORDINAL, _) => output.cast::<c_int>().write_unaligned(tenant.link.line.gpu.ordinal),
            (CONTEXT, Some(block)) => wide(block.owner as u64),
            (BUFFER_ID, Some(block)) => wide(OUR_IDS | (tenant.link.line.gpu.ordinal as u64) << 48 | block.serial),
            (RANGE_START, Some(block)) => wide(block.start),
            (RANGE_SIZE, Some(block)) => wide(block.bytes),
            (POOL, Some(block)) => wide(block.pool as u64),
            _ => {}
        }
    }
}

/// # Safety
/// The two lists are as long as their count, and the second has the call's outputs.
pub unsafe fn attributes(
    count: c_uint,
    which: *const c_int,
    outputs: *const Opaque,
    address: DevicePointer,
    call: &dyn Fn() -> Status,
) -> Status {
    let status = steady(call);
    if status == SUCCESS && tenants().is_some() {
        // SAFETY: passed on to the caller.
        (0..count as usize).for_each(|index| unsafe { correct(*which.add(index), *outputs.add(index), address) });
    }
    status
}

/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn range(start: *mut u64, bytes: *mut usize, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let status = steady(call);
    if let Some((_, block)) = find(address).filter(|_| status == SUCCESS) {
        // SAFETY: passed on to the caller. Either may be null.
        unsafe {
            start.as_mut().into_iter().for_each(|start| *start = block.start);
            bytes.as_mut().into_iter().for_each(|bytes| *bytes = block.bytes as usize);
        }
    }
    status
}

/// Libraries set `SYNC_MEMOPS` before they give memory to a network card, so it then stays where it is. For mapped
/// memory the driver takes that setting only for a whole context.
pub fn set_attribute(which: c_int, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let found = Session::get().zip(find(address)).filter(|(_, (_, block))| which == SYNC_MEMOPS && block.owner != 0);
    let Some((&Session { driver, .. }, (_, block))) = found else { return steady(call) };
    let for_context = || {
        let mut flags = 0;
        // SAFETY: the first call only fills the flags.
        unsafe { [driver.context_flags(&mut flags), driver.set_context_flags(flags | CONTEXT_SYNC_MEMOPS)][1] }
    };
    let set = || match call() {
        NOT_SUPPORTED => within(driver, block.owner, for_context).unwrap_or(NOT_SUPPORTED),
        status => status,
    };
    using(|| share_range(block.start, block.bytes as usize, &set))
}
