//! Stream capture. While any is under way we record and query nothing for a queue, since either could break it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use cugate_cuda::{CAPTURE_MODE_RELAXED, Driver, Handle, STREAM_PER_THREAD, SUCCESS, Status};

use super::driver;
use crate::process::guard::{self, lock};
use crate::process::threads;

/// What a stream's work is captured into.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Graph,
    /// A command list of a graphics API (CIG). The driver does not promise to say that such a stream is capturing.
    Graphics,
}

/// The stream on which a capture began.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    stream: Handle,
    /// Zero unless it is the per-thread stream.
    thread: u32,
}

struct Capture {
    origin: Origin,
    context: Handle,
    target: Target,
}

/// Counts a capture from just before it begins.
static COUNT: AtomicUsize = AtomicUsize::new(0);
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
/// Held for reading by whoever queries the application's streams, or our events.
static OBSERVERS: RwLock<()> = RwLock::new(());
/// The process is exiting, so nobody may query any more.
static ENDED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn any() -> bool {
    COUNT.load(SeqCst) != 0
}

/// How many have begun so far. Read it before [`any`].
pub fn begun() -> usize {
    BEGUN.load(SeqCst)
}

/// Whether work on this stream would be captured, or the driver will not say.
pub fn affects(driver: &Driver, stream: Handle) -> bool {
    let into_graphics = |capture: &Capture| capture.target == Target::Graphics && capture.origin == origin(stream);
    if any() && lock(&CAPTURES).iter().any(into_graphics) {
        return true;
    }
    let mut status = 0;
    // SAFETY: the application is using this stream, or we know it to be live.
    unsafe { driver.stream_capture_status(stream, &mut status) != SUCCESS || status != 0 }
}

/// The same, but the driver is asked only while we know of some capture.
#[inline]
pub fn takes(driver: &Driver, stream: Handle) -> bool {
    any() && affects(driver, stream)
}

/// A capture for graphics forbids gates, and we cannot tell which streams have joined it.
#[inline]
pub fn allows_gates() -> bool {
    !any() || lock(&CAPTURES).iter().all(|capture| capture.target != Target::Graphics)
}

/// Permission to query. While it is held no capture begins and no context is destroyed.
pub fn observe() -> Option<RwLockReadGuard<'static, ()>> {
    OBSERVERS.try_read().ok().filter(|_| !ENDED.load(SeqCst) && !guard::is_bypassed())
}

pub fn exclude_observers() -> RwLockWriteGuard<'static, ()> {
    OBSERVERS.write().unwrap_or_else(PoisonError::into_inner)
}

/// The driver is about to shut down, so no helper may be inside it from here on.
pub fn end_observing() {
    ENDED.store(true, SeqCst);
    threads::briefly(|| OBSERVERS.try_write().ok().map(drop));
}

/// Runs calls that would otherwise break a capture that another thread began in global mode.
pub fn relaxed<T>(driver: &Driver, calls: impl FnOnce() -> T) -> T {
    let mut mode = CAPTURE_MODE_RELAXED;
    // SAFETY: it swaps this thread's mode with the integer.
    let swapped = unsafe { driver.exchange_capture_mode(&mut mode) } == SUCCESS;
    let result = calls();
    if swapped {
        // SAFETY: as above.
        unsafe { driver.exchange_capture_mode(&mut mode) };
    }
    result
}

fn origin(stream: Handle) -> Origin {
    Origin { stream, thread: if stream == STREAM_PER_THREAD { threads::id() } else { 0 } }
}

/// `context` is the stream's, whose end also ends the capture.
pub fn begin(stream: Handle, context: Handle, target: Target, call: &dyn Fn() -> Status) -> Status {
    COUNT.fetch_add(1, SeqCst);
    BEGUN.fetch_add(1, SeqCst);
    drop(exclude_observers());
    let status = call();
    if status == SUCCESS {
        lock(&CAPTURES).push(Capture { origin: origin(stream), context, target });
    } else {
        COUNT.fetch_sub(1, SeqCst);
    }
    status
}

pub fn end(stream: Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    // Some errors end the capture, and some leave it going.
    if status == SUCCESS || (any() && driver::loaded().is_some_and(|driver| !affects(driver, stream))) {
        forget_stream(stream);
    }
    status
}

pub fn forget_stream(stream: Handle) {
    let ended = origin(stream);
    forget(|capture| capture.origin == ended);
}

pub fn forget_context(ended: Handle) {
    forget(|capture| capture.context == ended);
}

fn forget(ended: impl Fn(&Capture) -> bool) {
    if any() {
        COUNT.fetch_sub(lock(&CAPTURES).extract_if(.., |capture| ended(capture)).count(), SeqCst);
    }
}
