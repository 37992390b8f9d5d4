//! The cap on one GPU: granting memory, making room for it, and refusing it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;
use cugate_core::MOST_BYTES;
use cugate_core::cap::View;
use cugate_cuda::{Driver, Handle, OUT_OF_MEMORY, SUCCESS, Status};
use cugate_trace::Refuser;

use super::charge::{self, Changing, Charge, OwnPools, Purse};
use super::meter;
use super::overhead::Overhead;
use super::reserve::{Draw, Reserve, Source};
use crate::device::capture::relaxed;
use crate::link::client::Link;
use crate::process::guard::lock;
use crate::process::say::say;

/// The driver gives whole pages to an allocation of over half of one. Smaller ones share.
const PAGE: u64 = 2 << 20;
/// How far a strict cap may be passed by what is known only once the driver has taken it.
const TOLERANCE: u64 = 32 << 20;
/// A change in free memory that is further than this from what was expected is taken for another process's.
const PLAUSIBLE: u64 = 128 << 20;
/// A context takes about this much for each thread that its GPU can run at once. Half of that is the thread's stack.
const CONTEXT_PER_THREAD: u64 = 2 << 10;

pub struct Budget {
    pub link: &'static Link,
    pub driver: &'static Driver,
    purse: &'static Purse,
    pub(super) graphs: Arc<Reserve>,
    reserves: Mutex<Vec<Arc<Reserve>>>,
    overhead: Mutex<Overhead>,
    /// Small allocations since the last measurement, in bytes, each of which may have opened a page.
    drift: AtomicU64,
    /// The latest revision of the cap that was seen, and what the job held then.
    held_at_change: Mutex<(u32, u64)>,
}

impl Budget {
    pub(super) fn new(link: &'static Link, driver: &'static Driver) -> Self {
        let purse = &*Box::leak(Box::new(Purse { line: link.line, managed: 0.into(), own_pools: Default::default() }));
        let graphs = Reserve::new(driver, purse, Source::Graphs, false);
        let (reserves, overhead) = (Mutex::new(vec![graphs.clone()]), Mutex::new(Overhead::new(purse)));
        Self { link, driver, purse, graphs, reserves, overhead, drift: 0.into(), held_at_change: Mutex::default() }
    }

    #[inline]
    pub fn is_strict(&self) -> bool {
        self.link.line.process.ledger.is_strict()
    }

    /// How many the GPU runs at once, each with a stack.
    fn threads(&self) -> u64 {
        let device = &self.link.line.gpu.device;
        u64::from(device.multiprocessors) * u64::from(device.threads_per_multiprocessor)
    }

    /// What the driver takes when each of those grows by this much.
    pub fn stacks(&self, change: i64) -> i64 {
        change.saturating_mul(self.threads() as i64)
    }

    pub fn stand_in_for_pools(&self, pools: &'static dyn OwnPools) {
        self.purse.own_pools.get_or_init(|| pools);
    }

    pub(super) fn add_pool(&self, pool: Handle, managed: bool) -> Arc<Reserve> {
        let (reserve, mut all) =
            (Reserve::new(self.driver, self.purse, Source::Pool(pool), managed), lock(&self.reserves));
        all.retain(|reserve| Arc::strong_count(reserve) > 1);
        all.push(reserve.clone());
        reserve
    }

    pub fn notice_shrinking(&self) {
        lock(&self.reserves).iter().for_each(|reserve| reserve.notice_shrinking());
    }

    /// Brings the account up to date with the driver. Says false if an allocation under way kept it from measuring.
    pub fn refresh(&self) -> bool {
        if !self.is_strict() {
            self.notice_shrinking();
            return true;
        }
        meter::prepare();
        let Some(_still) = charge::standstill() else { return false };
        // A pool that shrinks between these two is counted twice for a moment, which is the safe mistake.
        let listed = meter::own_use(&self.link.line.gpu.device.uuid);
        self.notice_shrinking();
        self.drift.store(0, Relaxed);
        lock(&self.overhead).update(listed);
        true
    }

    /// As if no other job used the GPU.
    pub fn view(&self) -> Option<View> {
        let (account, size) = (&self.link.line.account, self.link.line.gpu.device.memory);
        self.refresh();
        Some(View::new(account.cap()?, account.job(), size, size))
    }

    /// Makes the attempt, and if need be again with fresh figures, and again after a trim that could make room.
    #[inline]
    fn secure<T>(&self, bytes: u64, mut attempt: impl FnMut() -> Option<T>) -> Option<(T, Changing)> {
        let mut attempt = || {
            let changing = charge::changing(self.link.line.process);
            attempt().map(|granted| (granted, changing))
        };
        attempt().or_else(|| {
            self.refresh();
            attempt().or_else(|| self.make_room(bytes).then(attempt)?)
        })
    }

    #[cold]
    fn make_room(&self, bytes: u64) -> bool {
        let (account, _changing) = (&self.link.line.account, charge::changing(self.link.line.process));
        let reserves = lock(&self.reserves);
        let kept: u64 = reserves.iter().map(|reserve| reserve.kept()).sum();
        let helps =
            kept > 0 && account.cap().is_none_or(|cap| account.job().saturating_sub(kept).saturating_add(bytes) <= cap);
        helps.then(|| reserves.iter().for_each(|reserve| reserve.trim())).is_some()
    }

    /// Counts a refusal, and gives the status for it. The job's first is explained.
    #[cold]
    pub fn refuse(&self, bytes: u64) -> Status {
        let line = self.link.line;
        if line.account.count_refusal() {
            let [asked, held, cap] = [bytes, line.account.job(), line.account.cap().unwrap_or(0)].map(ByteSize);
            let counting = if self.is_strict() { ", with contexts and code," } else { "" };
            say(format_args!(
                "out of memory by the job's cap of {cap}: it holds {held}{counting} and asked for {asked} more; \
                 raise the cap with --memory, or with `cugate set JOB memory=SIZE`"
            ));
        }
        self.link.trace_refusal(bytes, Refuser::Cap);
        line.process.wakeup.needed.raise();
        OUT_OF_MEMORY
    }

    /// Charges for an allocation that is about to be made.
    #[inline]
    pub(super) fn grant(&self, asked: u64, managed: bool) -> Result<(Charge, Changing), Status> {
        self.link.may_allocate(asked.min(MOST_BYTES)).then_some(()).ok_or(OUT_OF_MEMORY)?;
        let bytes = if self.is_strict() && !managed { self.with_rounding(asked.min(MOST_BYTES)) } else { asked };
        let mut charge = Charge::empty(self.purse, managed);
        let ((), changing) =
            self.secure(bytes, || charge.try_add(bytes).then_some(())).ok_or_else(|| self.refuse(asked))?;
        Ok((charge, changing))
    }

    fn with_rounding(&self, bytes: u64) -> u64 {
        if bytes > PAGE / 2 {
            return bytes.next_multiple_of(PAGE);
        }
        let bytes = bytes.next_multiple_of(512);
        let drift = self.drift.fetch_add(bytes, Relaxed);
        if drift > TOLERANCE / 4 && !self.link.line.account.has_room(drift) {
            self.refresh();
        }
        bytes
    }

    /// The same from a reserve.
    pub(super) fn draw(&self, reserve: &Arc<Reserve>, bytes: u64) -> Result<(Draw, Changing), Status> {
        self.secure(bytes, || reserve.draw(bytes)).ok_or_else(|| self.refuse(bytes))
    }

    /// Whether there is room, or it can be made. With zero, whether the job can keep what it has.
    pub fn can_fit(&self, bytes: u64) -> bool {
        self.secure(bytes, || self.link.line.account.has_room(bytes).then_some(())).is_some()
    }

    /// Whether the driver may go on taking what we cannot foresee. Lowering the cap stops no code from loading.
    pub fn tolerates_more(&self) -> bool {
        let (line, mut at_change) = (self.link.line, lock(&self.held_at_change));
        let revision = line.process.ledger.cap().revision;
        if at_change.0 != revision {
            *at_change = (revision, line.account.job());
        }
        let most = line.account.cap().unwrap_or(u64::MAX).max(at_change.1).saturating_add(TOLERANCE);
        drop(at_change);
        let leaving = || lock(&self.reserves).iter().map(|reserve| reserve.leaving()).sum();
        line.account.job() <= most || self.can_fit(0) || line.account.job() <= most.saturating_add(leaving())
    }

    /// What is free on the GPU or allocated by this process, so that other threads' allocations do not change it.
    fn untaken(&self) -> Option<u64> {
        let mut free = 0;
        // SAFETY: it only fills the two sizes.
        let status = relaxed(self.driver, || unsafe { self.driver.memory_info(&mut free, &mut 0) });
        (status == SUCCESS).then(|| free as u64 + lock(&self.overhead).allocated())
    }

    fn set_aside(&self, bytes: u64) -> Option<(Charge, Changing)> {
        let mut charge = Charge::empty(self.purse, false);
        let ((), changing) = self.secure(bytes, || (bytes == 0 || charge.try_add(bytes)).then_some(()))?;
        Some((charge, changing))
    }

    /// Makes a call for which the driver takes or gives back memory of its own in the current context, `expected` bytes
    /// as far as we can foresee. Gives what it took, or the status of a refusal or failure.
    pub fn watch(&self, context: Handle, expected: i64, call: impl FnOnce() -> Status) -> Result<u64, Status> {
        let growth = expected.max(0) as u64;
        let (set_aside, changing) = self.set_aside(growth).ok_or_else(|| self.refuse(growth))?;
        let before = lock(&self.overhead).known();
        let untaken = self.untaken();
        let status = call();
        let change = untaken.zip(self.untaken()).map(|(before, after)| before.wrapping_sub(after) as i64);
        let expected = if status == SUCCESS { expected } else { 0 };
        let change = change.filter(|change| change.abs_diff(expected) <= PLAUSIBLE).unwrap_or(expected);
        let taken = self.measure_after(set_aside, changing, context, change).unwrap_or(before).saturating_sub(before);
        if status == SUCCESS { Ok(taken) } else { Err(status) }
    }

    /// Gives the overhead, if it could be measured now.
    fn measure_after(&self, set_aside: Charge, changing: Changing, context: Handle, change: i64) -> Option<u64> {
        let mut overhead = lock(&self.overhead);
        overhead.absorb(set_aside);
        overhead.estimate(context, self.threads() * CONTEXT_PER_THREAD, change);
        drop((overhead, changing));
        self.refresh().then(|| lock(&self.overhead).known())
    }

    /// Makes a call that gives a new context, and has it undone if that does not fit.
    pub fn admit_context(&self, create: impl FnOnce() -> Result<Handle, Status>, undo: impl FnOnce(Handle)) -> Status {
        let account = &self.link.line.account;
        let usual = account.context_size().unwrap_or(self.threads() * CONTEXT_PER_THREAD);
        // No context is refused on a guess.
        let on_trial = || self.set_aside(0).filter(|_| account.context_size().is_none());
        let Some((set_aside, changing)) = self.set_aside(usual).or_else(on_trial) else { return self.refuse(usual) };
        let (before, had_room) = (lock(&self.overhead).known(), set_aside.bytes());
        let context = match create() {
            Ok(context) => context,
            Err(status) => return status,
        };
        let Some(after) = self.measure_after(set_aside, changing, context, 0) else { return SUCCESS };
        let taken = after.saturating_sub(before);
        account.set_context_size(taken);
        if had_room > 0 && taken <= had_room + TOLERANCE / 4 || self.can_fit(0) {
            return SUCCESS;
        }
        undo(context);
        self.forget_context(context);
        self.refuse(taken)
    }

    /// Changes what is set aside for the driver to take at some later launch.
    pub fn promise(&self, change: i64, call: impl FnOnce() -> Status) -> Status {
        let bytes = change.max(0) as u64;
        let Some((set_aside, _changing)) = self.set_aside(bytes) else { return self.refuse(bytes) };
        let status = call();
        if status == SUCCESS {
            lock(&self.overhead).promise(change.min(set_aside.bytes() as i64));
        }
        drop(set_aside);
        status
    }

    pub fn forget_context(&self, context: Handle) {
        lock(&self.overhead).forget_context(context);
        self.refresh();
    }
}
