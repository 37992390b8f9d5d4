//! The changes that a program can make to one node of an executable, and how each is made again to ours.

use cugate_cuda::graph::{NodeParameters, node_type};
use cugate_cuda::{Driver, Handle, Opaque, SUCCESS};

use super::objects::done;

/// It holds the application's own arguments, so it lasts only as long as its call. They are read only if that succeeded.
#[derive(Clone, Copy)]
pub enum Change {
    OldKernel(Opaque),
    Kernel(Opaque),
    Copy(Opaque, Handle),
    Memset(Opaque, Handle),
    Host(Opaque),
    Record(Opaque),
    Wait(Opaque),
    Signal(Opaque),
    SemaphoreWait(Opaque),
    Operations(Opaque),
    Any(Opaque),
    Child(Handle),
    Enabled(bool),
}

impl Change {
    /// Whether it may be a change to many nodes or operations.
    pub fn is_divisible(self) -> bool {
        matches!(self, Self::Child(_) | Self::Any(_) | Self::Operations(_))
    }

    /// The new graph, if it is a child graph that changes.
    pub fn child(self) -> Option<Handle> {
        match self {
            Self::Child(graph) => Some(graph),
            Self::Any(value) => {
                // SAFETY: the driver has just read it, and its unused bytes are zero.
                let parameters = unsafe { &*value.cast::<NodeParameters>() };
                (parameters.kind == node_type::CHILD).then_some(parameters.child)
            }
            _ => None,
        }
    }

    pub fn make_in_executable(self, driver: &Driver, executable: Handle, node: Handle) -> Option<()> {
        // SAFETY: the executable and its node are ours, and the driver has just accepted the rest.
        done(unsafe {
            match self {
                Self::OldKernel(value) => driver.executable_set_old_kernel(executable, node, value),
                Self::Kernel(value) => driver.executable_set_kernel(executable, node, value),
                Self::Host(value) => driver.executable_set_host(executable, node, value),
                Self::Record(value) => driver.executable_set_record(executable, node, value),
                Self::Wait(value) => driver.executable_set_wait(executable, node, value),
                Self::Signal(value) => driver.executable_set_signal(executable, node, value),
                Self::SemaphoreWait(value) => driver.executable_set_semaphore_wait(executable, node, value),
                Self::Operations(value) => driver.executable_set_operations(executable, node, value),
                Self::Any(value) => driver.executable_set_any(executable, node, value),
                Self::Copy(value, context) => driver.executable_set_copy(executable, node, value, context),
                Self::Memset(value, context) => driver.executable_set_memset(executable, node, value, context),
                Self::Child(graph) => driver.executable_set_child(executable, node, graph),
                Self::Enabled(enabled) => driver.executable_enable(executable, node, enabled.into()),
            }
        })
    }

    /// Only an executable knows whether a node is enabled.
    pub fn make_in_graph(self, driver: &Driver, node: Handle) -> Option<()> {
        // SAFETY: the node is ours, and the driver has just accepted the rest.
        done(unsafe {
            match self.child().map_or(self, Self::Child) {
                Self::OldKernel(value) => driver.node_set_old_kernel(node, value),
                Self::Kernel(value) => driver.node_set_kernel(node, value),
                Self::Host(value) => driver.node_set_host(node, value),
                Self::Record(value) => driver.node_set_record(node, value),
                Self::Wait(value) => driver.node_set_wait(node, value),
                Self::Signal(value) => driver.node_set_signal(node, value),
                Self::SemaphoreWait(value) => driver.node_set_semaphore_wait(node, value),
                Self::Operations(value) => driver.node_set_operations(node, value),
                Self::Any(value) => driver.node_set_any(node, value),
                Self::Copy(value, _) => driver.node_set_copy(node, value),
                Self::Memset(value, _) => driver.node_set_memset(node, value),
                Self::Child(graph) => {
                    driver.node_set_any(node, (&mut NodeParameters::of_child(graph) as *mut NodeParameters).cast())
                }
                Self::Enabled(_) => SUCCESS,
            }
        })
    }
}
