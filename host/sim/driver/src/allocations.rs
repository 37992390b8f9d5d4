//! The memory that the driver knows. Device memory is host memory that costs nothing until touched.

use std::collections::BTreeMap;

use memmap2::{MmapMut, MmapOptions};

use crate::command::Word;
use crate::driver::{Driver, SPEC};
use crate::error::*;
use crate::table::Handle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Device,
    Managed,
    Pool(Handle),
    Host,
    Registered,
    /// A `cuMemMap` mapping of this physical allocation.
    Mapped(Handle),
}

pub struct Allocation {
    pub size: usize,
    pub origin: Origin,
    pub gpu: usize,
    /// The context whose destruction frees it, or zero if it outlives contexts.
    pub context: Handle,
    /// How much of the GPU's memory it takes.
    pub charge: u64,
    pub flags: u32,
    /// False for a `cuMemMap` mapping until `cuMemSetAccess` is called.
    pub accessible: bool,
    pub _backing: Option<MmapMut>,
}

impl Allocation {
    pub fn new(size: usize, origin: Origin, gpu: usize, context: Handle) -> Self {
        Self { size, origin, gpu, context, charge: 0, flags: 0, accessible: true, _backing: None }
    }
}

pub struct Pool {
    /// `None` for a pool in host memory.
    pub gpu: Option<usize>,
    /// Zero for no limit.
    pub max_size: u64,
    pub release_threshold: u64,
    pub used: u64,
    pub most_used: u64,
}

/// What `cuMemCreate` makes.
pub struct Physical {
    /// `None` in host memory.
    pub gpu: Option<usize>,
    /// The start of a shared host mapping, which `cuMemMap` duplicates.
    pub address: usize,
    pub size: usize,
    pub properties: [u32; 8],
    /// How many handles and mappings keep it alive.
    pub references: usize,
}

#[derive(Default)]
pub struct Allocations {
    pub by_address: BTreeMap<usize, Allocation>,
    /// The size of each range from `cuMemAddressReserve`.
    pub reserved: BTreeMap<usize, usize>,
}

impl Allocations {
    /// The allocation that holds `address`, and its start.
    pub fn find(&self, address: usize) -> Option<(usize, &Allocation)> {
        let (&start, allocation) = self.by_address.range(..=address).next_back()?;
        (address - start < allocation.size).then_some((start, allocation))
    }

    /// Whether the whole range is accessible. It may span allocations only if they are adjacent mappings.
    pub fn covers(&self, mut address: usize, size: usize) -> bool {
        let end = address.saturating_add(size);
        while let Some((start, allocation)) = self.find(address).filter(|(_, found)| found.accessible) {
            address = start + allocation.size;
            if address >= end || !matches!(allocation.origin, Origin::Mapped(_)) {
                break;
            }
        }
        address >= end
    }

    pub fn has(&self, word: Word) -> bool {
        word.address.is_multiple_of(word.size) && self.covers(word.address, word.size)
    }

    pub fn load(&self, word: Word) -> Result<u64> {
        ensure(self.has(word), ILLEGAL_ADDRESS)?;
        // SAFETY: known memory is mapped, and `has` checked the alignment.
        Ok(unsafe { word.load() })
    }

    pub fn store(&self, word: Word, value: u64) -> Result {
        const READ_ONLY: u32 = 8;
        let writable = self.find(word.address).is_some_and(|(_, found)| found.flags & READ_ONLY == 0);
        ensure(writable && self.has(word), ILLEGAL_ADDRESS)?;
        // SAFETY: as in `load`, and it was not registered as read-only.
        unsafe { word.store(value) };
        Ok(())
    }
}

impl Driver {
    pub fn charge(&mut self, gpu: usize, bytes: u64) -> Result {
        let used = &mut self.gpus[gpu].memory_used;
        ensure(bytes <= SPEC.memory - *used, OUT_OF_MEMORY)?;
        *used += bytes;
        Ok(())
    }

    /// Backs the allocation and charges for it.
    pub fn allocate(&mut self, mut allocation: Allocation) -> Result<usize> {
        ensure(allocation.size > 0, INVALID_VALUE)?;
        let backing =
            MmapOptions::new().len(allocation.size).no_reserve_swap().map_anon().map_err(|_| OUT_OF_MEMORY)?;
        self.charge(allocation.gpu, allocation.charge)?;
        let address = backing.as_ptr() as usize;
        allocation._backing = Some(backing);
        self.allocations.by_address.insert(address, allocation);
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        let allocation = self.allocations.by_address.remove(&address).ok_or(INVALID_VALUE)?;
        self.gpus[allocation.gpu].memory_used -= allocation.charge;
        if let Origin::Pool(pool) = allocation.origin
            && let Ok(pool) = self.pools.get_mut(pool)
        {
            pool.used = pool.used.saturating_sub(allocation.size as u64);
        }
        Ok(())
    }

    pub fn free_all_of(&mut self, context: Handle) {
        for (_, allocation) in self.allocations.by_address.extract_if(.., |_, found| found.context == context) {
            self.gpus[allocation.gpu].memory_used -= allocation.charge;
        }
    }
}
