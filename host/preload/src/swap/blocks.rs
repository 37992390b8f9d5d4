//! The allocations that we make in the driver's place: plain, pitched, and from pools.

use std::collections::BTreeMap;

use cugate_cuda::memory::pool_attribute::RELEASE_THRESHOLD;
use cugate_cuda::{DevicePointer, Handle, INVALID_VALUE, Status};

use super::chunk::{GRAIN, Reservation};
use super::heap::{ALIGNMENT, Heap};
use super::pools::{ENDING, Mark, Pool, Stream};
use super::store::{ChunkId, Store};
use crate::device::capture::relaxed;

/// A large allocation is made of chunks of this size, so that one is remapped while the next is copied.
const PIECE: u64 = 128 << 20;

enum Source {
    /// Like the driver, we give whole pages to an allocation of over half of one.
    Own(Vec<ChunkId>, Reservation),
    Shared,
    /// The pool's number.
    Pool(u64),
}

pub struct Block {
    /// As the application asked.
    pub bytes: u64,
    /// No other block has had it.
    pub serial: u64,
    /// The context whose end frees it, or zero for a pool's.
    pub owner: Handle,
    /// The handle of its pool, or zero.
    pub pool: Handle,
    source: Source,
}

impl Block {
    fn size(&self) -> u64 {
        self.bytes.next_multiple_of(ALIGNMENT)
    }
}

pub struct Blocks {
    /// The length of each heap.
    span: u64,
    live: BTreeMap<DevicePointer, Block>,
    last: u64,
    shared: Option<Heap>,
    pools: BTreeMap<u64, Pool>,
    /// Plain ones that are freed, and that work may still use: until a mark, or without one until their context is
    /// idle.
    leaving: Vec<(Option<Mark>, DevicePointer, Block)>,
}

impl Blocks {
    /// Heaps are longer than the card, so that gaps between allocations waste no memory.
    pub fn new(card: u64) -> Self {
        let (live, pools) = Default::default();
        Self { span: 4 * card, live, last: 0, shared: None, pools, leaving: Vec::new() }
    }

    /// The block that holds the address, and its start.
    pub fn find(&self, address: DevicePointer) -> Option<(DevicePointer, &Block)> {
        let (&start, block) = self.live.range(..=address).next_back()?;
        (address - start < block.bytes).then_some((start, block))
    }

    fn note(
        &mut self,
        address: DevicePointer,
        bytes: u64,
        [owner, pool]: [Handle; 2],
        source: Source,
    ) -> DevicePointer {
        self.last += 1;
        self.live.insert(address, Block { bytes, serial: self.last, owner, pool, source });
        address
    }

    pub fn allocate(&mut self, store: &mut Store, owner: Handle, bytes: u64) -> Result<DevicePointer, Status> {
        if bytes <= GRAIN / 2 {
            let heap = self.shared.take().map_or_else(|| Heap::new(store, self.span, GRAIN), Ok)?;
            let address = self.shared.insert(heap).take(store, bytes.next_multiple_of(ALIGNMENT))?;
            return Ok(self.note(address, bytes, [owner, 0], Source::Shared));
        }
        let size = bytes.next_multiple_of(GRAIN);
        let (reservation, mut chunks) = (Reservation::new(store.driver, size)?, Vec::new());
        for offset in (0..size).step_by(PIECE as usize) {
            let chunk = store.create_at(reservation.start + offset, PIECE.min(size - offset));
            chunks.push(chunk.inspect_err(|_| chunks.iter().for_each(|&chunk| store.destroy(chunk)))?);
        }
        Ok(self.note(reservation.start, bytes, [owner, 0], Source::Own(chunks, reservation)))
    }

    pub fn pool(&mut self, handle: Handle) -> Option<&mut Pool> {
        self.pools.values_mut().find(|pool| pool.handle == Some(handle))
    }

    pub fn draw(
        &mut self,
        store: &mut Store,
        handle: Handle,
        stream: Stream,
        bytes: u64,
        may_grow: bool,
    ) -> Result<DevicePointer, Status> {
        if self.pool(handle).is_none() {
            self.last += 1;
            self.pools.insert(self.last, Pool::new(store, handle, self.span)?);
        }
        let (&number, pool) =
            self.pools.iter_mut().find(|(_, pool)| pool.handle == Some(handle)).ok_or(INVALID_VALUE)?;
        let address = pool.take(store, stream, bytes.next_multiple_of(ALIGNMENT), may_grow)?;
        pool.count(bytes);
        Ok(self.note(address, bytes, [0, handle], Source::Pool(number)))
    }

    /// No work may be using it.
    pub fn free(&mut self, store: &mut Store, address: DevicePointer) {
        if let Some(block) = self.live.remove(&address) {
            self.release(store, address, block);
        }
    }

    fn release(&mut self, store: &mut Store, address: DevicePointer, block: Block) {
        match &block.source {
            Source::Own(chunks, _reservation) => chunks.iter().for_each(|&chunk| store.destroy(chunk)),
            Source::Shared => {
                let Some(heap) = &mut self.shared else { return };
                heap.give_back(address, block.size());
                heap.trim(store, 0);
            }
            Source::Pool(number) => {
                let Some(pool) = self.pools.get_mut(number) else { return };
                pool.heap.give_back(address, block.size());
                pool.used -= block.bytes;
            }
        }
    }

    /// Frees it once the stream has got here.
    pub fn free_on(&mut self, store: &Store, address: DevicePointer, stream: Stream) -> Result<(), Status> {
        let block = self.live.get(&address).ok_or(INVALID_VALUE)?;
        let pool = if let Source::Pool(number) = block.source { self.pools.get_mut(&number) } else { None };
        let Some(pool) = pool else {
            return Mark::new(store.driver, stream).map(|mark| self.free_later(address, Some(mark)));
        };
        pool.free_on(store.driver, stream, address, block.size())?;
        pool.used -= block.bytes;
        self.live.remove(&address);
        Ok(())
    }

    /// Without a mark it waits for [`Self::free_overdue`].
    pub fn free_later(&mut self, address: DevicePointer, mark: Option<Mark>) {
        self.leaving.extend(self.live.remove(&address).map(|block| (mark, address, block)));
    }

    /// The serials of a context's blocks that wait for it to be idle.
    pub fn overdue(&self, owner: Handle) -> Vec<u64> {
        let waiting = self.leaving.iter().filter(|(mark, _, block)| mark.is_none() && block.owner == owner);
        waiting.map(|(_, _, block)| block.serial).collect()
    }

    /// A context that has such blocks.
    pub fn overdue_owner(&self) -> Option<Handle> {
        self.leaving.iter().find(|(mark, ..)| mark.is_none()).map(|(_, _, block)| block.owner)
    }

    /// Their context has been idle since [`Self::overdue`] gave them.
    pub fn free_overdue(&mut self, store: &mut Store, serials: &[u64]) {
        self.free_leaving(store, |_, block| serials.contains(&block.serial), drop);
    }

    fn free_leaving(
        &mut self,
        store: &mut Store,
        is_over: impl Fn(Option<&Mark>, &Block) -> bool,
        dispose: impl Fn(Mark),
    ) {
        let over: Vec<_> = self.leaving.extract_if(.., |(mark, _, block)| is_over(mark.as_ref(), block)).collect();
        for (mark, address, block) in over {
            mark.into_iter().for_each(&dispose);
            self.release(store, address, block);
        }
    }

    /// Whether some memory will be free once streams get further.
    pub fn is_freeing(&self) -> bool {
        self.pools.values().any(Pool::is_freeing) || self.leaving.iter().any(|(mark, ..)| mark.is_some())
    }

    /// Takes in what streams have finished with. Pools then keep their release thresholds, or if `all` nothing.
    pub fn tidy(&mut self, store: &mut Store, all: bool) {
        let driver = store.driver;
        if let Ok(_no_ending) = ENDING.try_read() {
            self.free_leaving(store, |mark, _| mark.is_some_and(|mark| mark.is_passed(driver)), drop);
        }
        for pool in self.pools.values_mut() {
            pool.collect(driver);
            let mut keep = 0;
            if let Some(handle) = pool.handle.filter(|_| !all && pool.heap.has_unused()) {
                // SAFETY: we hear of the pool's destruction before the driver does, and it only fills the value.
                relaxed(driver, || unsafe { driver.pool_attribute(handle, RELEASE_THRESHOLD, &mut keep) });
            }
            pool.heap.trim(store, keep);
        }
        self.pools.retain(|_, pool| pool.handle.is_some() || pool.heap.reserved() > 0);
    }

    /// For when no context has any work. What is unused then need not be copied.
    pub fn tidy_at_rest(&mut self, store: &mut Store) {
        self.free_leaving(store, |_, _| true, drop);
        self.tidy(store, true);
    }

    /// For when contexts may end without our following it.
    pub fn abandon_marks(&mut self) {
        self.pools.values_mut().for_each(Pool::abandon_marks);
        self.leaving.drain(..).for_each(std::mem::forget);
    }

    /// The context has ended, after all its work.
    pub fn forget_context(&mut self, store: &mut Store, context: Handle) {
        self.free_leaving(store, |mark, _| mark.is_some_and(|mark| mark.is_in(context)), Mark::abandon);
        self.free_leaving(store, |_, block| block.owner == context, drop);
        self.pools.values_mut().for_each(|pool| pool.take_in(|mark| mark.is_in(context), Mark::abandon));
        let ended: Vec<_> = self.live.extract_if(.., |_, block| block.owner == context).collect();
        ended.into_iter().for_each(|(address, block)| self.release(store, address, block));
    }
}
