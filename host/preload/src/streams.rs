//! The application's streams, events and waits. Its waits tell us at once what the monitor would find later.

use std::sync::{Arc, Mutex};

use cugate_core::{MICROSECOND, Nanos};
use cugate_cuda::{Handle, STREAM_PER_THREAD, SUCCESS, Status};
use cugate_ipc::now;
use rustc_hash::FxHashMap;

use crate::guard::lock;
use crate::queue::{Position, Queue};
use crate::registry::StreamKey;
use crate::session::{Session, current_context};
use crate::{capture, local};

/// Past this we forget them all, which only delays our noticing that their work has finished.
const MAX_EVENTS: usize = 4096;
/// Synchronizing with work that has already finished takes less than this.
const LONGEST_WITHOUT_WAITING: Nanos = 50 * MICROSECOND;

/// Where each of the application's events was last recorded, if work was in flight there.
#[derive(Default)]
pub struct RecordedEvents(Mutex<FxHashMap<Handle, (Arc<Queue>, Position)>>);

impl RecordedEvents {
    fn place(&self, event: Handle) -> Option<(Arc<Queue>, Position)> {
        lock(&self.0).get(&event).cloned()
    }
}

fn known_queue(session: &Session, stream: Handle) -> Option<Arc<Queue>> {
    let key = StreamKey::new(stream, current_context(session.driver));
    local::with(|local| local.queues.known(session, key).cloned())
}

/// # Safety
/// `stream` is the call's output.
pub unsafe fn create(stream: *mut Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some(session) = (status == SUCCESS).then(Session::start).flatten().filter(|session| !session.is_exiting()) {
        // SAFETY: the driver has just written it.
        let key = StreamKey::new(unsafe { *stream }, 0);
        // If we know the handle, its stream ended in a way that we did not see.
        if let Some(stale) = session.registry.remove_queue(key) {
            stale.retire(None);
        }
        session.registry.queue(session, key);
    }
    status
}

pub fn destroy(stream: Handle, call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running().filter(|_| stream > STREAM_PER_THREAD)
        && let Some(queue) = session.registry.remove_queue(StreamKey::new(stream, 0))
    {
        let marks =
            queue.outstanding().is_some() && !capture::any() && current_context(session.driver) == queue.context.handle;
        queue.retire(marks.then(|| queue.context.record(stream, false)).flatten());
    }
    let status = call();
    if status == SUCCESS {
        capture::forget_stream(stream);
    }
    status
}

fn synchronize_all(places: &[(Arc<Queue>, Position)], call: &dyn Fn() -> Status) -> Status {
    // Of several queues, we cannot tell which one the call waited for.
    let called = matches!(places, [(queue, _)] if queue.context.link.is_traced()).then(now);
    let status = call();
    if status == SUCCESS {
        let just_finished = called.is_some_and(|called| now() - called > LONGEST_WITHOUT_WAITING);
        places.iter().for_each(|(queue, position)| queue.synchronized(*position, just_finished));
    }
    status
}

fn at_end(queue: Arc<Queue>) -> (Arc<Queue>, Position) {
    let end = queue.end();
    (queue, end)
}

pub fn synchronize(stream: Handle, call: &dyn Fn() -> Status) -> Status {
    synchronize_all(Session::running().and_then(|session| known_queue(session, stream)).map(at_end).as_slice(), call)
}

/// Zero is the current context.
pub fn synchronize_context(context: Handle, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let context = if context == 0 { current_context(session.driver) } else { context };
    let queues = session.monitor.watched().into_iter().filter(|queue| queue.context.handle == context);
    synchronize_all(&queues.map(at_end).collect::<Vec<_>>(), call)
}

pub fn synchronize_event(event: Handle, call: &dyn Fn() -> Status) -> Status {
    synchronize_all(Session::running().and_then(|session| session.events.place(event)).as_slice(), call)
}

pub fn record(event: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let queue = known_queue(session, stream).filter(|_| !capture::any());
    let place = queue.and_then(|queue| queue.outstanding().map(|position| (queue, position)));
    let status = call();
    let mut events = lock(&session.events.0);
    if events.len() >= MAX_EVENTS {
        events.clear();
    }
    match place.filter(|_| status == SUCCESS) {
        Some(place) => events.insert(event, place),
        None => events.remove(&event),
    };
    status
}

pub fn wait(stream: Handle, event: Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some(session) = Session::running().filter(|_| status == SUCCESS && !capture::any())
        && let Some((other, position)) = session.events.place(event)
        && let Some(queue) = known_queue(session, stream)
        && std::ptr::eq(queue.context.link, other.context.link)
        && !Arc::ptr_eq(&queue, &other)
        && !other.has_reached(position)
    {
        queue.report_wait(&other);
    }
    status
}
