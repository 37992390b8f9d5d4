//! A swappable process on one GPU: its arena, kept in step with what the scheduler knows.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use cugate_core::MILLISECOND;
use cugate_core::residency::Footprint;
use cugate_cuda::{DevicePointer, Driver, Handle, OUT_OF_MEMORY, SUCCESS, Status};
use cugate_ipc::now;
use cugate_trace::Record;

use super::arena::{Arena, Description};
use super::chunk::{Chunk, check};
use super::room;
use super::store::ChunkId;
use crate::device::capture::{self, relaxed};
use crate::device::driver::within;
use crate::link::client::Link;
use crate::memory::budget::Budget;
use crate::memory::charge::OwnPools;
use crate::process::guard::lock;
use crate::process::threads;
use crate::queues::registry::Registry;

pub struct Resident {
    pub link: &'static Link,
    pub(super) budget: &'static Budget,
    pub(super) registry: &'static Registry,
    pub(super) driver: &'static Driver,
    arena: Mutex<Arena>,
    off_card: AtomicU64,
    /// Until then it runs from host memory without asking to come back.
    pub(super) excused_until: AtomicU64,
    /// Its footprint has changed since its mover last looked.
    pub(super) changed: AtomicBool,
}

impl Resident {
    pub(super) fn new(budget: &'static Budget, registry: &'static Registry) -> Self {
        let (link, gpu, driver) = (budget.link, &budget.link.line.gpu, registry.driver);
        let arena = Mutex::new(Arena::new(driver, gpu.ordinal, gpu.device.memory));
        let (off_card, excused_until, changed) = Default::default();
        Self { link, budget, registry, driver, arena, off_card, excused_until, changed }
    }

    #[inline]
    pub fn off_card(&self) -> u64 {
        self.off_card.load(SeqCst)
    }

    pub(super) fn free_on_card(&self) -> Option<u64> {
        room::free_on_card(self.registry, self.link)
    }

    /// For what changes no footprint. It waits while memory is moving.
    pub fn arena(&self) -> MutexGuard<'_, Arena> {
        lock(&self.arena)
    }

    /// The ids and sizes of some chunks.
    pub(super) fn select(&self, wanted: impl Fn(&Chunk) -> bool) -> Vec<(ChunkId, u64)> {
        self.arena().store.iter().filter(|(_, chunk)| wanted(chunk)).map(|(id, chunk)| (id, chunk.size)).collect()
    }

    /// For what may change the footprint, which is then reported.
    pub fn with<T>(&self, change: impl FnOnce(&mut Arena) -> T) -> T {
        let mut arena = self.arena();
        let (before, result, after) = (arena.store.footprint(), change(&mut arena), arena.store.footprint());
        if after.on_card > before.on_card || after.on_card == 0 {
            self.keep_spare(&mut arena);
        }
        if before != after {
            self.report(before, after);
        }
        result
    }

    /// There is no spare with nothing to evict, or under a strict cap, which promises the job all of it and others the
    /// rest.
    pub(super) fn keep_spare(&self, arena: &mut Arena) {
        let is_wanted = arena.store.footprint().on_card > 0 && !self.budget.is_strict();
        if is_wanted { arena.store.take_spare() } else { arena.store.spare = None }
    }

    /// Makes a last attempt at a call that found no room, so that the spare is not what fails it.
    pub fn give_way(&self, attempt: &dyn Fn() -> Status) -> Option<Status> {
        drop(self.arena().store.spare.take()?);
        let status = attempt();
        room::take_shortage();
        self.keep_spare(&mut self.arena());
        Some(status)
    }

    fn report(&self, before: Footprint, footprint: Footprint) {
        let (line, Footprint { on_card, off_card, .. }) = (self.link.line, footprint);
        self.off_card.store(off_card, SeqCst);
        self.link.report_footprint(footprint, self.free_on_card());
        if line.tracer.is_on() && (before.on_card, before.off_card) != (on_card, off_card) {
            let record = Record::Residency { client: line.tracer.client, at: now(), on_card, off_card };
            self.link.send(line.tracer.for_both(record));
        }
        self.changed.store(true, SeqCst);
        if line.terms().prepares || before.off_card != off_card {
            line.page.terms.bell.ring();
        }
    }

    /// Makes an allocation of this size. If the card is full it tries again with what our pools keep, and then with
    /// what streams are still freeing, as the driver would.
    pub fn obtain<T>(&self, bytes: u64, attempt: impl Fn(&mut Arena) -> Result<T, Status>) -> Result<T, Status> {
        let (line, mut deadline) = (self.link.line, None);
        loop {
            let (outcome, is_freeing) = self.with(|arena| match attempt(arena) {
                Err(OUT_OF_MEMORY) => {
                    arena.blocks.tidy(&mut arena.store, true);
                    let fits_alone = arena.store.footprint().movable().saturating_add(bytes) <= line.gpu.device.memory;
                    arena.store.overflow = if fits_alone { line.overflow() } else { 0 };
                    let outcome = attempt(arena);
                    arena.store.overflow = 0;
                    (outcome, arena.blocks.is_freeing())
                }
                outcome => (outcome, false),
            });
            if !matches!(outcome, Err(OUT_OF_MEMORY)) {
                return outcome;
            }
            let overdue = self.arena().blocks.overdue_owner();
            if overdue.is_some_and(|owner| self.free_overdue(owner) == Ok(true)) {
                continue;
            } else if !is_freeing || now() >= *deadline.get_or_insert(now().saturating_add(line.max_hold())) {
                room::note_shortage();
                return outcome;
            }
            threads::sleep(MILLISECOND);
        }
    }

    /// Whether the driver would take a call that allocates or frees: it does not during some captures, or after a
    /// fault.
    pub fn is_permitted(&self) -> Result<(), Status> {
        // SAFETY: freeing nothing has no other effect.
        check(unsafe { self.driver.free(0) })
    }

    /// As `cuMemFree`.
    pub fn free(&self, Description { start, owner, .. }: Description) -> Result<(), Status> {
        if owner == 0 {
            self.is_permitted()?;
            self.take_back(start);
            return Ok(());
        }
        within(self.driver, owner, || self.is_permitted()).unwrap_or(Ok(()))?;
        self.arena().blocks.free_later(start, None);
        self.free_overdue(owner).map(drop)
    }

    /// Frees a context's blocks that wait for it to be idle, and says whether it could.
    fn free_overdue(&self, owner: Handle) -> Result<bool, Status> {
        let overdue = self.arena().blocks.overdue(owner);
        let is_idle = within(self.driver, owner, || self.wait_as_a_free_does()).unwrap_or(Ok(false))?;
        if is_idle {
            self.with(|arena| arena.blocks.free_overdue(&mut arena.store, &overdue));
        }
        Ok(is_idle)
    }

    /// No work may be using the allocation.
    pub fn take_back(&self, address: DevicePointer) {
        self.with(|arena| arena.blocks.free(&mut arena.store, address));
    }

    /// Says whether the context's earlier work has surely finished. A synchronize would break a capture that another
    /// thread begins meanwhile, so we free a byte of the driver's own instead.
    fn wait_as_a_free_does(&self) -> Result<bool, Status> {
        let (driver, mut byte) = (self.driver, 0);
        let Some(begun) = Some(capture::begun()).filter(|_| !capture::any()) else { return Ok(false) };
        // SAFETY: the byte is ours.
        let status = relaxed(driver, || unsafe {
            match driver.allocate(&mut byte, 1) {
                SUCCESS => Some(driver.free(byte)),
                _ => capture::observe().filter(|_| !capture::any()).map(|_no_capture| driver.context_synchronize()),
            }
        });
        status.map_or(Ok(false), |status| check(status).map(|()| capture::begun() == begun))
    }
}

impl OwnPools for Resident {
    fn reserved(&self, pool: Handle) -> u64 {
        self.arena().pool_figures(pool)[0]
    }

    fn trim(&self, pool: Handle) {
        self.with(|arena| arena.trim_pool(pool, 0));
    }
}
