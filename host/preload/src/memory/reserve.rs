//! Memory that the driver keeps for reuse: a pool's, or that of all graphs on a GPU.

use std::sync::{Arc, Mutex};

use cugate_core::MOST_BYTES;
use cugate_cuda::memory::{GRAPHS_RESERVED_NOW, pool_attribute};
use cugate_cuda::{Driver, Handle, SUCCESS};

use super::charge::{Charge, Purse};
use crate::device::capture::relaxed;
use crate::process::guard::lock;

/// The driver grows a reserve in steps of this size. Less than one step is rounding, which only a strict cap counts.
const STEP: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Pool(Handle),
    Graphs,
    /// A pool that has been destroyed. Only its remaining allocations count.
    Gone,
}

struct State {
    source: Source,
    /// Never less than `drawn`.
    charge: Charge,
    drawn: u64,
    /// It grew past the cap, and could not give the memory back at once.
    overgrown: bool,
}

impl State {
    fn kept(&self) -> u64 {
        self.charge.bytes() - self.drawn
    }
}

pub struct Reserve {
    driver: &'static Driver,
    state: Mutex<State>,
}

/// Bytes that are in use, and go back to their reserve when this is dropped.
pub struct Draw {
    reserve: Arc<Reserve>,
    bytes: u64,
}

impl Reserve {
    pub fn new(driver: &'static Driver, purse: &'static Purse, source: Source, managed: bool) -> Arc<Self> {
        let state = State { source, charge: Charge::empty(purse, managed), drawn: 0, overgrown: false };
        Arc::new(Self { driver, state: Mutex::new(state) })
    }

    /// Charges for the part that the reserve surely lacks. The driver may take more, which [`Self::settle`] finds.
    pub fn draw(self: &Arc<Self>, bytes: u64) -> Option<Draw> {
        let (state, bytes) = (&mut *lock(&self.state), bytes.min(MOST_BYTES));
        let lacking = (state.drawn + bytes).saturating_sub(state.charge.bytes());
        // A graph that has its memory is no new allocation.
        (lacking == 0 && state.source == Source::Graphs || state.charge.try_add(lacking)).then(|| {
            state.drawn += bytes;
            Draw { reserve: self.clone(), bytes }
        })
    }

    /// What a trim might give back.
    pub fn kept(&self) -> u64 {
        lock(&self.state).kept()
    }

    /// What it grew by for a refused allocation, and will give back at the next synchronize.
    pub fn leaving(&self) -> u64 {
        let state = lock(&self.state);
        if state.overgrown { state.kept() } else { 0 }
    }

    pub fn set_source(&self, source: Source) {
        lock(&self.state).source = source;
    }

    /// Charges what the driver really keeps, and says whether that is more than before.
    pub fn settle(&self) -> bool {
        self.settle_locked(&mut lock(&self.state))
    }

    fn settle_locked(&self, state: &mut State) -> bool {
        let (driver, line, charged, mut reserved) = (self.driver, state.charge.purse.line, state.charge.bytes(), 0);
        // SAFETY: the lock keeps the pool from being destroyed, and the calls only fill the value.
        let status = relaxed(driver, || unsafe {
            match state.source {
                Source::Pool(pool) => driver.pool_attribute(pool, pool_attribute::RESERVED_NOW, &mut reserved),
                Source::Graphs => driver.graph_memory_attribute(line.gpu.ordinal, GRAPHS_RESERVED_NOW, &mut reserved),
                Source::Gone => SUCCESS,
            }
        });
        if let (Source::Pool(pool), Some(own)) = (state.source, state.charge.purse.own_pools.get()) {
            reserved += own.reserved(pool);
        }
        let is_rounding = (charged..charged + STEP).contains(&reserved) && !line.process.ledger.is_strict();
        let due = if status != SUCCESS {
            0
        } else if is_rounding {
            charged
        } else {
            reserved
        };
        state.charge.set(due.max(state.drawn));
        due > charged
    }

    /// The driver gives memory back at a synchronize, among other times.
    pub fn notice_shrinking(&self) {
        let state = &mut *lock(&self.state);
        if state.overgrown {
            self.trim_locked(state);
        } else if state.kept() > 0 {
            self.settle_locked(state);
        }
    }

    /// Gives back what is unused, as the driver does by itself when the GPU is full.
    pub fn trim(&self) {
        self.trim_locked(&mut lock(&self.state));
    }

    /// Trims it now, and again at each chance until the job is within its cap.
    pub fn cut_back(&self) {
        let state = &mut *lock(&self.state);
        state.overgrown = true;
        self.trim_locked(state);
    }

    fn trim_locked(&self, state: &mut State) {
        let (driver, line) = (self.driver, state.charge.purse.line);
        // SAFETY: as for `settle`. Neither call waits, or touches memory that work may be using.
        relaxed(driver, || unsafe {
            match state.source {
                Source::Pool(pool) => driver.pool_trim(pool, 0),
                Source::Graphs => driver.graph_memory_trim(line.gpu.ordinal),
                Source::Gone => SUCCESS,
            }
        });
        if let (Source::Pool(pool), Some(own)) = (state.source, state.charge.purse.own_pools.get()) {
            own.trim(pool);
        }
        self.settle_locked(state);
        state.overgrown = state.overgrown && !line.account.has_room(0);
    }
}

impl Drop for Draw {
    fn drop(&mut self) {
        let state = &mut *lock(&self.reserve.state);
        state.drawn -= self.bytes;
        if state.source == Source::Gone {
            state.charge.set(state.drawn);
        }
    }
}
