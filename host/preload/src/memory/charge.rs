//! Bytes on the job's account for one GPU.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cugate_core::MOST_BYTES;
use cugate_cuda::Handle;

use crate::link::line::Line;
use crate::process::state::Process;

/// Under a strict cap, it is read while the charges and the driver may disagree, and written to compare the two.
static CHANGING: RwLock<()> = RwLock::new(());

pub type Changing = Option<RwLockReadGuard<'static, ()>>;

/// Keep the result from before a charge changes until the driver has followed, or the other way round.
#[inline]
pub fn changing(process: &Process) -> Changing {
    process.ledger.is_strict().then(|| CHANGING.read().unwrap_or_else(PoisonError::into_inner))
}

/// It never waits, since an allocation may itself be waiting for the GPU.
pub fn standstill() -> Option<RwLockWriteGuard<'static, ()>> {
    CHANGING.try_write().ok()
}

/// In a swappable process, what we keep for pools in the driver's place.
pub trait OwnPools: Sync {
    fn reserved(&self, pool: Handle) -> u64;
    fn trim(&self, pool: Handle);
}

/// What this process's charges on one GPU share.
pub struct Purse {
    pub line: &'static Line,
    /// The part of them that is managed memory, which the driver does not put down to any process.
    pub managed: AtomicU64,
    pub own_pools: OnceLock<&'static dyn OwnPools>,
}

/// They stay on the account until this is dropped.
pub struct Charge {
    pub purse: &'static Purse,
    managed: bool,
    bytes: u64,
}

impl Charge {
    pub fn empty(purse: &'static Purse, managed: bool) -> Self {
        Self { purse, managed, bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Says whether the cap allowed it. A job that is over its cap cannot even add nothing.
    #[inline]
    pub fn try_add(&mut self, bytes: u64) -> bool {
        let bytes = bytes.min(MOST_BYTES);
        self.purse.line.account.charge(bytes) && {
            self.note(self.bytes + bytes);
            true
        }
    }

    /// Whatever the cap.
    #[inline]
    pub fn set(&mut self, bytes: u64) {
        let account = &self.purse.line.account;
        match bytes.checked_sub(self.bytes) {
            Some(0) => return,
            Some(more) => account.overdraw(more),
            None => account.refund(self.bytes - bytes),
        }
        self.note(bytes);
    }

    #[inline]
    fn note(&mut self, bytes: u64) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        if change != 0 {
            if self.managed {
                self.purse.managed.fetch_add(change, SeqCst);
            }
            self.purse.line.note_memory_change();
        }
    }

    /// Takes over another's bytes, neither being managed.
    pub fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}
