//! One process's account on one GPU, and the cap over those of its job.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Gpu, Ledger};

/// Only a client's can be charged.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    ledger: &'a Ledger,
    gpu: usize,
    /// The GPU's, of which a cap may be a part.
    size: u64,
}

impl<'a> Account<'a> {
    pub(super) fn new(ledger: &'a Ledger, gpu: usize, size: u64) -> Self {
        Self { ledger, gpu, size }
    }

    #[inline]
    fn cell(&self) -> &AtomicU64 {
        &self.ledger.layout.rows[self.ledger.row][self.gpu]
    }

    fn shared(&self) -> &Gpu {
        &self.ledger.layout.gpus[self.gpu]
    }

    #[inline]
    pub fn cap(&self) -> Option<u64> {
        self.ledger.cap_on(self.size)
    }

    pub fn own(&self) -> u64 {
        self.cell().load(SeqCst)
    }

    /// It may include processes that have ended.
    #[inline]
    fn sum(&self) -> u64 {
        self.ledger.rows().iter().fold(0, |sum, row| sum.saturating_add(row[self.gpu].load(SeqCst)))
    }

    /// What the job's living processes hold.
    pub fn job(&self) -> u64 {
        self.ledger.sweep();
        self.sum()
    }

    #[inline]
    pub fn has_room(&self, bytes: u64) -> bool {
        self.cap().is_none_or(|cap| self.fits(bytes, cap))
    }

    #[inline]
    fn fits(&self, bytes: u64, cap: u64) -> bool {
        self.sum().saturating_add(bytes) <= cap || self.job().saturating_add(bytes) <= cap
    }

    /// Adds the bytes unless that takes the job past the cap. It checks again after adding, so that
    /// two processes can never both slip under it.
    #[inline]
    pub fn charge(&self, bytes: u64) -> bool {
        let cap = self.cap();
        if cap.is_some_and(|cap| !self.fits(bytes, cap)) {
            return false;
        }
        self.overdraw(bytes);
        let fits = cap.is_none_or(|cap| self.sum() <= cap);
        if !fits {
            self.refund(bytes);
        }
        fits
    }

    /// Adds bytes that the driver has taken already.
    #[inline]
    pub fn overdraw(&self, bytes: u64) {
        self.cell().fetch_add(bytes, SeqCst);
    }

    #[inline]
    pub fn refund(&self, bytes: u64) {
        self.cell().fetch_sub(bytes, SeqCst);
    }

    /// Says whether it is the job's first on this GPU.
    pub fn count_refusal(&self) -> bool {
        self.shared().refusals.fetch_add(1, Relaxed) == 0
    }

    pub fn refusals(&self) -> u64 {
        self.shared().refusals.load(Relaxed)
    }

    /// What a context takes on this GPU, once some process of the job has found out.
    pub fn context_size(&self) -> Option<u64> {
        self.shared().context.load(Relaxed).checked_sub(1)
    }

    pub fn set_context_size(&self, bytes: u64) {
        self.shared().context.store(bytes.saturating_add(1), Relaxed);
    }
}
