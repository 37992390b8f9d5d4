//! The launch of a graph that may have a twin: choosing which of the two runs, and waiting for room in the stream.

use std::cell::Cell;

use cugate_core::{MICROSECOND, Nanos};
use cugate_cuda::{Handle, Status};
use cugate_ipc::now;

use super::queue::Queue;
use crate::graphs::table::Shared;
use crate::graphs::twin::Stops;
use crate::process::guard::lock;
use crate::process::threads;

pub struct GraphLaunch<'a> {
    executable: Shared,
    handle: Handle,
    stream: Handle,
    /// Forwards the application's call with this executable.
    forward: &'a dyn Fn(Handle) -> Status,
    as_twin: Cell<bool>,
}

impl<'a> GraphLaunch<'a> {
    pub fn new(executable: Shared, handle: Handle, stream: Handle, forward: &'a dyn Fn(Handle) -> Status) -> Self {
        Self { executable, handle, stream, forward, as_twin: Cell::new(false) }
    }

    /// Makes [`Self::call`] launch a twin, if there can be one.
    pub(super) fn use_twin(&self, queue: &Queue, estimate: Nanos) -> Option<Stops> {
        let stops = lock(&self.executable).prepare(queue.context.identity.handle, estimate)?;
        self.as_twin.set(self.wait_for_room(queue, stops.entries));
        self.as_twin.get().then_some(stops)
    }

    pub fn call(&self) -> Status {
        let mut executable = lock(&self.executable);
        match self.as_twin.get() {
            true => executable.launch_twin(self.stream, self.forward),
            false => executable.launch_original(self.stream, &|| (self.forward)(self.handle)),
        }
    }

    fn wait_for_room(&self, queue: &Queue, entries: u64) -> bool {
        let (line, began) = (queue.link.line, now());
        let Some(patience) = queue.state().pacer.room_for(entries) else { return true };
        loop {
            queue.look(true);
            let (waited, (_, shut)) = (now() - began, line.page.closures.within(began..now()));
            if queue.state().pacer.room_for(entries).is_none() {
                return true;
            } else if waited.saturating_sub(shut) > patience || waited > line.max_hold() {
                lock(&self.executable).waited_in_vain(waited.saturating_sub(shut));
                return false;
            } else if line.generation() == 0 || queue.is_retired() || !lock(&self.executable).may_wait() {
                return false;
            }
            threads::sleep(50 * MICROSECOND);
        }
    }
}
