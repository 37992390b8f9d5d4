//! The launch of a graph that may have a twin: choosing which of the two runs, and what the twin has to wait for.

use std::cell::Cell;

use cugate_core::{MICROSECOND, Nanos};
use cugate_cuda::{Handle, Status};
use cugate_ipc::now;

use super::queue::Queue;
use super::registry::Registry;
use crate::device::capture;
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
    ///
    /// Now and then instantiating waits for all work in the context, which may itself be waiting for this thread. So a
    /// twin is built only while there is none.
    pub(super) fn use_twin(&self, registry: &Registry, queue: &Queue, estimate: Nanos) -> Option<Stops> {
        let context = queue.context.identity;
        let wanted = lock(&self.executable).want_twin(context.handle, estimate);
        let is_quiet = || registry.is_quiet(&queue.context);
        // Waiting for its own stream loses little, since the launch would run only after that anyway.
        if let Some(allowance) = wanted.filter(|_| !capture::any())
            && self.wait_until(queue, || queue.is_empty()).is_some()
            && let Some(lost) = self.wait_until(queue, is_quiet)
        {
            lock(&self.executable).build_twin(allowance, lost, &is_quiet);
        }
        let stops = lock(&self.executable).stops(context.handle)?;
        self.as_twin.set(self.wait_until(queue, || queue.state().pacer.has_room(stops.entries)).is_some());
        if !self.as_twin.get() {
            lock(&self.executable).count_ungated();
        }
        self.as_twin.get().then_some(stops)
    }

    pub fn call(&self) -> Status {
        let mut executable = lock(&self.executable);
        match self.as_twin.get() {
            true => executable.launch_twin(self.stream, self.forward),
            false => executable.launch_original(self.stream, &|| (self.forward)(self.handle)),
        }
    }

    /// Waits for earlier work, and gives how long the gate was open meanwhile. Gives nothing if that work seems to be
    /// waiting for this thread.
    fn wait_until(&self, queue: &Queue, ready: impl Fn() -> bool) -> Option<Nanos> {
        if ready() {
            return Some(0);
        }
        let (line, began, thrift) = (queue.link.line, now(), lock(&self.executable).thrift);
        let patience = queue.state().pacer.patience();
        loop {
            queue.look(true);
            let (waited, (_, shut)) = (now() - began, line.page.closures.within(began..now()));
            let open = waited.saturating_sub(shut);
            if ready() {
                return Some(open);
            } else if open > patience || waited > line.max_hold() {
                lock(thrift).waited_in_vain(now(), open);
                return None;
            } else if line.generation() == 0 || queue.is_retired() || !lock(thrift).may_wait(now()) {
                return None;
            }
            threads::sleep(50 * MICROSECOND);
        }
    }
}
