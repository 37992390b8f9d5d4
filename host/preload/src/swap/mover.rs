//! Whole moves: setting up host memory, bringing the process to rest, and the thread that takes the scheduler's orders.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::residency::{Direction, Moved, Obstacle, Terms};
use cugate_core::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use cugate_cuda::{EVENT_UNTIMED, Handle, NOT_READY, OUT_OF_MEMORY};
use cugate_ipc::now;
use cugate_trace::Record;

use super::chunk::{Berth, check};
use super::host;
use super::store::ChunkId;
use super::tenant::Tenant;
use super::transfer::transfer;
use super::turnstile::Shut;
use crate::device::capture::{self, relaxed};
use crate::device::driver::within;
use crate::graphs::objects::Object;
use crate::link::line::Generation;
use crate::process::guard::lock;
use crate::process::threads;

/// Held while a move or its preparation calls the driver. One at a time, since all GPUs' work has to stop.
static MOVING: Mutex<()> = Mutex::new(());

/// A process that cannot come back whole leaves this part of the card free, for others' code and stacks.
const ELBOW_ROOM: u64 = 256;
/// The least time for which it then runs from host memory.
const EXCUSED: Nanos = SECOND;
/// The host's memory is checked again after this much, since others may be taking it too.
const CHECK_EACH: u64 = 256 << 20;
const LONGEST_AT_EXIT: Nanos = 30 * SECOND;

/// The process is exiting, and the driver must not shut down under a move.
pub fn wait_for_end() {
    let deadline = now() + LONGEST_AT_EXIT;
    while matches!(MOVING.try_lock(), Err(std::sync::TryLockError::WouldBlock)) && now() < deadline {
        threads::sleep(MILLISECOND);
    }
}

impl Tenant {
    /// The thread.
    pub(super) fn obey(&self) {
        let (line, mut obeyed, mut seen) = (self.link.line, (0, 0), None);
        loop {
            let current = || (line.generation(), line.terms());
            line.page.terms.bell.wait(None, || self.changed.swap(false, SeqCst) || seen != Some(current()));
            let (generation, terms) = *seen.insert(current());
            if terms.order != 0 && std::mem::replace(&mut obeyed, (generation, terms.order)) != obeyed {
                let _engaged = line.engage();
                let _moving = lock(&MOVING);
                let moved = match terms.direction {
                    Direction::Out => self.evict(terms.host_room),
                    Direction::In => self.restore(true),
                };
                self.announce(Moved { order: terms.order, ..moved }, generation);
            } else if line.generation() == generation {
                self.keep_berths(terms);
            }
        }
    }

    /// Brings back what fits, for a process that nobody makes room for.
    pub(super) fn help_itself(&self, is_due: impl Fn() -> bool) {
        let (_moving, began) = (lock(&MOVING), now());
        if is_due() {
            let moved = self.restore(false);
            if moved.bytes > 0 {
                self.announce(moved, self.link.line.generation());
            }
            self.excused_until.store(now() + EXCUSED.max(4 * (now() - began)), SeqCst);
        }
    }

    fn announce(&self, moved: Moved, ordered_on: Generation) {
        let (line, Moved { direction, bytes, took, obstacle, .. }) = (self.link.line, moved);
        let (start, refusal) = (now() - took, obstacle.map(|obstacle| obstacle.to_string()));
        let record = Record::Move { client: line.tracer.client, start, duration: took, direction, bytes, refusal };
        self.link.send(line.tracer.for_both(record));
        self.link.report_footprint(self.arena().store.footprint(), self.free_on_card());
        self.link.report_move(moved, ordered_on);
    }

    /// Gives up the host memory that it may no longer have, or sets up what its next eviction will need.
    fn keep_berths(&self, terms: Terms) {
        let (line, footprint) = (self.link.line, self.arena().store.footprint());
        if footprint.host > terms.host_room {
            let spare = self.select(|chunk| chunk.berth.is_some() && !chunk.is_out());
            for (chunk, _) in spare {
                let _moving = lock(&MOVING);
                if line.process.is_scheduled() {
                    self.with(|arena| {
                        arena.store.update(chunk, |chunk| drop(chunk.berth.take_if(|_| chunk.on_card.is_some())))
                    });
                }
            }
        } else if terms.prepares && footprint.movable() > footprint.host {
            // Nothing needs it yet, so it leaves as much again for others.
            if host::check(2 * (footprint.movable() - footprint.host)).is_ok() {
                let _moving = lock(&MOVING);
                let _ = self.prepare(terms.host_room, || line.terms().order == terms.order && line.terms().prepares);
            }
        }
    }

    /// The ids and sizes of some chunks.
    fn select(&self, wanted: impl Fn(&super::chunk::Chunk) -> bool) -> Vec<(ChunkId, u64)> {
        self.arena().store.iter().filter(|(_, chunk)| wanted(chunk)).map(|(id, chunk)| (id, chunk.size)).collect()
    }

    fn go_on(&self) -> Result<(), Obstacle> {
        self.link.line.process.is_scheduled().then_some(()).ok_or(Obstacle::Exiting)
    }

    /// Gives each movable chunk a berth, while the application runs on. If all cannot have one, none gets one.
    fn prepare(&self, room: u64, is_wanted: impl Fn() -> bool) -> Result<(), Obstacle> {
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
            let berth = Berth::new(self.driver, size, self.link.line.gpu.ordinal).map_err(Obstacle::Driver)?;
            self.with(|arena| {
                arena.store.update(chunk, |chunk| _ = (!chunk.pinned).then(|| chunk.berth.get_or_insert(berth)))
            });
            needed -= size;
        }
        Ok(())
    }

    fn evict(&self, room: u64) -> Moved {
        let mut moved = Moved { direction: Direction::Out, ..Moved::default() };
        let prepared = self.prepare(room, || true);
        moved.obstacle = prepared.and_then(|()| self.at_rest(&mut moved, |context| self.leave(context, room))).err();
        self.excused_until.store(0, SeqCst);
        moved
    }

    fn leave(&self, context: Handle, room: u64) -> Result<(), Obstacle> {
        self.with(|arena| arena.blocks.tidy_at_rest(&mut arena.store));
        // It may have grown meanwhile. What is new then stays, if it has no room.
        let prepared = self.prepare(room, || true);
        let chunks = self.select(|chunk| chunk.berth.is_some() && !chunk.is_out());
        self.transfer(context, &chunks, Direction::Out).and(prepared)
    }

    /// Unless it must come back `whole`, it brings what fits.
    fn restore(&self, whole: bool) -> Moved {
        let mut moved = Moved { direction: Direction::In, ..Moved::default() };
        let (needed, free) = (self.off_card(), self.free_on_card().unwrap_or(u64::MAX));
        let mut left = match needed <= free {
            true => needed,
            false if whole => 0,
            false => free.saturating_sub(self.link.line.gpu.device.memory / ELBOW_ROOM),
        };
        let mut chunks = self.select(super::chunk::Chunk::is_out);
        chunks.retain(|(_, size)| left.checked_sub(*size).map(|rest| left = rest).is_some());
        let enter = |context| self.transfer(context, &chunks, Direction::In);
        let outcome = if chunks.is_empty() { Ok(()) } else { self.at_rest(&mut moved, enter) };
        moved.obstacle = match outcome {
            Ok(()) | Err(Obstacle::Driver(OUT_OF_MEMORY)) if self.off_card() > 0 => {
                Some(Obstacle::CardFull { needed: self.off_card(), free: self.free_on_card().unwrap_or(0) })
            }
            outcome => outcome.err(),
        };
        moved
    }

    fn transfer(&self, context: Handle, chunks: &[(ChunkId, u64)], direction: Direction) -> Result<(), Obstacle> {
        let done = self.with(|arena| {
            // The application may have freed some.
            let chunks: Vec<_> = chunks.iter().map(|(id, _)| *id).filter(|id| arena.store.get(*id).is_some()).collect();
            within(self.driver, context, || transfer(&mut arena.store, &chunks, direction))
        });
        done.ok_or(Obstacle::NoContext)?.map_err(Obstacle::Driver)
    }

    /// Runs `work` while the application's threads are held and none of its work is left. It is given a context on this
    /// GPU, and `moved` is given the bytes and the time.
    fn at_rest(&self, moved: &mut Moved, work: impl FnOnce(Handle) -> Result<(), Obstacle>) -> Result<(), Obstacle> {
        let line = self.link.line;
        let deadline = now().saturating_add(line.max_hold());
        // Work behind a closed gate would never finish.
        let _open: Vec<_> = self.registry.links.all().map(|link| link.line.keep_gate_open()).collect();
        let (_shut, began) = loop {
            self.wait_until(deadline, || !capture::any())?;
            let (shut, began) = (Shut::new(), now());
            self.wait_until(deadline, || shut.is_clear()).inspect_err(|_| moved.took = now() - began)?;
            if !capture::any() {
                break (shut, began);
            }
        };
        let before = self.off_card();
        let outcome = relaxed(self.driver, || self.drain(deadline).and_then(work));
        (moved.bytes, moved.took) = (before.abs_diff(self.off_card()), now() - began);
        outcome
    }

    /// Waits for the work of all contexts, since another GPU's may use this one's memory. A synchronize could not be
    /// given up, and the work may itself be waiting for a thread that we hold.
    fn drain(&self, deadline: Nanos) -> Result<Handle, Obstacle> {
        let (driver, contexts) = (self.driver, self.registry.owners());
        for context in &contexts {
            let event = within(driver, context.handle, || Object::event(driver, EVENT_UNTIMED)).flatten();
            let event = event.ok_or(Obstacle::NoContext)?;
            // SAFETY: the event is ours, and no context ends while the threads are held.
            unsafe {
                check(driver.context_record(context.handle, event.handle)).map_err(Obstacle::Driver)?;
                self.wait_until(deadline, || driver.event_query(event.handle) != NOT_READY)?;
            }
        }
        let here = contexts.iter().find(|context| context.ordinal == self.link.line.gpu.ordinal);
        here.map(|context| context.handle).ok_or(Obstacle::NoContext)
    }

    fn wait_until(&self, deadline: Nanos, holds: impl Fn() -> bool) -> Result<(), Obstacle> {
        loop {
            self.go_on()?;
            if holds() {
                return Ok(());
            } else if now() >= deadline {
                return Err(Obstacle::Unfinished);
            }
            threads::sleep(100 * MICROSECOND);
        }
    }
}
