//! The application's own `cuMemCreate` memory. The driver's handle changes with each move, so it gets one of ours.

use std::ops::Range;

use cugate_cuda::memory::{Access, PhysicalProperties};
use cugate_cuda::{DevicePointer, INVALID_VALUE, Ordinal, Status};
use rustc_hash::FxHashMap;

use super::store::{ChunkId, Store};

/// The top of each of our handles. Below it are the GPU's ordinal in a byte, and the chunk.
const TAG: u64 = 0xc6a7;
const CHUNK_BITS: u32 = 40;

/// The GPU and the chunk, if the handle is ours.
pub fn decode(handle: u64) -> Option<(Ordinal, ChunkId)> {
    let (device, chunk) = ((handle >> CHUNK_BITS) as u8, handle % (1 << CHUNK_BITS));
    (handle >> (CHUNK_BITS + 8) == TAG).then_some((device.into(), chunk))
}

fn encode(store: &Store, chunk: ChunkId) -> u64 {
    (TAG << 8 | store.device as u64) << CHUNK_BITS | chunk
}

/// How many references the application has to each of its chunks. One lasts while it has any, or is mapped.
#[derive(Default)]
pub struct Handles(FxHashMap<ChunkId, u32>);

impl Handles {
    pub fn has(&self, chunk: ChunkId) -> bool {
        self.0.contains_key(&chunk)
    }

    pub fn create(&mut self, store: &mut Store, size: u64, properties: PhysicalProperties) -> Result<u64, Status> {
        let chunk = store.create(size, properties)?;
        self.0.insert(chunk, 1);
        Ok(encode(store, chunk))
    }

    /// The driver gives no handle for what `cuMemAlloc` made.
    pub fn retain(&mut self, store: &Store, chunk: ChunkId) -> Result<u64, Status> {
        *self.0.get_mut(&chunk).ok_or(INVALID_VALUE)? += 1;
        Ok(encode(store, chunk))
    }

    pub fn release(&mut self, store: &mut Store, chunk: ChunkId) -> Result<(), Status> {
        *self.0.get_mut(&chunk).filter(|references| **references > 0).ok_or(INVALID_VALUE)? -= 1;
        self.end_if_unused(store, chunk);
        Ok(())
    }

    pub fn unmapped(&mut self, store: &mut Store, range: Range<DevicePointer>) {
        for (address, chunk) in store.views_in(range) {
            store.forget_view(address);
            self.end_if_unused(store, chunk);
        }
    }

    pub fn access_changed(&self, store: &mut Store, range: Range<DevicePointer>, changes: &[Access]) {
        for (address, chunk) in store.views_in(range) {
            store.update(chunk, |chunk| {
                chunk
                    .views
                    .iter_mut()
                    .filter(|view| view.address == address)
                    .for_each(|view| view.note_access(changes));
            });
        }
    }

    fn end_if_unused(&mut self, store: &mut Store, chunk: ChunkId) {
        if self.0.get(&chunk) == Some(&0) && store.get(chunk).is_some_and(|chunk| chunk.views.is_empty()) {
            self.0.remove(&chunk);
            store.destroy(chunk);
        }
    }
}
