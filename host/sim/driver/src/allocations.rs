//! The memory that the driver knows. Device memory is host memory that costs nothing until touched.

use std::collections::BTreeMap;

use memmap2::{MmapMut, MmapOptions};

use crate::command::Word;
use crate::driver::Driver;
use crate::error::*;
use crate::table::Handle;
use crate::usage::stacks;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Device,
    Managed,
    Pool(Handle),
    /// From a pool, with its free in some stream.
    Leaving,
    /// Of an allocation node.
    Graph,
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
    /// When the GPU is full, pools give back what they keep.
    pub fn charge(&mut self, gpu: usize, bytes: u64) -> Result {
        self.gpus[gpu].usage.take(bytes).or_else(|_| {
            self.trim_pools(true);
            self.gpus[gpu].usage.take(bytes)
        })
    }

    /// For what has no address, and goes when its context does.
    pub fn charge_context(&mut self, context: Handle, bytes: u64) -> Result {
        self.charge(self.contexts.get(context)?.gpu, bytes)?;
        self.contexts.get_mut(context).map(|context| context.charged += bytes)
    }

    pub fn refund_context(&mut self, context: Handle, bytes: u64) -> Result {
        let context = self.contexts.get_mut(context)?;
        context.charged -= bytes;
        self.gpus[context.gpu].usage.give_back(bytes);
        Ok(())
    }

    pub fn resize_stacks(&mut self, context: Handle, size: usize) -> Result {
        let (old, new) = (stacks(self.contexts.get(context)?.limits[0]), stacks(size));
        if new > old { self.charge_context(context, new - old) } else { self.refund_context(context, old - new) }?;
        self.contexts.get_mut(context).map(|context| context.limits[0] = size)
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
        let &Allocation { origin, gpu, charge, size, .. } =
            self.allocations.by_address.get(&address).ok_or(INVALID_VALUE)?;
        if origin == Origin::Graph {
            // The next launch uses the address again.
            return self.gpus[gpu].graph_memory.unfreed.remove(&address).map(drop).ok_or(INVALID_VALUE);
        }
        self.allocations.by_address.remove(&address);
        self.gpus[gpu].usage.give_back(charge);
        if let Origin::Pool(pool) = origin {
            self.pools.get_mut(pool)?.used -= size as u64;
            self.trim_pools(false);
        }
        Ok(())
    }

    pub fn free_all_of(&mut self, context: Handle) {
        for (address, allocation) in self.allocations.by_address.extract_if(.., |_, found| found.context == context) {
            self.gpus[allocation.gpu].usage.give_back(allocation.charge);
            self.gpus[allocation.gpu].graph_memory.unfreed.remove(&address);
        }
    }
}
