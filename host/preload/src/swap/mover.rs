//! Whole moves, and the thread that takes the scheduler's orders.

use std::sync::atomic::Ordering::SeqCst;

use cugate_core::residency::{Direction, EXCUSED, Moved, Obstacle};
use cugate_cuda::{Handle, OUT_OF_MEMORY};
use cugate_ipc::now;
use cugate_trace::Record;

use super::chunk::Chunk;
use super::resident::Resident;
use super::rest::MOVING;
use super::store::ChunkId;
use super::transfer::transfer;
use crate::device::driver::within;
use crate::link::line::Generation;
use crate::process::guard::lock;

/// A process that cannot come back whole leaves this part of the card free, for others' code and stacks.
const ELBOW_ROOM: u64 = 256;

const FULL: Obstacle = Obstacle::Driver(OUT_OF_MEMORY);

impl Resident {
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
            self.link.report_returning(true);
            let moved = self.restore(false);
            self.link.report_returning(false);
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

    fn evict(&self, room: u64) -> Moved {
        let mut moved = Moved { direction: Direction::Out, ..Moved::default() };
        // On a full card the rest is prepared once the first chunks have left.
        let prepared = self.prepare(room, || self.has_room_to_map());
        let prepared = prepared.or_else(|it| if it == FULL { Ok(()) } else { Err(it) });
        moved.obstacle = prepared.and_then(|()| self.at_rest(&mut moved, |context| self.leave(context, room))).err();
        self.excused_until.store(0, SeqCst);
        moved
    }

    fn leave(&self, context: Handle, room: u64) -> Result<(), Obstacle> {
        self.with(|arena| arena.blocks.tidy_at_rest(&mut arena.store));
        // What the pools gave up would otherwise show as memory that cannot move.
        self.budget.notice_shrinking();
        self.link.report_account();
        let ready = || self.select(Chunk::is_ready);
        let left = || self.arena().store.footprint().on_card;
        loop {
            // It may have grown meanwhile. What is new then stays, if it has no room.
            let (before, prepared) = (left(), self.prepare(room, || self.has_room_to_map() || ready().is_empty()));
            let outcome = self.transfer(context, &ready(), Direction::Out).and(prepared);
            if !matches!(outcome, Ok(()) | Err(FULL)) || !(1..before).contains(&left()) {
                return outcome;
            }
        }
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
        let mut chunks = self.select(Chunk::is_out);
        chunks.retain(|(_, size)| left.checked_sub(*size).map(|rest| left = rest).is_some());
        let enter = |context| self.transfer(context, &chunks, Direction::In);
        let outcome = if chunks.is_empty() { Ok(()) } else { self.at_rest(&mut moved, enter) };
        moved.obstacle = match outcome {
            Ok(()) | Err(FULL) if self.off_card() > 0 => {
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
}
