//! Sets up host memory for chunks, and gives it back.

use std::sync::PoisonError;

use cugate_core::residency::{Obstacle, Terms};

use super::chunk::{Berth, Chunk};
use super::host;
use super::pools::ENDING;
use super::resident::Resident;
use super::rest::MOVING;
use crate::device::driver::within;
use crate::process::guard::lock;

/// The host's memory is checked again after this much, since others may be taking it too.
const CHECK_EACH: u64 = 256 << 20;

impl Resident {
    /// Gives up the host memory that it may no longer have, or sets up what its next eviction will need.
    pub(super) fn keep_berths(&self, terms: Terms) {
        let (line, footprint) = (self.link.line, self.arena().store.footprint());
        if footprint.host > terms.host_room {
            for (chunk, _) in self.select(Chunk::is_ready) {
                let _moving = lock(&MOVING);
                if line.process.is_scheduled() {
                    let take = |chunk: &mut Chunk| chunk.berth.take_if(|_| chunk.on_card.is_some());
                    self.in_context(|| drop(self.with(|arena| arena.store.update(chunk, take))));
                }
            }
        } else if terms.prepares && footprint.movable() > footprint.host {
            // Nothing needs it yet, so it leaves as much again for others.
            if host::check(2 * (footprint.movable() - footprint.host)).is_ok() {
                let _moving = lock(&MOVING);
                let is_wanted = || line.terms().order == terms.order && line.terms().prepares;
                let _ = self.prepare(terms.host_room, || is_wanted() && self.has_room_to_map());
            }
        }
    }

    /// A berth's page tables are on the card, and must not take the last of it.
    pub(super) fn has_room_to_map(&self) -> bool {
        let least = self.arena().store.spare_size;
        self.free_on_card().is_none_or(|free| free > least)
    }

    /// Gives each movable chunk a berth, while the application runs on. It starts only if there is room for all.
    pub(super) fn prepare(&self, room: u64, is_wanted: impl Fn() -> bool) -> Result<(), Obstacle> {
        let chunks = self.select(|chunk| chunk.berth.is_none() && !chunk.pinned);
        let (mut needed, mut checked) = (chunks.iter().map(|(_, size)| size).sum::<u64>(), u64::MAX);
        if needed > 0 && self.arena().store.footprint().host + needed > room {
            return Err(Obstacle::SwapSpace);
        }
        for (chunk, size) in chunks.into_iter().take_while(|_| is_wanted()) {
            self.go_on()?;
            if checked - needed >= CHECK_EACH {
                checked = host::check(needed).map(|()| needed)?;
            }
            let berth = self
                .in_context(|| Berth::new(self.driver, size, self.link.line.gpu.ordinal))
                .map_err(Obstacle::Driver)?;
            self.with(|arena| {
                arena.store.update(chunk, |chunk| _ = (!chunk.pinned).then(|| chunk.berth.get_or_insert(berth)))
            });
            needed -= size;
        }
        Ok(())
    }

    /// The driver does not promise to map memory on a thread that has no context.
    pub(super) fn in_context<T>(&self, calls: impl Fn() -> T) -> T {
        let _no_ending = ENDING.read().unwrap_or_else(PoisonError::into_inner);
        let context = self.registry.owner_on(self.link.line.gpu.ordinal);
        context.and_then(|context| within(self.driver, context.handle, &calls)).unwrap_or_else(&calls)
    }
}
