//! One long range of addresses that many allocations share. Only its pages that are in use have memory.

use std::collections::BTreeSet;

use cugate_cuda::{DevicePointer, OUT_OF_MEMORY, Status};
use rustc_hash::FxHashMap;

use super::chunk::Reservation;
use super::ranges::Ranges;
use super::store::{ChunkId, Store};

/// As the driver aligns its own allocations.
pub const ALIGNMENT: u64 = 512;

struct Page {
    chunk: ChunkId,
    taken: u64,
}

/// It must be empty and trimmed when it is dropped.
pub struct Heap {
    reservation: Reservation,
    page_size: u64,
    free: Ranges,
    /// By number.
    pages: FxHashMap<u64, Page>,
    unused: BTreeSet<u64>,
}

impl Heap {
    pub fn new(store: &Store, span: u64, page_size: u64) -> Result<Self, Status> {
        let (span, mut free) = (span.next_multiple_of(page_size), Ranges::default());
        let reservation = Reservation::new(store.driver, span)?;
        free.add(reservation.start, span);
        Ok(Self { reservation, page_size, free, pages: FxHashMap::default(), unused: BTreeSet::new() })
    }

    /// The number of each page that a range touches, and how much of it.
    fn shares(&self, address: DevicePointer, size: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
        let (start, page) = (address - self.reservation.start, self.page_size);
        let share = move |number: u64| (number, (start + size).min((number + 1) * page) - start.max(number * page));
        (start / page..(start + size).div_ceil(page)).map(share)
    }

    /// `size` is a multiple of [`ALIGNMENT`]. After a failure it has no more memory than before.
    pub fn take(&mut self, store: &mut Store, size: u64) -> Result<DevicePointer, Status> {
        let address = self.free.take(size).ok_or(OUT_OF_MEMORY)?;
        let (mut made, shares) = (Vec::new(), self.shares(address, size));
        for (number, _) in shares.filter(|(number, _)| !self.pages.contains_key(number)) {
            match store.create_at(self.reservation.start + number * self.page_size, self.page_size) {
                Ok(chunk) => made.push((number, Page { chunk, taken: 0 })),
                Err(status) => {
                    made.iter().for_each(|(_, page)| store.destroy(page.chunk));
                    self.free.add(address, size);
                    return Err(status);
                }
            }
        }
        self.pages.extend(made);
        for (number, share) in self.shares(address, size) {
            self.pages.entry(number).and_modify(|page| page.taken += share);
            self.unused.remove(&number);
        }
        Ok(address)
    }

    /// No work may be using the range.
    pub fn give_back(&mut self, address: DevicePointer, size: u64) {
        self.free.add(address, size);
        for (number, share) in self.shares(address, size) {
            let Some(page) = self.pages.get_mut(&number) else { continue };
            page.taken -= share;
            self.unused.extend((page.taken == 0).then_some(number));
        }
    }

    pub fn reserved(&self) -> u64 {
        self.pages.len() as u64 * self.page_size
    }

    pub fn has_unused(&self) -> bool {
        !self.unused.is_empty()
    }

    /// Frees unused pages for as long as `keep` bytes remain.
    pub fn trim(&mut self, store: &mut Store, keep: u64) {
        while self.reserved().saturating_sub(self.page_size) >= keep
            && let Some(page) = self.unused.pop_last().and_then(|number| self.pages.remove(&number))
        {
            store.destroy(page.chunk);
        }
    }
}
