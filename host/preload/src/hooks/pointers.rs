//! Questions about addresses. In a swappable process they get the answers that the driver's own allocations would.

use std::ffi::{c_int, c_uint};
use std::ops::Range;

use cugate_cuda::memory::pointer_attribute::*;
use cugate_cuda::{CONTEXT_SYNC_MEMOPS, DevicePointer, INVALID_VALUE, NOT_SUPPORTED, Opaque, Ordinal, SUCCESS, Status};

use super::movable::find;
use super::physical::share_range;
use super::residence::{each_resident, steady, using};
use crate::device::driver::within;
use crate::session::Session;
use crate::swap::arena::Description;

/// Keeps our blocks' ids apart from the driver's.
const OUR_IDS: u64 = 1 << 62;

/// What we know of an address that is mapped to a chunk. While that is out, the driver describes the host's memory.
struct Known {
    address: DevicePointer,
    device: Ordinal,
    mapping: Range<DevicePointer>,
    /// Absent in a mapping of the application's own.
    block: Option<Description>,
}

fn known(address: DevicePointer) -> Option<Known> {
    each_resident().find_map(|resident| {
        let (arena, device) = (resident.arena(), resident.link.line.gpu.ordinal);
        Some(Known { address, device, mapping: arena.mapping_at(address)?, block: arena.describe(address) })
    })
}

impl Known {
    /// # Safety
    /// The driver has just written this attribute to `output`, unless that is null.
    unsafe fn correct(&self, which: c_int, output: Opaque) {
        // SAFETY: passed on to the caller. Each attribute is written at its own width.
        unsafe {
            let wide = |value: u64| output.cast::<u64>().write_unaligned(value);
            match (which, self.block) {
                _ if output.is_null() => {}
                (MEMORY_TYPE, _) => output.cast::<c_uint>().write_unaligned(DEVICE_MEMORY),
                (DEVICE_ORDINAL, _) => output.cast::<c_int>().write_unaligned(self.device),
                (DEVICE_POINTER, _) => wide(self.address),
                (HOST_POINTER, _) => wide(0),
                (MAPPING_START, _) => wide(self.mapping.start),
                (MAPPING_SIZE, _) => wide(self.mapping.end - self.mapping.start),
                (CONTEXT, Some(block)) => wide(block.owner as u64),
                (BUFFER_ID, Some(block)) => wide(OUR_IDS | (self.device as u64) << 48 | block.serial),
                (RANGE_START, Some(block)) => wide(block.start),
                (RANGE_SIZE, Some(block)) => wide(block.bytes),
                (POOL, Some(block)) => wide(block.pool as u64),
                _ => {}
            }
        }
    }
}

/// # Safety
/// `output` is the call's.
pub unsafe fn attribute(which: c_int, output: Opaque, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    // SAFETY: passed on to the caller.
    match unsafe { attributes(1, &which, &output, address, call) } {
        SUCCESS if which == HOST_POINTER && known(address).is_some() => INVALID_VALUE,
        status => status,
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
    if let Some(known) = known(address).filter(|_| status == SUCCESS) {
        // SAFETY: passed on to the caller.
        (0..count as usize).for_each(|index| unsafe { known.correct(*which.add(index), *outputs.add(index)) });
    }
    status
}

/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn range(start: *mut u64, bytes: *mut usize, address: DevicePointer, call: &dyn Fn() -> Status) -> Status {
    let status = steady(call);
    if let Some(Known { mapping, block, .. }) = known(address).filter(|_| status == SUCCESS) {
        let range = block.map_or(mapping, |block| block.start..block.start + block.bytes);
        // SAFETY: passed on to the caller. Either may be null.
        unsafe {
            start.as_mut().into_iter().for_each(|start| *start = range.start);
            bytes.as_mut().into_iter().for_each(|bytes| *bytes = (range.end - range.start) as usize);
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
