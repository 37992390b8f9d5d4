//! Under a strict cap: what the process takes on a GPU beyond its allocations.

use std::sync::atomic::Ordering::SeqCst;

use cugate_cuda::Handle;
use cugate_ipc::ledger::Counter;
use rustc_hash::FxHashMap;

use super::charge::{Charge, Purse};
use crate::process::say::say;

/// NVML's figure for a process leaves out 6 to 9 MiB of a context's 520 or so.
const UNLISTED_PART: u64 = 64;

pub struct Overhead {
    charge: Charge,
    /// As last worked out, without `promised`.
    known: u64,
    /// What the driver will take when it first needs to, such as a larger heap.
    promised: u64,
    /// By context, for where NVML has no figure.
    estimates: FxHashMap<Handle, u64>,
}

impl Overhead {
    pub fn new(purse: &'static Purse) -> Self {
        Self { charge: Charge::empty(purse, false), known: 0, promised: 0, estimates: FxHashMap::default() }
    }

    pub fn known(&self) -> u64 {
        self.known
    }

    /// Keeps what was set aside for a call until the next [`Self::update`].
    pub fn absorb(&mut self, set_aside: Charge) {
        self.charge.absorb(set_aside);
    }

    pub fn promise(&mut self, change: i64) {
        let before = self.promised;
        self.promised = before.saturating_add_signed(change);
        self.charge.set((self.charge.bytes() + self.promised).saturating_sub(before));
    }

    /// The rest of the process's account, but for managed memory.
    pub fn allocated(&self) -> u64 {
        let Purse { line, managed, .. } = self.charge.purse;
        line.account.own().saturating_sub(self.charge.bytes() + managed.load(SeqCst))
    }

    /// A context that is new to us starts with `usual`, of which only the half that is stacks can be given back.
    pub fn estimate(&mut self, context: Handle, usual: u64, change: i64) {
        let estimate = self.estimates.entry(context).or_insert(usual);
        *estimate = estimate.saturating_add_signed(change).max(usual / 2);
    }

    pub fn forget_context(&mut self, context: Handle) {
        if self.estimates.remove(&context).is_some() && self.estimates.is_empty() {
            self.promised = 0;
        }
    }

    /// `listed` is NVML's figure, read while no charge was changing.
    pub fn update(&mut self, listed: Option<u64>) {
        let (line, allocated) = (self.charge.purse.line, self.allocated());
        let measured = listed.map(|listed| listed.saturating_sub(allocated)).map(|bytes| bytes + bytes / UNLISTED_PART);
        let known = measured.unwrap_or_else(|| self.estimates.values().sum());
        if known >= self.known + self.promised {
            self.promised = 0;
        }
        if measured.is_none() && known > self.known && line.process.ledger.is_first(Counter::Estimates) {
            say("NVML has no figure for this process, so the strict cap estimates its contexts and code; \
                 a newer driver, or the host's PID namespace, makes it exact");
        }
        self.known = known;
        self.charge.set(known + self.promised);
    }
}
