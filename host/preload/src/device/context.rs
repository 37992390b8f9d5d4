//! What we keep inside one CUDA context: our events, and the GPU's view of the gate.

use std::ffi::c_void;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{MICROSECOND, Nanos};
use cugate_cuda::*;
use cugate_ipc::page::GATE_OPEN;

use super::capture;
use super::driver::{current_context, within};
use crate::process::guard::lock;
use crate::process::say::say;

/// What a pair of timed events adds to the interval between them.
pub const EVENT_OVERHEAD: Nanos = 4 * MICROSECOND;

/// One of our CUDA events. It lasts as long as its context.
#[derive(Clone, Copy)]
pub struct CudaEvent {
    handle: NonZero<Handle>,
    timed: bool,
}

#[derive(Default)]
struct CudaEvents {
    all: Vec<CudaEvent>,
    /// Untimed, then timed.
    spare: [Vec<CudaEvent>; 2],
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub handle: Handle,
    pub ordinal: Ordinal,
    /// The context that owns its memory: itself, or for a green context the primary one.
    pub owner: Handle,
}

impl Identity {
    /// Without a known `owner`, the context must be the calling thread's own.
    pub fn of(driver: &Driver, handle: Handle, owner: Option<Handle>) -> Option<Self> {
        let owner = owner.unwrap_or_else(|| {
            let (mut primary, mut green) = (0, 0);
            // Naming the legacy stream might break a capture. A green context then passes for an ordinary one.
            if !capture::any() {
                // SAFETY: it only fills the handles.
                unsafe { driver.stream_contexts(STREAM_LEGACY, &mut primary, &mut green) };
            }
            if green == 0 { handle } else { primary }
        });
        let mut ordinal = 0;
        // SAFETY: it only fills the ordinal.
        let status = within(driver, owner, || unsafe { driver.context_device(&mut ordinal) })?;
        (status == SUCCESS).then_some(Self { handle, ordinal, owner })
    }

    /// Whether waiting for that context, or ending it, takes this one along.
    pub fn is_part_of(self, context: Handle) -> bool {
        self.handle == context || self.owner == context
    }
}

/// Its methods make the context current for as long as they need it, so any thread can call them.
pub struct Context {
    pub identity: Identity,
    pub driver: &'static Driver,
    pub gate: Option<DevicePointer>,
    /// The driver has no stream memory waits.
    gate_refused: AtomicBool,
    events: Mutex<CudaEvents>,
}

/// Gives the GPU's address of the gate word. A registration ends with its context, so each has a mapping of its own.
///
/// # Safety
/// The word starts a mapping of this many bytes, which is never unmapped.
pub unsafe fn register_gate(
    driver: &Driver,
    context: Handle,
    word: *mut c_void,
    bytes: usize,
) -> Option<DevicePointer> {
    let mut pointer = 0;
    // SAFETY: passed on to the caller.
    let register = || unsafe {
        driver.host_register(word, bytes, HOST_REGISTER_DEVICE_MAP) == SUCCESS
            && driver.host_device_pointer(&mut pointer, word, 0) == SUCCESS
    };
    within(driver, context, || capture::relaxed(driver, register))?.then_some(pointer)
}

impl Context {
    pub fn new(driver: &'static Driver, identity: Identity, gate: Option<DevicePointer>) -> Self {
        Self { identity, driver, gate, gate_refused: AtomicBool::new(false), events: Mutex::default() }
    }

    /// Older drivers let a green context be current on only one thread, so its primary one stands in for it.
    fn enter<T>(&self, calls: impl FnOnce(&Driver) -> Option<T>) -> Option<T> {
        let Identity { handle, owner, .. } = self.identity;
        if current_context(self.driver) == handle {
            return calls(self.driver);
        }
        within(self.driver, owner, || calls(self.driver))?
    }

    /// Whether any thread can query the stream. It cannot name a per-thread stream, or a green context's default one.
    #[inline]
    pub fn can_query(&self, stream: Handle) -> bool {
        stream > STREAM_PER_THREAD || stream == STREAM_LEGACY && self.identity.owner == self.identity.handle
    }

    #[inline]
    pub fn has_gate(&self) -> bool {
        self.gate.is_some() && !self.gate_refused.load(Relaxed)
    }

    /// Makes later work on the stream wait while the gate is closed.
    pub fn insert_gate(&self, stream: Handle) -> bool {
        // SAFETY: the application is using the stream, and the word is registered for the context's life.
        let status = self.enter(|driver| unsafe {
            Some(driver.stream_wait_value(stream, self.gate?, GATE_OPEN, WAIT_VALUE_AT_LEAST))
        });
        if matches!(status, Some(NOT_FOUND | NOT_SUPPORTED)) && !self.gate_refused.swap(true, Relaxed) {
            say("this driver has no stream memory waits, so launches are held in place of gates, which is slower");
        }
        status == Some(SUCCESS)
    }

    /// Records an event on a stream that is not capturing.
    pub fn record(&self, stream: Handle, timed: bool) -> Option<CudaEvent> {
        self.enter(|driver| {
            let spare = lock(&self.events).spare[usize::from(timed)].pop();
            let event = spare.or_else(|| self.create_event(timed))?;
            // SAFETY: the event is ours, and the application is using the stream.
            if unsafe { driver.event_record(event.handle.get(), stream) } == SUCCESS {
                return Some(event);
            }
            self.recycle([event]);
            None
        })
    }

    fn create_event(&self, timed: bool) -> Option<CudaEvent> {
        let (mut handle, flags) = (0, if timed { EVENT_TIMED } else { EVENT_UNTIMED });
        // SAFETY: it only fills the handle.
        within(self.driver, self.identity.handle, || unsafe { self.driver.event_create(&mut handle, flags) });
        let event = CudaEvent { handle: NonZero::new(handle)?, timed };
        lock(&self.events).all.push(event);
        Some(event)
    }

    pub fn recycle(&self, events: impl IntoIterator<Item = CudaEvent>) {
        for event in events {
            lock(&self.events).spare[usize::from(event.timed)].push(event);
        }
    }

    /// For the end of a green context, which leaves its events behind. None may be in use.
    pub fn destroy_events(&self) {
        let CudaEvents { all, .. } = std::mem::take(&mut *lock(&self.events));
        for event in all {
            // SAFETY: the event is ours.
            unsafe { self.driver.event_destroy(event.handle.get()) };
        }
    }

    /// An error counts as done: after one, nothing in this context will finish.
    pub fn is_done(&self, event: CudaEvent) -> bool {
        // SAFETY: the event is ours, and callers keep the context from being destroyed.
        unsafe { self.driver.event_query(event.handle.get()) != NOT_READY }
    }

    /// Whether the stream is empty, if it may be asked.
    pub fn is_drained(&self, stream: Handle) -> Option<bool> {
        // SAFETY: callers keep the stream and its context from being destroyed.
        let query = || unsafe { self.driver.stream_query(stream) } != NOT_READY;
        self.enter(|driver| (!capture::affects(driver, stream)).then(query))
    }

    pub fn elapsed(&self, start: CudaEvent, end: CudaEvent) -> Option<Nanos> {
        let mut milliseconds = 0.0;
        // SAFETY: as for `is_done`.
        let status = unsafe { self.driver.event_elapsed(&mut milliseconds, start.handle.get(), end.handle.get()) };
        (status == SUCCESS).then(|| (f64::from(milliseconds) * 1e6) as Nanos)
    }
}
