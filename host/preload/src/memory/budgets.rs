//! The budget of each GPU that the process uses, and the thread that keeps them true under a strict cap.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{MILLISECOND, Nanos};
use cugate_cuda::{Driver, Ordinal};

use super::budget::Budget;
use crate::device::capture;
use crate::link::gpus::{Links, MAX_GPUS};
use crate::process::state::Process;
use crate::process::threads;

/// The driver takes memory in calls that we do not hook, too.
const MEASURE_EACH: Nanos = 100 * MILLISECOND;

pub struct Budgets {
    process: &'static Process,
    driver: &'static Driver,
    links: &'static Links,
    by_ordinal: [OnceLock<Box<Budget>>; MAX_GPUS],
    /// Whether any pool or graph has allocated, so that a synchronize may give memory back.
    has_reserves: AtomicBool,
    measuring: AtomicBool,
}

impl Budgets {
    pub fn new(process: &'static Process, driver: &'static Driver, links: &'static Links) -> Self {
        let (has_reserves, measuring) = Default::default();
        Self { process, driver, links, by_ordinal: [const { OnceLock::new() }; MAX_GPUS], has_reserves, measuring }
    }

    /// Makes it, and the GPU's link, on first use.
    #[inline]
    pub fn of(&self, device: Ordinal) -> Option<&Budget> {
        let budget = self.by_ordinal.get(usize::try_from(device).ok()?)?;
        let make = || self.links.to(device).map(|link| budget.get_or_init(|| Box::new(Budget::new(link, self.driver))));
        budget.get().or_else(make).map(Box::as_ref)
    }

    /// Those of the GPUs that have links.
    pub fn all(&self) -> impl Iterator<Item = &Budget> {
        self.links.all().filter_map(|link| self.of(link.line.gpu.ordinal))
    }

    pub(super) fn expect_reserves(&self) {
        self.has_reserves.store(true, Relaxed);
    }

    #[inline]
    pub fn notice_shrinking(&self) {
        if self.has_reserves.load(Relaxed) {
            self.all().for_each(Budget::notice_shrinking);
        }
    }

    /// Starts the thread, once the cap is strict.
    pub fn keep_measuring(&'static self) {
        let measure = || {
            while self.process.is_scheduled() {
                // This keeps the driver from shutting down meanwhile.
                if let Some(_observing) = capture::observe().filter(|_| self.process.ledger.is_strict()) {
                    self.all().for_each(|budget| _ = budget.refresh());
                }
                threads::sleep(MEASURE_EACH);
            }
        };
        if self.process.ledger.is_strict() && !self.measuring.swap(true, Relaxed) {
            // Without it, the hooks still measure.
            let _ = threads::spawn("cugate-memory", move || {
                super::meter::prepare();
                measure();
            });
        }
    }
}
