//! All chunks of one GPU, and their sums.

use std::collections::BTreeMap;
use std::ops::Range;

use cugate_core::residency::Footprint;
use cugate_cuda::memory::{Access, PhysicalProperties};
use cugate_cuda::{DevicePointer, Driver, OUT_OF_MEMORY, Ordinal, Status};

use super::chunk::{Berth, Chunk, GRAIN, Physical, View};
use super::host;

pub type ChunkId = u64;

/// The spare is this part of the card, up to [`MOST_SPARE`].
const SPARE_PART: u64 = 512;
const MOST_SPARE: u64 = 32 << 20;

pub struct Store {
    pub driver: &'static Driver,
    pub device: Ordinal,
    /// Up to this much may be off the card through allocations that did not fit.
    pub overflow: u64,
    chunks: BTreeMap<ChunkId, Chunk>,
    last: ChunkId,
    /// The end and the chunk of each view.
    views: BTreeMap<DevicePointer, (DevicePointer, ChunkId)>,
    /// Of the views that we choose.
    access: Vec<Access>,
    footprint: Footprint,
    /// Card memory that is given up to start a move, for which the driver needs some: page tables, above all.
    pub spare: Option<Physical>,
    pub spare_size: u64,
}

impl Store {
    pub fn new(driver: &'static Driver, device: Ordinal, card: u64) -> Self {
        let (chunks, views, footprint, spare) = Default::default();
        let (access, spare_size) = (vec![Access::full(device)], (card / SPARE_PART).min(MOST_SPARE) / GRAIN * GRAIN);
        Self { driver, device, overflow: 0, chunks, last: 0, views, access, footprint, spare, spare_size }
    }

    /// Takes the spare, or a part of it that fits.
    pub fn take_spare(&mut self) {
        if self.spare.is_none() {
            let properties = PhysicalProperties::on_device(self.device);
            let mut sizes =
                [1, 2, 4].map(|part| self.spare_size / part / GRAIN * GRAIN).into_iter().filter(|size| *size > 0);
            self.spare = sizes.find_map(|size| Physical::create(self.driver, size, &properties).ok());
        }
    }

    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    pub fn get(&self, id: ChunkId) -> Option<&Chunk> {
        self.chunks.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ChunkId, &Chunk)> {
        self.chunks.iter().map(|(id, chunk)| (*id, chunk))
    }

    /// The start and the chunk of each view that overlaps the range.
    pub fn views_in(&self, range: Range<DevicePointer>) -> Vec<(DevicePointer, ChunkId)> {
        let overlapping = self.views.range(..range.end).rev().take_while(|(_, (end, _))| *end > range.start);
        overlapping.map(|(start, (_, id))| (*start, *id)).collect()
    }

    /// The addresses of the view that holds this one.
    pub fn view_at(&self, address: DevicePointer) -> Option<Range<DevicePointer>> {
        let (&start, &(end, _)) = self.views.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    pub fn update<T>(&mut self, id: ChunkId, change: impl FnOnce(&mut Chunk) -> T) -> Option<T> {
        let chunk = self.chunks.get_mut(&id)?;
        let (before, result, after) = (chunk.footprint(), change(chunk), chunk.footprint());
        self.recount(before, after);
        Some(result)
    }

    fn recount(&mut self, before: Footprint, after: Footprint) {
        let all = &mut self.footprint;
        all.on_card = all.on_card + after.on_card - before.on_card;
        all.off_card = all.off_card + after.off_card - before.off_card;
        all.host = all.host + after.host - before.host;
    }

    pub fn create(&mut self, size: u64, properties: PhysicalProperties) -> Result<ChunkId, Status> {
        let may_overflow =
            || self.footprint.off_card.saturating_add(size) <= self.overflow && host::check(size).is_ok();
        let (on_card, berth) = match Physical::create(self.driver, size, &properties) {
            Err(OUT_OF_MEMORY) if may_overflow() => {
                self.spare = None;
                (None, Some(Berth::new(self.driver, size, self.device).or(Err(OUT_OF_MEMORY))?))
            }
            created => (Some(created?), None),
        };
        let chunk = Chunk { size, properties, on_card, berth, views: Vec::new(), pinned: false };
        self.recount(Footprint::default(), chunk.footprint());
        self.last += 1;
        self.chunks.insert(self.last, chunk);
        Ok(self.last)
    }

    /// Backs addresses of our own.
    pub fn create_at(&mut self, address: DevicePointer, size: u64) -> Result<ChunkId, Status> {
        let id = self.create(size, PhysicalProperties::on_device(self.device))?;
        let view = View { address, size, offset: 0, access: self.access.clone() };
        self.map(id, view).inspect_err(|_| self.destroy(id)).map(|()| id)
    }

    pub fn map(&mut self, id: ChunkId, view: View) -> Result<(), Status> {
        let chunk = self.chunks.get_mut(&id).ok_or(cugate_cuda::INVALID_VALUE)?;
        view.map(chunk.backing())?;
        self.views.insert(view.address, (view.address + view.size, id));
        chunk.views.push(view);
        Ok(())
    }

    /// The application has unmapped it.
    pub fn forget_view(&mut self, address: DevicePointer) {
        if let Some((_, id)) = self.views.remove(&address) {
            self.update(id, |chunk| chunk.views.retain(|view| view.address != address));
        }
    }

    /// No work may be using it.
    pub fn destroy(&mut self, id: ChunkId) {
        let Some(chunk) = self.chunks.remove(&id) else { return };
        self.recount(chunk.footprint(), Footprint::default());
        for view in &chunk.views {
            self.views.remove(&view.address);
            let _ = view.unmap(self.driver);
        }
    }

    /// Lets another GPU use the chunks that `is_ours` picks, and all that we map later.
    pub fn admit(&mut self, peer: Ordinal, is_ours: impl Fn(ChunkId) -> bool) {
        let access = Access::full(peer);
        if self.access.contains(&access) {
            return;
        }
        self.access.push(access);
        for view in self.chunks.iter_mut().filter(|(id, _)| is_ours(**id)).flat_map(|(_, chunk)| &mut chunk.views) {
            // SAFETY: the view is mapped, and there is one entry.
            unsafe { self.driver.set_access(view.address, view.size as usize, &access, 1) };
            view.note_access(&[access]);
        }
    }
}
