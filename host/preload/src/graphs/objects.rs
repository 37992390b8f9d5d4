//! Driver objects of our own, which the application never sees. Each is destroyed when it is dropped.

use cugate_cuda::{Driver, Handle, SUCCESS, Status};

use crate::device::capture;

pub fn done(status: Status) -> Option<()> {
    (status == SUCCESS).then_some(())
}

/// The handle that a call gives.
pub fn fetched(call: impl FnOnce(&mut Handle) -> Status) -> Option<Handle> {
    let mut handle = 0;
    done(call(&mut handle)).map(|()| handle)
}

pub struct Object {
    pub handle: Handle,
    driver: &'static Driver,
    destroy: unsafe fn(&Driver, Handle) -> Status,
}

impl Object {
    pub fn clone_graph(driver: &'static Driver, graph: Handle) -> Option<Self> {
        // SAFETY: the graph is ours, or one that the application has just passed to the driver.
        let handle = fetched(|clone| unsafe { driver.graph_clone(clone, graph) })?;
        Some(Self { handle, driver, destroy: Driver::graph_destroy })
    }

    /// Destroying an executable leaves its launches to finish.
    pub fn instantiate(graph: &Self, flags: u64) -> Option<Self> {
        // SAFETY: the graph is ours.
        let handle = fetched(|executable| unsafe { graph.driver.graph_instantiate(executable, graph.handle, flags) })?;
        Some(Self { handle, driver: graph.driver, destroy: Driver::executable_destroy })
    }

    /// In the current context.
    pub fn event(driver: &'static Driver, flags: u32) -> Option<Self> {
        // SAFETY: it only fills the handle.
        let handle = fetched(|event| unsafe { driver.event_create(event, flags) })?;
        Some(Self { handle, driver, destroy: Driver::event_destroy })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: it is ours, and those of a context that has ended are never dropped.
        capture::relaxed(self.driver, || unsafe { (self.destroy)(self.driver, self.handle) });
    }
}
