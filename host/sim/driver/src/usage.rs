//! How much of a GPU's memory this process takes, and what the driver itself takes of it.

use cugate_sim_card::users::{Row, Use};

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
    pub fn new(gpu: usize, overhead: bool) -> Self {
        Self { used: 0, contexts: 0, overhead, row: Row::take(gpu) }
    }

    pub fn free(&self) -> u64 {
        SPEC.memory - self.used
    }

    pub fn module(&self) -> u64 {
        MODULE * u64::from(self.overhead)
    }

    pub fn take(&mut self, bytes: u64) -> Result {
        ensure(bytes <= self.free(), OUT_OF_MEMORY)?;
        self.used += bytes;
        self.publish();
        Ok(())
    }

    pub fn give_back(&mut self, bytes: u64) {
        self.used -= bytes;
        self.publish();
    }

    pub fn open_context(&mut self) -> Result {
        let bytes = CONTEXT * u64::from(self.overhead);
        ensure(bytes <= self.free(), OUT_OF_MEMORY)?;
        self.contexts += 1;
        self.take(bytes)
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
