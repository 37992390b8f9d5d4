//! Physical allocations, reserved addresses, and the mappings between them.

use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

use super::memory::is_mapped_host;
use super::*;
use crate::allocations::{Allocation, Origin, Physical};
use crate::pools::Place;

const GRANULARITY: usize = 2 << 20;
/// From this size on, a full GPU cannot map host memory, as on the real driver. Its page tables need room.
const LEAST_WITH_PAGE_TABLES: u64 = 1 << 30;

/// How `CUmemAllocationProp` and `CUmemPoolProps` both start.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Properties {
    kind: u32,
    _handle_types: u32,
    location: u32,
    device: i32,
    _windows: usize,
}

impl Properties {
    pub fn new(kind: u32, [location, device]: [u32; 2]) -> Self {
        Self { kind, location, device: device as i32, ..Self::default() }
    }

    pub fn on(gpu: usize) -> Self {
        Self::new(1, [1, gpu as u32])
    }

    /// A GPU has two locality domains, whose number follows the device's in a byte of its own.
    pub fn place(self, d: &Call) -> Result<Place> {
        match (self.kind, self.location, self.device.to_le_bytes()) {
            (1, 1, _) => d.ordinal(self.device).map(Place::Device),
            (1, 6, [device, 0 | 1, ..]) => d.ordinal(device.into()).map(Place::Device),
            (1, 2 | 3, _) => Ok(Place::Host),
            (2, 1, _) => d.ordinal(self.device).map(|_| Place::Managed),
            (2, 0 | 2 | 3, _) => Ok(Place::Managed),
            _ => Err(INVALID_VALUE),
        }
    }

    /// For physical memory, which cannot be managed. `None` is on the host.
    fn gpu(self, d: &Call) -> Result<Option<usize>> {
        self.place(d).and_then(|place| ensure(place != Place::Managed, INVALID_VALUE).map(|()| place.gpu()))
    }
}

fn granular(size: usize) -> Result {
    ensure(size > 0 && size.is_multiple_of(GRANULARITY), INVALID_VALUE)
}

fn map_fresh(size: usize, protection: ProtFlags, flags: MapFlags) -> Result<usize> {
    // SAFETY: the kernel chooses an address that nothing uses.
    let address = unsafe { mm::mmap_anonymous(std::ptr::null_mut(), size, protection, flags | MapFlags::NORESERVE) };
    address.map(|address| address as usize).map_err(|_| OUT_OF_MEMORY)
}

/// # Safety
/// The range must come from `map_fresh`, with nothing in `Allocations` left in it.
unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: the caller's promise. An empty range fails and changes nothing.
    _ = unsafe { mm::munmap(address as _, size) };
}

fn release(d: &mut Call, handle: Handle) -> Result {
    let physical = d.physicals.get_mut(handle)?;
    physical.references -= 1;
    if physical.references == 0 {
        let Physical { gpu, address, size, .. } = d.physicals.remove(handle)?;
        gpu.into_iter().for_each(|gpu| d.gpus[gpu].usage.give_back(size as u64));
        // SAFETY: `cuMemCreate` mapped it, and only its duplicates are ever handed out.
        unsafe { unmap(address, size) };
    }
    Ok(())
}

/// The start, size and physical allocation of each mapping, if they fill the range exactly.
fn mappings(d: &Call, mut address: usize, size: usize) -> Result<Vec<(usize, usize, Handle)>> {
    let end = address.saturating_add(size);
    let mut found = Vec::new();
    while address < end {
        let Some(&Allocation { origin: Origin::Mapped(physical), size, .. }) = d.allocations.by_address.get(&address)
        else {
            break;
        };
        found.push((address, size, physical));
        address += size;
    }
    ensure(address == end && size > 0, INVALID_VALUE).map(|()| found)
}

fn vacant(d: &Call, address: usize, size: usize) -> bool {
    d.allocations.find(address).is_none() && d.allocations.by_address.range(address..address + size).next().is_none()
}

api! {
    fn cuMemGetAllocationGranularity @10020: (out: Out<usize>, properties: In<Properties>, _option: u32) { |d|
        properties.get()?.gpu(d)?;
        out.set(GRANULARITY)
    }
    fn cuMemCreate @10020: (out: Out<Handle>, size: usize, properties: In<Properties>, flags: u64) { |d|
        let (gpu, properties) = (properties.get()?.gpu(d)?, properties.cast().get()?);
        granular(size).and(out.check()).and(ensure(flags == 0, INVALID_VALUE))?;
        let address = map_fresh(size, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED)?;
        // SAFETY: it was mapped just above, and nothing knows of it.
        gpu.map_or(Ok(()), |gpu| d.charge(gpu, size as u64)).inspect_err(|_| unsafe { unmap(address, size) })?;
        out.set(d.physicals.insert(Physical { gpu, address, size, properties, references: 1 }))
    }
    fn cuMemRelease @10020: (handle: Handle) { |d| release(d, handle) }
    fn cuMemRetainAllocationHandle @11000: (out: Out<Handle>, address: usize) { |d|
        let Some((_, &Allocation { origin: Origin::Mapped(handle), .. })) = d.allocations.find(address) else {
            return Err(INVALID_VALUE);
        };
        out.set(handle)?;
        d.physicals.get_mut(handle).map(|physical| physical.references += 1)
    }
    // No other process can import the descriptor.
    fn cuMemExportToShareableHandle @10020: (out: Out<i32>, handle: Handle, kind: u32, flags: u64) { |d|
        let [_, kinds, ..] = d.physicals.get(handle)?.properties;
        ensure(kind == 1 && kinds & kind != 0 && flags == 0, INVALID_VALUE).and(out.check())?;
        out.set(std::os::fd::IntoRawFd::into_raw_fd(std::fs::File::open("/dev/null").map_err(|_| OPERATING_SYSTEM)?))
    }
    fn cuMemGetAllocationPropertiesFromHandle @10020: (out: Out<[u32; 8]>, handle: Handle) { |d|
        out.set(d.physicals.get(handle)?.properties)
    }
    fn cuMemAddressReserve @10020: (out: Out<usize>, size: usize, alignment: usize, _hint: usize, flags: u64) { |d|
        let alignment = alignment.max(GRANULARITY);
        granular(size).and(out.check()).and(ensure(flags == 0 && alignment.is_power_of_two(), INVALID_VALUE))?;
        let padded = map_fresh(size.saturating_add(alignment), ProtFlags::empty(), MapFlags::PRIVATE)?;
        let address = padded.next_multiple_of(alignment);
        // SAFETY: these are the unused ends of what was mapped just above.
        unsafe {
            unmap(padded, address - padded);
            unmap(address + size, padded + alignment - address);
        }
        d.allocations.reserved.insert(address, size);
        out.set(address)
    }
    fn cuMemAddressFree @10020: (address: usize, size: usize) { |d|
        ensure(d.allocations.reserved.get(&address) == Some(&size) && vacant(d, address, size), INVALID_VALUE)?;
        d.allocations.reserved.remove(&address);
        // SAFETY: it is a whole reservation, with no mapping left in it.
        unsafe { unmap(address, size) };
        Ok(())
    }
    fn cuMemMap @10020: (address: usize, size: usize, offset: usize, handle: Handle, flags: u64) { |d|
        granular(size).and(granular(address))?;
        let reservation = d.allocations.reserved.range(..=address).next_back();
        let reserved = reservation.is_some_and(|(start, length)| address.saturating_add(size) <= start + length);
        ensure(reserved && vacant(d, address, size) && flags == 0, INVALID_VALUE)?;
        let physical = d.physicals.get_mut(handle)?;
        ensure(offset == 0 && size == physical.size, NOT_SUPPORTED)?;
        // SAFETY: an old size of zero duplicates a shared mapping, here over a vacant part of a reservation.
        unsafe { mm::mremap_fixed(physical.address as _, 0, size, MremapFlags::MAYMOVE, address as _) }
            .map_err(|_| OUT_OF_MEMORY)?;
        physical.references += 1;
        let allocation = Allocation::new(size, Origin::Mapped(handle), physical.gpu.unwrap_or(0), 0);
        d.allocations.by_address.insert(address, Allocation { accessible: false, ..allocation });
        Ok(())
    }
    fn cuMemSetAccess @10020: (address: usize, size: usize, access: In<[u32; 3]>, count: usize) { |d|
        let accessible = access.list(count)?.iter().any(|&[_, _, flags]| flags != 0);
        mappings(d, address, size)?;
        let first = &d.allocations.by_address[&address];
        let usage = &d.gpus[first.gpu].usage;
        ensure(!is_mapped_host(d, first) || usage.size < LEAST_WITH_PAGE_TABLES || usage.free() > 0, OUT_OF_MEMORY)?;
        d.allocations.by_address.range_mut(address..address + size).for_each(|(_, found)| found.accessible = accessible);
        Ok(())
    }
    fn cuMemUnmap @10020: (address: usize, size: usize) { |d|
        for (address, size, physical) in mappings(d, address, size)? {
            d.free(address)?;
            // SAFETY: this puts the empty reservation back over a mapping that nothing knows any more.
            unsafe { mm::mmap_anonymous(address as _, size, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::FIXED) }
                .map_err(|_| OPERATING_SYSTEM)?;
            release(d, physical)?;
        }
        Ok(())
    }
}
