//! All of a process's movable memory on one GPU.

use std::ops::Range;

use cugate_cuda::memory::{Access, PhysicalProperties};
use cugate_cuda::{DevicePointer, Driver, Handle, INVALID_VALUE, Ordinal, Status};

use super::blocks::Blocks;
use super::chunk::View;
use super::handles::Handles;
pub use super::pools::Stream;
use super::store::{ChunkId, Store};

pub struct Arena {
    pub(super) store: Store,
    pub(super) blocks: Blocks,
    handles: Handles,
}

/// What the driver would say of an allocation that we made in its place.
#[derive(Clone, Copy)]
pub struct Description {
    pub start: DevicePointer,
    pub bytes: u64,
    pub serial: u64,
    pub owner: Handle,
    pub pool: Handle,
}

impl Arena {
    pub(super) fn new(driver: &'static Driver, device: Ordinal, card: u64) -> Self {
        Self { store: Store::new(driver, device, card), blocks: Blocks::new(card), handles: Handles::default() }
    }

    pub fn describe(&self, address: DevicePointer) -> Option<Description> {
        let (start, block) = self.blocks.find(address)?;
        Some(Description { start, bytes: block.bytes, serial: block.serial, owner: block.owner, pool: block.pool })
    }

    pub fn mapping_at(&self, address: DevicePointer) -> Option<Range<DevicePointer>> {
        self.store.view_at(address)
    }

    pub fn chunks_in(&self, range: Range<DevicePointer>) -> Vec<ChunkId> {
        self.store.views_in(range).into_iter().map(|(_, chunk)| chunk).collect()
    }

    pub fn allocate(&mut self, owner: Handle, bytes: u64) -> Result<DevicePointer, Status> {
        self.blocks.allocate(&mut self.store, owner, bytes)
    }

    pub fn draw(&mut self, pool: Handle, stream: Stream, bytes: u64, may_grow: bool) -> Result<DevicePointer, Status> {
        self.blocks.draw(&mut self.store, pool, stream, bytes, may_grow)
    }

    pub fn free_on(&mut self, address: DevicePointer, stream: Stream) -> Result<(), Status> {
        self.blocks.free_on(&self.store, address, stream)
    }

    pub fn has_pool(&mut self, pool: Handle) -> bool {
        self.blocks.pool(pool).is_some()
    }

    /// What a pool has reserved and used, now and at the most, in the order of the driver's attributes.
    pub fn pool_figures(&mut self, pool: Handle) -> [u64; 4] {
        self.blocks.pool(pool).map_or([0; 4], |pool| [pool.heap.reserved(), pool.most[0], pool.used, pool.most[1]])
    }

    /// Starts one of its two highest figures afresh.
    pub fn reset_pool(&mut self, pool: Handle, of_used: bool) {
        if let Some(pool) = self.blocks.pool(pool) {
            pool.most[usize::from(of_used)] = if of_used { pool.used } else { pool.heap.reserved() };
        }
    }

    pub fn trim_pool(&mut self, pool: Handle, keep: u64) {
        if let Some(pool) = self.blocks.pool(pool) {
            pool.collect(self.store.driver);
            pool.heap.trim(&mut self.store, keep);
        }
    }

    /// `call` destroys it. Its allocations live on.
    pub fn destroy_pool(&mut self, pool: Handle, call: impl FnOnce() -> Result<(), Status>) -> Result<(), Status> {
        call()?;
        self.blocks.pool(pool).into_iter().for_each(|pool| pool.handle = None);
        self.tidy();
        Ok(())
    }

    /// What the driver does at a synchronize.
    pub fn tidy(&mut self) {
        self.blocks.tidy(&mut self.store, false);
    }

    pub fn forget_context(&mut self, context: Handle) {
        self.blocks.forget_context(&mut self.store, context);
    }

    pub fn abandon_marks(&mut self) {
        self.blocks.abandon_marks();
    }

    pub fn admit(&mut self, peer: Ordinal) {
        self.store.admit(peer, |chunk| !self.handles.has(chunk));
    }

    pub fn create(&mut self, size: u64, properties: PhysicalProperties) -> Result<u64, Status> {
        self.handles.create(&mut self.store, size, properties)
    }

    pub fn retain(&mut self, chunk: ChunkId) -> Result<u64, Status> {
        self.handles.retain(&self.store, chunk)
    }

    pub fn release(&mut self, chunk: ChunkId) -> Result<(), Status> {
        self.handles.release(&mut self.store, chunk)
    }

    pub fn properties(&self, chunk: ChunkId) -> Result<PhysicalProperties, Status> {
        self.store.get(chunk).map(|chunk| chunk.properties).ok_or(INVALID_VALUE)
    }

    pub fn map(&mut self, chunk: ChunkId, address: DevicePointer, size: u64, offset: u64) -> Result<(), Status> {
        self.store.map(chunk, View { address, size, offset, access: Vec::new() })
    }

    pub fn unmapped(&mut self, range: Range<DevicePointer>) {
        self.handles.unmapped(&mut self.store, range);
    }

    pub fn access_changed(&mut self, range: Range<DevicePointer>, changes: &[Access]) {
        self.handles.access_changed(&mut self.store, range, changes);
    }

    /// The driver's handle, while the chunk is on the card.
    pub fn handle_on_card(&self, chunk: ChunkId) -> Option<u64> {
        Some(self.store.get(chunk)?.on_card.as_ref()?.handle)
    }

    /// The chunk is on the card, and stays there for good.
    pub fn pin(&mut self, chunk: ChunkId) {
        self.store.update(chunk, |chunk| (chunk.pinned, chunk.berth) = (true, None));
    }
}
