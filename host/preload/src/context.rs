//! What we keep inside one CUDA context: spare events, and the GPU's view of the gate.

use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::*;
use cugate_ipc::page::GATE_OPEN;

use crate::capture;
use crate::guard::{lock, say};
use crate::link::Link;
use crate::session::{Session, current_context};

/// One of our events. It lasts as long as its context.
#[derive(Clone, Copy)]
pub struct Event {
    handle: NonZero<Handle>,
    timed: bool,
}

pub struct Context {
    pub handle: Handle,
    pub link: &'static Link,
    gate: Option<DevicePointer>,
    /// The driver has no stream memory waits.
    gate_refused: AtomicBool,
    /// Untimed, then timed.
    spare: Mutex<[Vec<Event>; 2]>,
}

/// Runs calls with a context current, and puts the thread's own back.
pub fn within<T>(driver: &Driver, context: Handle, calls: impl FnOnce() -> T) -> Option<T> {
    if current_context(driver) == context {
        return Some(calls());
    }
    // SAFETY: callers know the context to be live.
    (unsafe { driver.push_context(context) } == SUCCESS).then(|| {
        let result = calls();
        // SAFETY: undoes the push.
        unsafe { driver.pop_context(&mut 0) };
        result
    })
}

impl Context {
    pub fn new(session: &'static Session, handle: Handle) -> Option<Self> {
        let driver = session.driver;
        within(driver, handle, || {
            let mut device = 0;
            // SAFETY: it only fills the ordinal.
            let link = (unsafe { driver.context_device(&mut device) } == SUCCESS).then(|| session.link(device))??;
            let gate = capture::relaxed(driver, || register_gate(driver, link));
            Some(Self { handle, link, gate, gate_refused: AtomicBool::new(false), spare: Mutex::default() })
        })?
    }

    fn driver(&self) -> &'static Driver {
        self.link.session.driver
    }

    pub fn has_gate(&self) -> bool {
        self.gate.is_some() && !self.gate_refused.load(Relaxed)
    }

    /// Makes later work on the stream wait while the gate is closed. The context must be current.
    pub fn insert_gate(&self, stream: Handle) -> bool {
        // SAFETY: the application is using the stream, and the word is registered for the context's life.
        let wait = |word| unsafe { self.driver().stream_wait_value(stream, word, GATE_OPEN, WAIT_VALUE_AT_LEAST) };
        let status = self.gate.map(wait);
        if matches!(status, Some(NOT_FOUND | NOT_SUPPORTED)) && !self.gate_refused.swap(true, Relaxed) {
            say("this driver has no stream memory waits, so launches are held in place of gates, which is slower");
        }
        status == Some(SUCCESS)
    }

    /// Records an event on a stream that is not capturing. The context must be current.
    pub fn record(&self, stream: Handle, timed: bool) -> Option<Event> {
        let spare = lock(&self.spare)[usize::from(timed)].pop();
        let event = spare.or_else(|| {
            let mut handle = 0;
            // SAFETY: it only fills the handle.
            unsafe { self.driver().event_create(&mut handle, if timed { EVENT_TIMED } else { EVENT_UNTIMED }) };
            Some(Event { handle: NonZero::new(handle)?, timed })
        })?;
        // SAFETY: the event is ours, and the application is using the stream.
        if unsafe { self.driver().event_record(event.handle.get(), stream) } == SUCCESS {
            return Some(event);
        }
        self.recycle([event]);
        None
    }

    pub fn recycle(&self, events: impl IntoIterator<Item = Event>) {
        let mut spare = lock(&self.spare);
        events.into_iter().for_each(|event| spare[usize::from(event.timed)].push(event));
    }

    /// An error counts as done: after one, nothing in this context will finish.
    pub fn is_done(&self, event: Event) -> bool {
        // SAFETY: the event is ours, and callers keep the context from being destroyed.
        unsafe { self.driver().event_query(event.handle.get()) != NOT_READY }
    }

    /// Whether the stream is empty, if it may be asked.
    pub fn is_drained(&self, stream: Handle) -> Option<bool> {
        let driver = self.driver();
        // SAFETY: callers keep the stream and its context from being destroyed.
        let query = || (!capture::affects(driver, stream)).then(|| unsafe { driver.stream_query(stream) } != NOT_READY);
        within(driver, self.handle, query)?
    }

    pub fn elapsed(&self, start: Event, end: Event) -> Option<u64> {
        let mut milliseconds = 0.0;
        // SAFETY: as for `is_done`.
        let status = unsafe { self.driver().event_elapsed(&mut milliseconds, start.handle.get(), end.handle.get()) };
        (status == SUCCESS).then(|| (f64::from(milliseconds) * 1e6) as u64)
    }
}

/// Each context registers a mapping of its own, since a registration dies with the context that made it.
fn register_gate(driver: &Driver, link: &Link) -> Option<DevicePointer> {
    let (word, bytes) = link.map_gate()?;
    let mut pointer = 0;
    // SAFETY: the mapping is this long, and is never unmapped.
    let registered = unsafe {
        driver.host_register(word, bytes, HOST_REGISTER_DEVICE_MAP) == SUCCESS
            && driver.host_device_pointer(&mut pointer, word, 0) == SUCCESS
    };
    registered.then_some(pointer)
}
