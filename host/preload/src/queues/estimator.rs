//! What we have learned of one signature, and when a thread should measure it again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use cugate_core::pacer::Sample;
use cugate_core::{LaunchKind, Nanos, Shape};
use cugate_cuda::{Driver, Ordinal};

use super::durations::Durations;
use super::signature::Signature;
use crate::device::context::EVENT_OVERHEAD;
use crate::process::guard::lock;

/// A signature is timed at each of its first launches.
const FIRST_SAMPLES: u32 = 4;
/// How many launches go untimed until the first measurement arrives.
const UNTIMED_AT_FIRST: u32 = 8;

/// The fields that every launch reads come first, and so share a cache line.
#[repr(C)]
pub struct Estimator {
    estimate: AtomicU64,
    untimed: AtomicU32,
    settled: AtomicBool,
    /// Its handle may now mean something else.
    pub stale: AtomicBool,
    shape: OnceLock<Arc<Shape>>,
    signature: Signature,
    durations: Mutex<Durations>,
}

impl Estimator {
    pub fn new(signature: Signature) -> Self {
        let (estimate, settled, stale, shape, durations) = Default::default();
        Self { estimate, untimed: UNTIMED_AT_FIRST.into(), settled, stale, shape, signature, durations }
    }

    pub fn kind(&self) -> LaunchKind {
        self.signature.kind
    }

    /// Zero until it has been measured.
    #[inline]
    pub fn estimate(&self) -> Nanos {
        self.estimate.load(Relaxed)
    }

    /// Whether its first samples are in. Until then a launch is charged by what is known when it finishes.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    /// Learns from an interval, and gives the GPU time in it.
    pub fn measured(&self, interval: Nanos, rivals: u32) -> Nanos {
        let mut durations = lock(&self.durations);
        let learned = durations.add(interval, rivals);
        self.estimate.store(learned.estimate, Relaxed);
        self.untimed.store(learned.untimed, Relaxed);
        self.settled.store(learned.seen >= FIRST_SAMPLES as usize, Relaxed);
        learned.own
    }

    /// The same for an interval that the work may not have filled. It can only lower the estimate.
    pub fn measured_at_most(&self, interval: Nanos, rivals: u32) -> Nanos {
        let known = Some(self.estimate()).filter(|estimate| *estimate != 0);
        self.measured(known.map_or(interval, |estimate| interval.min(estimate + EVENT_OVERHEAD)), rivals)
    }

    /// The shape of a launch of this size. The driver is asked once, so call it while the launch is being made.
    pub fn shape(&self, driver: &Driver, device: Ordinal, bytes: u64) -> Arc<Shape> {
        let shape = self.shape.get_or_init(|| Arc::new(self.signature.shape(driver, device)));
        if shape.bytes == bytes { shape.clone() } else { Arc::new(Shape { bytes, ..Shape::clone(shape) }) }
    }
}

/// One thread's count of a signature's launches.
pub struct Sampler {
    pub estimator: Arc<Estimator>,
    samples: u32,
    skip: u32,
}

impl Sampler {
    pub fn new(estimator: Arc<Estimator>) -> Self {
        Self { estimator, samples: 0, skip: 0 }
    }

    /// Counts a launch. Unless this gives `No`, [`Self::answered`] must follow.
    #[inline]
    pub fn next(&mut self) -> Sample {
        let period = self.estimator.untimed.load(Relaxed);
        match self.skip.min(period + period / 2).checked_sub(1) {
            Some(skip) => {
                self.skip = skip;
                Sample::No
            }
            None if self.samples < FIRST_SAMPLES && !self.estimator.is_settled() => Sample::Needed,
            None => Sample::Due,
        }
    }

    /// A sample that was not taken is soon due again.
    pub fn answered(&mut self, taken: bool) {
        let period = self.estimator.untimed.load(Relaxed);
        if !taken {
            self.skip = period / 4;
            return;
        }
        self.samples = self.samples.wrapping_add(1);
        if self.samples >= FIRST_SAMPLES || self.estimator.is_settled() {
            // Varying the period keeps it from locking on to a cycle in the program.
            self.skip = period / 2 + (self.samples.wrapping_mul(0x9e37_79b9) >> 16) % period.max(1);
        }
    }
}
