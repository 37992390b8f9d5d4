//! The application's own events and waits. Its waits tell us at once what the monitor would find later.

use std::sync::{Arc, Mutex};

use cugate_core::pacer::Position;
use cugate_core::{MICROSECOND, Nanos};
use cugate_cuda::{Handle, SUCCESS, Status};
use cugate_ipc::now;
use rustc_hash::FxHashMap;

use super::local;
use super::queue::Queue;
use super::registry::Registry;
use crate::device::capture;
use crate::process::guard::lock;

/// Past this we forget them all, which only delays our noticing that their work has finished.
const MAX_EVENTS: usize = 4096;
/// Synchronizing with work that has already finished takes less than this.
const LONGEST_WITHOUT_WAITING: Nanos = 50 * MICROSECOND;

type Place = (Arc<Queue>, Position);

pub struct Waits {
    registry: &'static Registry,
    /// Where each of the application's events was last recorded, if work was in flight there.
    recorded: Mutex<FxHashMap<Handle, Place>>,
}

/// The places are taken before the call, since what is launched meanwhile is not waited for.
fn synchronize(places: &[Place], call: &dyn Fn() -> Status) -> Status {
    // Of several queues, we cannot tell which one the call waited for.
    let called = matches!(places, [(queue, _)] if queue.link.line.tracer.is_on()).then(now);
    let status = call();
    if status == SUCCESS {
        let just_finished = called.is_some_and(|called| now() - called > LONGEST_WITHOUT_WAITING);
        places.iter().for_each(|(queue, position)| queue.synchronized(*position, just_finished));
    }
    status
}

fn at_end(queue: Arc<Queue>) -> Place {
    let end = queue.checkpoint();
    (queue, end)
}

impl Waits {
    pub fn new(registry: &'static Registry) -> Self {
        Self { registry, recorded: Mutex::default() }
    }

    fn known_queue(&self, stream: Handle) -> Option<Arc<Queue>> {
        local::with(|local| local.queues.known(self.registry, stream).cloned())
    }

    fn place(&self, event: Handle) -> Option<Place> {
        lock(&self.recorded).get(&event).cloned()
    }

    pub fn synchronize_stream(&self, stream: Handle, call: &dyn Fn() -> Status) -> Status {
        synchronize(self.known_queue(stream).map(at_end).as_slice(), call)
    }

    pub fn synchronize_context(&self, context: Handle, call: &dyn Fn() -> Status) -> Status {
        let watched = self.registry.monitor.watched().into_iter();
        let queues = watched.filter(|queue| queue.context.identity.is_part_of(context));
        synchronize(&queues.map(at_end).collect::<Vec<_>>(), call)
    }

    pub fn synchronize_event(&self, event: Handle, call: &dyn Fn() -> Status) -> Status {
        synchronize(self.place(event).as_slice(), call)
    }

    pub fn record(&self, event: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
        let queue = self.known_queue(stream).filter(|_| !capture::any());
        let place = queue.and_then(|queue| queue.outstanding().map(|position| (queue, position)));
        let status = call();
        let mut recorded = lock(&self.recorded);
        if recorded.len() >= MAX_EVENTS {
            recorded.clear();
        }
        match place.filter(|_| status == SUCCESS) {
            Some(place) => recorded.insert(event, place),
            None => recorded.remove(&event),
        };
        status
    }

    /// The event no longer stands for its place in a stream, and its handle may come to mean another event.
    pub fn forget_event(&self, event: Handle) {
        lock(&self.recorded).remove(&event);
    }

    /// A context's events end with it, wherever they were recorded, and we do not know whose each is.
    pub fn forget_all_events(&self) {
        lock(&self.recorded).clear();
    }

    /// The stream has been made to wait for the event.
    pub fn waits_for(&self, stream: Handle, event: Handle) {
        if !capture::any()
            && let Some((other, position)) = self.place(event)
            && let Some(queue) = self.known_queue(stream)
            && std::ptr::eq(queue.link, other.link)
            && !Arc::ptr_eq(&queue, &other)
            && !other.has_reached(position)
        {
            queue.report_wait(&other);
        }
    }
}
