//! The memory that one client shares with its scheduler, and with nobody else.
//!
//! The scheduler writes decisions here, so a launch reads its mode without a round trip. The client
//! may write anything, so the scheduler only ever compares what it reads.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cugate_core::{MILLISECOND, Mode, Nanos, SECOND, Ticket};

use crate::closures::Closures;
use crate::futex::Bell;
use crate::mapping::{Atomics, Mapping};
use crate::terms::SharedTerms;

/// The most queues of a client. A queue's slot is its number modulo this.
pub const SLOTS: usize = 4096;
pub const MAX_PEERS: usize = 16;
/// While a client has work, it and the arbiter each show this often that they are alive.
pub const PULSE_PERIOD: Nanos = 200 * MILLISECOND;
/// Either gives up on the other after this long without a pulse.
pub const PULSE_TIMEOUT: Nanos = SECOND;

/// The GPU passes a gate while the gate word is at least this.
pub const GATE_OPEN: u32 = 1;
const GATE_FORCED: u32 = 2;
const GATE_IDLE: u32 = 4;
const STOPPED: u32 = 1 << 2;
const MODES: [Mode; 4] = [Mode::Open, Mode::Gated, Mode::Closed, Mode::Ask];

pub type SharedPage = Mapping<Page>;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Flag {
    /// The scheduler wants trace records.
    Traced = 1,
    /// The policy may refuse allocations.
    AskAllocations = 2,
}

/// Alone in its cache line, which the GPU polls.
#[repr(C, align(64))]
struct GateWord(AtomicU32);

#[repr(C)]
struct Slot {
    /// The queue's number above 32 bits, and below them its own mode plus one, or zero. The number
    /// keeps a late write for a closed queue from reaching the slot's next user.
    mode: AtomicU64,
    /// Tickets rise across all queues of a client, so an old value releases nothing.
    released: AtomicU64,
}

#[repr(C)]
pub struct Page {
    /// At offset zero.
    gate: GateWord,
    mode: AtomicU32,
    flags: AtomicU32,
    /// How many other clients use this GPU, up to [`MAX_PEERS`]. A measured time may include their time slices.
    pub peers: AtomicU32,
    /// Counts the times that the scheduler opened the gate.
    pub openings: AtomicU32,
    pub client_pulse: AtomicU32,
    pub arbiter_pulse: AtomicU32,
    /// Counts the launches that were held before their release. The client collects it.
    pub held: AtomicU32,
    /// Rung after a release or an answer.
    pub bell: Bell,
    /// The last answered ticket, doubled, plus one if it was allowed.
    allocation: AtomicU64,
    slots: [Slot; SLOTS],
    /// When the GPU last passed between this client and another. It is `Nanos::MAX` while both may run.
    pub contested_until: AtomicU64,
    pub closures: Closures,
    pub terms: SharedTerms,
}

// SAFETY: every field is an atomic integer, or made of them.
unsafe impl Atomics for Page {}

impl Page {
    fn slot(&self, queue: u32) -> &Slot {
        &self.slots[queue as usize % SLOTS]
    }

    pub fn set_mode(&self, mode: Mode, stopped: bool) {
        if stopped {
            self.gate.0.fetch_and(!GATE_OPEN, SeqCst);
        } else {
            self.gate.0.fetch_or(GATE_OPEN, SeqCst);
            self.openings.fetch_add(1, Relaxed);
        }
        self.mode.store(mode as u32 | if stopped { STOPPED } else { 0 }, SeqCst);
    }

    pub fn set_queue_mode(&self, queue: u32, mode: Option<Mode>) {
        self.slot(queue).mode.store(u64::from(queue) << 32 | mode.map_or(0, |mode| mode as u64 + 1), SeqCst);
    }

    /// A queue's mode, and whether the whole client is stopped.
    pub fn mode(&self, queue: u32) -> (Mode, bool) {
        let (client, own) = (self.mode.load(Relaxed), self.slot(queue).mode.load(Relaxed));
        let mode = match own as u32 {
            mode if mode != 0 && own >> 32 == u64::from(queue) => mode - 1,
            _ => client,
        };
        (MODES[mode as usize % MODES.len()], client & STOPPED != 0)
    }

    /// Ring the bell afterwards.
    pub fn release(&self, queue: u32, ticket: Ticket, was_held: bool) {
        if was_held {
            self.held.fetch_add(1, SeqCst);
        }
        self.slot(queue).released.store(ticket, SeqCst);
    }

    pub fn is_released(&self, queue: u32, ticket: Ticket) -> bool {
        self.slot(queue).released.load(SeqCst) >= ticket
    }

    pub fn answer_allocation(&self, ticket: Ticket, allowed: bool) {
        self.allocation.store(ticket << 1 | u64::from(allowed), SeqCst);
        self.bell.ring();
    }

    pub fn allocation_answer(&self, ticket: Ticket) -> Option<bool> {
        let answer = self.allocation.load(SeqCst);
        (answer >> 1 == ticket).then_some(answer & 1 == 1)
    }

    /// The client's own way to keep its gate open, whatever the scheduler does.
    pub fn force_gate(&self, forced: bool) {
        if forced {
            self.gate.0.fetch_or(GATE_FORCED, SeqCst);
        } else if self.gate_is_forced() {
            self.gate.0.fetch_and(!GATE_FORCED, SeqCst);
        }
    }

    /// A client that takes itself for idle keeps its gate open, so that no mistake about that can leave
    /// work behind a gate that nobody thinks of opening.
    pub fn set_idle(&self, idle: bool) {
        if idle {
            self.gate.0.fetch_or(GATE_IDLE, SeqCst);
        } else {
            self.gate.0.fetch_and(!GATE_IDLE, SeqCst);
        }
    }

    pub fn gate_is_forced(&self) -> bool {
        self.gate.0.load(SeqCst) & GATE_FORCED != 0
    }

    pub fn gate_is_closed(&self) -> bool {
        self.gate.0.load(SeqCst) < GATE_OPEN
    }

    pub fn set_flag(&self, flag: Flag, on: bool) {
        if on {
            self.flags.fetch_or(flag as u32, Relaxed);
        } else {
            self.flags.fetch_and(!(flag as u32), Relaxed);
        }
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.load(Relaxed) & flag as u32 != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scheduler's mapping of a page, and the client's.
    fn pages() -> (SharedPage, SharedPage) {
        let (client, file) = SharedPage::create("test").unwrap();
        (SharedPage::open(&file).unwrap(), client)
    }

    #[test]
    fn a_queues_own_mode_wins_over_its_clients() {
        let (scheduler, client) = pages();
        for (general, own) in MODES.into_iter().flat_map(|general| MODES.map(|own| (general, own))) {
            let stopped = general == Mode::Closed;
            scheduler.set_mode(general, stopped);
            scheduler.set_queue_mode(1, Some(own));
            assert_eq!((client.mode(1), client.mode(2)), ((own, stopped), (general, stopped)));
            scheduler.set_queue_mode(1, None);
            assert_eq!(client.mode(1).0, general);
        }
    }

    #[test]
    fn a_late_write_for_a_closed_queue_does_not_reach_the_slots_next_user() {
        let ((scheduler, client), successor) = (pages(), 1 + SLOTS as u32);
        scheduler.set_queue_mode(1, Some(Mode::Closed));
        scheduler.release(1, 5, false);
        assert_eq!(client.mode(successor), (Mode::Open, false));
        assert!(!client.is_released(successor, 6));
    }

    #[test]
    fn a_release_covers_the_earlier_tickets_of_its_queue_alone() {
        let (scheduler, client) = pages();
        scheduler.release(1, 2, false);
        scheduler.release(1, 4, true);
        assert_eq!([3, 4, 5].map(|ticket| client.is_released(1, ticket)), [true, true, false]);
        assert!(!client.is_released(2, 3));
        assert_eq!(client.held.load(SeqCst), 1);
    }

    #[test]
    fn the_gate_is_closed_only_when_stopped_and_neither_forced_nor_idle() {
        assert_eq!(std::mem::offset_of!(Page, gate), 0);
        let (scheduler, client) = pages();
        for bits in (0..8).chain((0..8).rev()) {
            let [stopped, forced, idle] = [1, 2, 4].map(|bit| bits & bit != 0);
            client.force_gate(forced);
            client.set_idle(idle);
            scheduler.set_mode(Mode::Closed, stopped);
            assert_eq!((client.gate_is_closed(), client.gate_is_forced()), (stopped && !forced && !idle, forced));
        }
        assert_eq!(client.openings.load(SeqCst), 8);
    }

    #[test]
    fn an_answer_is_for_one_allocation() {
        let (scheduler, client) = pages();
        assert_eq!(client.allocation_answer(1), None);
        for (ticket, allowed) in [(1, true), (2, false)] {
            scheduler.answer_allocation(ticket, allowed);
            assert_eq!((client.allocation_answer(ticket), client.allocation_answer(ticket + 1)), (Some(allowed), None));
        }
    }

    #[test]
    fn flags_are_independent() {
        let (scheduler, client) = pages();
        scheduler.set_flag(Flag::Traced, true);
        scheduler.set_flag(Flag::AskAllocations, true);
        scheduler.set_flag(Flag::Traced, false);
        assert!(client.has(Flag::AskAllocations) && !client.has(Flag::Traced));
    }
}
