//! Our stand-in for one of the driver's stream-ordered pools.

use std::collections::VecDeque;
use std::sync::RwLock;

use cugate_cuda::{DevicePointer, Driver, EVENT_UNTIMED, Handle, NOT_READY, Status};
use rustc_hash::FxHashMap;

use super::chunk::check;
use super::heap::Heap;
use super::ranges::Ranges;
use super::store::Store;
use crate::device::capture::relaxed;
use crate::device::context::Identity;
use crate::device::driver::within;
use crate::graphs::objects::Object;

/// As the driver's pools grow.
const PAGE: u64 = 32 << 20;
/// For one stream, since an allocation searches them.
const MOST_BATCHES: usize = 16;

/// Written while a context ends, and with it its events.
pub static ENDING: RwLock<()> = RwLock::new(());

/// A stream that the application is using.
#[derive(Clone, Copy)]
pub struct Stream {
    pub handle: Handle,
    /// Unlike the handle, it is never another stream's.
    pub id: u64,
    pub context: Identity,
}

/// A place in a stream.
pub struct Mark {
    event: Object,
    context: Identity,
}

impl Mark {
    pub fn new(driver: &'static Driver, stream: Stream) -> Result<Self, Status> {
        let event = within(driver, stream.context.handle, || Object::event(driver, EVENT_UNTIMED)).flatten();
        let mark = Self { event: event.ok_or(cugate_cuda::OUT_OF_MEMORY)?, context: stream.context };
        mark.renew(driver, stream).map(|()| mark)
    }

    fn renew(&self, driver: &Driver, stream: Stream) -> Result<(), Status> {
        // SAFETY: the event is ours, and the application is using the stream.
        check(unsafe { driver.event_record(self.event.handle, stream.handle) })
    }

    /// Call while reading [`ENDING`].
    pub fn is_passed(&self, driver: &Driver) -> bool {
        // SAFETY: the event is ours, and its context is not ending.
        relaxed(driver, || unsafe { driver.event_query(self.event.handle) }) != NOT_READY
    }

    pub fn is_in(&self, context: Handle) -> bool {
        self.context.is_part_of(context)
    }

    /// For when its context has ended.
    pub fn abandon(self) {
        std::mem::forget(self.event);
    }
}

/// Frees of one stream, which is done with them once it has passed the mark.
struct Batch {
    mark: Mark,
    ranges: Ranges,
    /// All that has been added. Past a page a new batch begins, or a stream that keeps freeing would never pass.
    added: u64,
}

pub struct Pool {
    /// Absent once the application has destroyed it.
    pub handle: Option<Handle>,
    pub heap: Heap,
    /// What each stream has freed, the oldest first. It can reuse that at once.
    freeing: FxHashMap<u64, VecDeque<Batch>>,
    pub used: u64,
    /// The most that it has reserved, and used.
    pub most: [u64; 2],
}

/// Takes from one stream's frees. Gives the address, and the mark after which it is unused.
fn reuse(batches: &mut VecDeque<Batch>, size: u64) -> Option<(DevicePointer, &Mark)> {
    let fits = batches.iter().position(|batch| batch.ranges.largest() >= size);
    let index = fits.or_else(|| {
        // Neighbours may be in different batches. All can go by the last mark.
        let mut joined = Ranges::default();
        let all = batches.iter().filter(|_| batches.len() > 1).flat_map(|batch| batch.ranges.iter());
        all.for_each(|(address, size)| joined.add(address, size));
        (joined.largest() >= size).then_some(())?;
        batches.drain(..batches.len() - 1);
        batches[0].ranges = joined;
        Some(0)
    })?;
    let Batch { mark, ranges, .. } = &mut batches[index];
    Some((ranges.take(size)?, mark))
}

impl Pool {
    pub fn new(store: &Store, handle: Handle, span: u64) -> Result<Self, Status> {
        let heap = Heap::new(store, span, PAGE)?;
        Ok(Self { handle: Some(handle), heap, freeing: FxHashMap::default(), used: 0, most: [0; 2] })
    }

    /// As the driver does, it makes the stream wait for another's free only if the pool cannot grow, or `may_grow` is
    /// false.
    pub fn take(
        &mut self,
        store: &mut Store,
        stream: Stream,
        size: u64,
        may_grow: bool,
    ) -> Result<DevicePointer, Status> {
        let Ok(_no_ending) = ENDING.try_read() else { return self.heap.take(store, size) };
        if let Some((address, _)) = self.freeing.get_mut(&stream.id).and_then(|batches| reuse(batches, size)) {
            return Ok(address);
        }
        let driver = store.driver;
        self.take_in(|mark| mark.is_passed(driver), drop);
        if !may_grow && let Some(address) = self.borrow(driver, stream, size) {
            return Ok(address);
        }
        self.heap.take(store, size).or_else(|status| self.borrow(driver, stream, size).ok_or(status))
    }

    fn borrow(&mut self, driver: &Driver, stream: Stream, size: u64) -> Option<DevicePointer> {
        self.freeing.values_mut().find_map(|batches| {
            let (address, mark) = reuse(batches, size)?;
            // SAFETY: the event is ours, and the application is using the stream.
            let waits = check(unsafe { driver.stream_wait_event(stream.handle, mark.event.handle, 0) });
            waits
                .inspect_err(|_| batches.back_mut().into_iter().for_each(|last| last.ranges.add(address, size)))
                .ok()?;
            Some(address)
        })
    }

    /// Notes an allocation of this many bytes.
    pub fn count(&mut self, bytes: u64) {
        self.used += bytes;
        self.most = [self.most[0].max(self.heap.reserved()), self.most[1].max(self.used)];
    }

    pub fn free_on(
        &mut self,
        driver: &'static Driver,
        stream: Stream,
        at: DevicePointer,
        size: u64,
    ) -> Result<(), Status> {
        if self.freeing.get(&stream.id).is_some_and(|batches| batches.len() >= MOST_BATCHES) {
            self.collect(driver);
        }
        let batches = self.freeing.entry(stream.id).or_default();
        match batches.back().filter(|last| last.added < PAGE || batches.len() >= MOST_BATCHES) {
            Some(last) => last.mark.renew(driver, stream)?,
            None => {
                batches.retain(|batch| batch.ranges.largest() > 0);
                batches.push_back(Batch { mark: Mark::new(driver, stream)?, ranges: Ranges::default(), added: 0 });
            }
        }
        if let Some(last) = batches.back_mut() {
            last.ranges.add(at, size);
            last.added += size;
        }
        Ok(())
    }

    pub fn is_freeing(&self) -> bool {
        self.freeing.values().any(|batches| !batches.is_empty())
    }

    /// Takes in what streams have finished with.
    pub fn collect(&mut self, driver: &Driver) {
        if let Ok(_no_ending) = ENDING.try_read() {
            self.take_in(|mark| mark.is_passed(driver), drop);
        }
    }

    pub fn take_in(&mut self, is_over: impl Fn(&Mark) -> bool, dispose: impl Fn(Mark)) {
        self.freeing.retain(|_, batches| {
            while let Some(Batch { mark, ranges, .. }) = batches.pop_front_if(|batch| is_over(&batch.mark)) {
                ranges.iter().for_each(|(address, size)| self.heap.give_back(address, size));
                dispose(mark);
            }
            !batches.is_empty()
        });
    }

    /// Forgets its marks without a driver call. What they guard is never used again.
    pub fn abandon_marks(&mut self) {
        self.freeing.drain().flat_map(|(_, batches)| batches).for_each(|batch| batch.mark.abandon());
    }
}
