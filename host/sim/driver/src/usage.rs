//! How much of a GPU's memory this process takes, and what the driver itself takes of it.

use cugate_sim_card::users::{self, Row, Use};

use crate::driver::SPEC;
use crate::error::*;

/// On an H100, as are the next two.
const CONTEXT: u64 = 524 << 20;
/// The part of a context that NVML puts down to no process.
const UNLISTED: u64 = 6 << 20;
/// An allocation of over half of this takes a whole number of them.
const PAGE: u64 = 2 << 20;
const MODULE: u64 = 24 << 20;
pub const FIRST_STACK: usize = 1024;

pub struct Usage {
    gpu: usize,
    pub size: u64,
    used: u64,
    contexts: u64,
    /// Whether contexts and modules take any.
    overhead: bool,
    row: Option<Row>,
}

pub fn in_pages(size: usize) -> u64 {
    let size = size as u64;
    if size > PAGE / 2 { size.div_ceil(PAGE).saturating_mul(PAGE) } else { size }
}

/// What stacks of this size take, beyond those that a context starts with.
pub fn stacks(size: usize) -> u64 {
    let threads = u64::from(SPEC.multiprocessors * SPEC.threads_per_multiprocessor);
    (size.saturating_sub(FIRST_STACK) as u64).saturating_mul(threads)
}

impl Usage {
    pub fn new(gpu: usize, size: u64, overhead: bool) -> Self {
        Self { gpu, size, used: 0, contexts: 0, overhead, row: Row::take(gpu) }
    }

    pub fn free(&self) -> u64 {
        self.size.saturating_sub(self.in_all())
    }

    /// What all processes use.
    fn in_all(&self) -> u64 {
        if self.row.as_ref().is_some_and(|row| row.others_at_most() > 0) {
            users::total(self.gpu).max(self.used)
        } else {
            self.used
        }
    }

    /// Whether the card has room for what is published.
    fn holds_all(&self) -> bool {
        self.row.as_ref().is_none_or(|row| row.others_at_most() <= self.size - self.used) || self.in_all() <= self.size
    }

    pub fn module(&self) -> u64 {
        MODULE * u64::from(self.overhead)
    }

    /// No lock is shared, so it claims first and checks afterwards. Two that claim at once both step back.
    pub fn take(&mut self, bytes: u64) -> Result {
        ensure(bytes <= self.size - self.used, OUT_OF_MEMORY)?;
        loop {
            self.used += bytes;
            self.publish();
            if bytes == 0 || self.holds_all() {
                return Ok(());
            }
            self.give_back(bytes);
            std::thread::sleep(std::time::Duration::from_micros(u64::from(std::process::id() % 64) * 4));
            ensure(bytes <= self.free(), OUT_OF_MEMORY)?;
        }
    }

    pub fn give_back(&mut self, bytes: u64) {
        self.used -= bytes;
        self.publish();
    }

    pub fn open_context(&mut self) -> Result {
        self.take(CONTEXT * u64::from(self.overhead))?;
        self.contexts += 1;
        self.publish();
        Ok(())
    }

    pub fn close_context(&mut self) {
        self.contexts -= 1;
        self.give_back(CONTEXT * u64::from(self.overhead));
    }

    fn publish(&self) {
        let listed = (self.contexts > 0).then(|| self.used - self.contexts * UNLISTED * u64::from(self.overhead));
        self.row.iter().for_each(|row| row.publish(Use { bytes: self.used, listed }));
    }
}
