//! Our stand-in for one of the driver's stream-ordered pools.

use std::collections::hash_map::Entry;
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

pub struct Pool {
    /// Absent once the application has destroyed it.
    pub handle: Option<Handle>,
    pub heap: Heap,
    /// What each stream has freed. It can reuse that at once, and others can once it has passed its mark.
    freeing: FxHashMap<u64, (Mark, Ranges)>,
    pub used: u64,
    /// The most that it has reserved, and used.
    pub most: [u64; 2],
}

impl Pool {
    pub fn new(store: &Store, handle: Handle, span: u64) -> Result<Self, Status> {
        let heap = Heap::new(store, span, PAGE)?;
        Ok(Self { handle: Some(handle), heap, freeing: FxHashMap::default(), used: 0, most: [0; 2] })
    }

    pub fn take(&mut self, store: &mut Store, stream: Stream, size: u64) -> Result<DevicePointer, Status> {
        let reused = self.freeing.get_mut(&stream.id).and_then(|(_, ranges)| ranges.take(size));
        let fresh = || {
            self.collect(store.driver);
            self.heap.take(store, size)
        };
        reused.map_or_else(fresh, Ok)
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
        let (_, ranges) = match self.freeing.entry(stream.id) {
            Entry::Occupied(known) => known.get().0.renew(driver, stream).map(|()| known.into_mut())?,
            Entry::Vacant(new) => new.insert((Mark::new(driver, stream)?, Ranges::default())),
        };
        ranges.add(at, size);
        Ok(())
    }

    pub fn is_freeing(&self) -> bool {
        !self.freeing.is_empty()
    }

    /// Takes in what streams have finished with.
    pub fn collect(&mut self, driver: &Driver) {
        if let Ok(_no_ending) = ENDING.try_read() {
            self.take_in(|mark| mark.is_passed(driver), drop);
        }
    }

    pub fn take_in(&mut self, is_over: impl Fn(&Mark) -> bool, dispose: impl Fn(Mark)) {
        for (_, (mark, ranges)) in self.freeing.extract_if(|_, (mark, _)| is_over(mark)) {
            ranges.iter().for_each(|(address, size)| self.heap.give_back(address, size));
            dispose(mark);
        }
    }
}
