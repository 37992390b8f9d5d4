//! A swappable process as a whole: its resident on each GPU, and the way that its calls take past them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock, PoisonError};

use cugate_core::SECOND;
use cugate_core::residency::Footprint;
use cugate_cuda::memory::PhysicalProperties;
use cugate_cuda::{Driver, Ordinal, SUCCESS, Status};
use cugate_ipc::now;

use super::chunk::GRAIN;
use super::pools::ENDING;
use super::resident::Resident;
use super::store::ChunkId;
use super::turnstile::Pass;
use super::{handles, rest, room};
use crate::device::capture;
use crate::link::gpus::MAX_GPUS;
use crate::link::lodging::Want;
use crate::memory::budgets::Budgets;
use crate::process::guard::lock;
use crate::process::once::Once;
use crate::process::say::say;
use crate::process::threads;
use crate::queues::registry::Registry;

/// The first with `cuCtxRecordEvent`.
const OLDEST_DRIVER: i32 = 12050;

pub struct Residents {
    registry: &'static Registry,
    budgets: &'static Budgets,
    by_ordinal: [Once<Option<&'static Resident>>; MAX_GPUS],
    /// Filled from the front, and read at each free and synchronize.
    all: [OnceLock<&'static Resident>; MAX_GPUS],
    complaints: Mutex<Vec<&'static str>>,
}

fn can_swap(driver: &Driver, device: Ordinal) -> bool {
    let (mut version, mut grain) = (0, 0);
    // SAFETY: each only fills its output.
    unsafe {
        let mut suits = |properties: &PhysicalProperties| {
            driver.granularity(&mut grain, properties, 0) == SUCCESS && GRAIN.is_multiple_of(grain as u64)
        };
        let has_both = suits(&PhysicalProperties::on_device(device)) && suits(&driver.host_memory_near(device));
        has_both && driver.version(&mut version) == SUCCESS && version >= OLDEST_DRIVER
    }
}

impl Residents {
    pub fn new(registry: &'static Registry, budgets: &'static Budgets) -> Self {
        let (by_ordinal, all) = ([const { Once::new() }; MAX_GPUS], [const { OnceLock::new() }; MAX_GPUS]);
        Self { registry, budgets, by_ordinal, all, complaints: Mutex::default() }
    }

    /// Makes it on first use. Nothing if this GPU's memory cannot move.
    pub fn on(&self, device: Ordinal) -> Option<&'static Resident> {
        *self.by_ordinal.get(usize::try_from(device).ok()?)?.get_or_set_up(|| self.settle_on(device))?
    }

    fn settle_on(&self, device: Ordinal) -> Option<&'static Resident> {
        let budget = self.budgets.of(device)?;
        if !can_swap(self.registry.driver, device) {
            say(format_args!(
                "--swappable does nothing on GPU {device}: it needs a driver of CUDA 12.5 or later that can map host \
                 memory with cuMemCreate"
            ));
            return None;
        }
        let (resident, line) = (&*Box::leak(Box::new(Resident::new(budget, self.registry))), budget.link.line);
        let complain = |error| say(format_args!("--swappable does nothing on GPU {device}: no thread starts: {error}"));
        threads::spawn("cugate-mover", || resident.obey()).map_err(complain).ok()?;
        budget.stand_in_for_pools(resident);
        self.all.iter().find(|slot| slot.set(resident).is_ok());
        resident.link.report_footprint(Footprint::default(), resident.free_on_card());
        // Programs size themselves by their first look at the card, which depends on the terms.
        line.page.terms.bell.wait(Some(now() + SECOND), || line.generation() == 0 || line.terms().is_swappable);
        Some(resident)
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Resident> {
        self.all.iter().map_while(OnceLock::get).copied()
    }

    pub fn has_several(&self) -> bool {
        self.all().nth(1).is_some()
    }

    /// The resident and the chunk behind a handle of ours.
    pub fn behind(&self, handle: u64) -> Option<(&'static Resident, ChunkId)> {
        let (device, chunk) = handles::decode(handle)?;
        Some(((*self.by_ordinal.get(device as usize)?.get()?)?, chunk))
    }

    /// Makes a call while no memory moves.
    pub fn steady<T>(&self, call: impl FnOnce() -> T) -> T {
        let _pass = Pass::take();
        call()
    }

    /// The same for a call that may end a context.
    pub fn ending<T>(&self, call: impl FnOnce() -> T) -> T {
        let (_pass, _ending) = (Pass::take(), ENDING.write().unwrap_or_else(PoisonError::into_inner));
        call()
    }

    /// The same for a call that uses memory, which first waits for that of its context's GPU to come back.
    #[inline(never)]
    pub fn using(&self, call: &dyn Fn() -> Status) -> Status {
        let resident =
            self.registry.current().and_then(|context| *self.by_ordinal.get(context.ordinal as usize)?.get()?);
        loop {
            let pass = Pass::take();
            let Some(resident) = resident.filter(|resident| resident.off_card() > 0 && resident.must_return()) else {
                return call();
            };
            drop(pass);
            resident.await_return();
        }
    }

    /// Says once why memory could not be shared.
    pub fn complain(&self, why: &'static str) {
        let mut made = lock(&self.complaints);
        if !made.contains(&why) {
            made.push(why);
            say(why);
        }
    }

    /// At exit.
    pub fn finish(&self) {
        rest::wait_for_end();
    }
}

impl Resident {
    /// A capture would keep the move from starting.
    fn must_return(&self) -> bool {
        let line = self.link.line;
        let is_excused = line.terms().parked || capture::any() || now() < self.excused_until.load(SeqCst);
        self.off_card() > 0 && !is_excused && line.process.is_scheduled()
    }

    #[cold]
    fn await_return(&self) {
        let (line, mut want) = (self.link.line, Want::new(self.link));
        while self.must_return() && line.terms().waits && !want.is_over() {
            want.ask(0, self.free_on_card());
            line.page.terms.bell.wait(Some(now() + room::POLL), || self.off_card() == 0 || want.is_over());
        }
        let is_on_its_own = !line.terms().waits || want.is_over();
        want.end(None);
        if is_on_its_own {
            self.help_itself(|| self.must_return());
        }
    }
}
