//! The size and timing of the device.

use crate::Nanos;

/// The part of the device that a kernel fills, in 65,536ths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupancy(pub u32);

impl Occupancy {
    /// Runs beside anything, as a copy does.
    pub const NONE: Self = Self(0);
    /// Runs beside no other kernel.
    pub const FULL: Self = Self(1 << 16);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
    pub shared_memory_per_multiprocessor: u32,
    pub memory: u64,
    /// How long a context runs while another waits. Above zero.
    pub slice: Nanos,
    /// What a change of context costs.
    pub switch: Nanos,
}

impl Spec {
    pub const H100: Self = Self {
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        blocks_per_multiprocessor: 32,
        registers_per_multiprocessor: 65_536,
        shared_memory_per_multiprocessor: 233_472,
        memory: 80 << 30,
        slice: 2_000_000,
        switch: 30_000,
    };

    /// How many blocks of this shape one multiprocessor holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_memory: u32, registers: u32) -> u32 {
        let threads = threads.max(1).div_ceil(32).saturating_mul(32);
        self.blocks_per_multiprocessor
            .min(self.threads_per_multiprocessor / threads)
            .min(self.shared_memory_per_multiprocessor / shared_memory.max(1))
            .min(self.registers_per_multiprocessor / registers.max(1).saturating_mul(threads))
    }

    /// What a grid of `blocks` fills. Threads and shared memory are a block's, registers a thread's.
    pub fn occupancy(&self, blocks: u64, threads: u32, shared_memory: u32, registers: u32) -> Occupancy {
        let wave = u64::from(self.resident_blocks(threads, shared_memory, registers).max(1) * self.multiprocessors);
        Occupancy((blocks.min(wave) * u64::from(Occupancy::FULL.0) / wave).max(1) as u32)
    }
}
