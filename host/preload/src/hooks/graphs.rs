//! Calls that make, change, launch and destroy executable graphs.

use cugate_cuda::{Handle, SUCCESS, Status};

use super::launches;
use crate::graphs::change::Change;
use crate::graphs::executable::Executable;
use crate::graphs::table::Shared;
use crate::process::guard::lock;
use crate::queues::graph::GraphLaunch;
use crate::queues::launch as queues;
use crate::queues::signature::Signature;
use crate::session::Session;

fn find(handle: Handle) -> Option<Shared> {
    Session::get()?.graphs.find(handle)
}

/// # Safety
/// `executable` is the call's output. `flags` is called only after success.
pub unsafe fn instantiate(
    executable: *mut Handle,
    graph: Handle,
    flags: impl Fn() -> u64,
    call: &dyn Fn() -> Status,
) -> Status {
    let status = call();
    let Some(session) = (status == SUCCESS).then(Session::start).flatten() else { return status };
    // SAFETY: the driver has just written it.
    let handle = unsafe { *executable };
    session.graphs.forget(handle);
    if !session.process.is_exiting()
        && let Some(context) = session.registry.current_context().filter(|context| context.has_gate())
        && let Some(link) = session.links.to(context.identity.ordinal)
    {
        session.graphs.instantiated(handle, graph, flags(), context, link);
    }
    status
}

/// A change to several nodes is `divisible`: when it fails, the driver may have made a part of it.
fn follow(handle: Handle, divisible: bool, call: &dyn Fn() -> Status, then: impl FnOnce(&mut Executable)) -> Status {
    let Some(executable) = find(handle) else { return call() };
    let mut executable = lock(&executable);
    let status = call();
    if status == SUCCESS {
        then(&mut executable);
    } else if divisible {
        executable.abandon();
    }
    status
}

pub fn update(handle: Handle, graph: Handle, call: &dyn Fn() -> Status) -> Status {
    follow(handle, true, call, |executable| executable.updated(graph))
}

pub fn change(handle: Handle, node: Handle, change: Change, call: &dyn Fn() -> Status) -> Status {
    follow(handle, change.is_divisible(), call, |executable| executable.changed(node, change))
}

pub fn upload(handle: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
    find(handle).map_or_else(call, |executable| lock(&executable).upload(stream, call))
}

/// `forward` makes the call with some executable.
pub fn launch(handle: Handle, stream: Handle, forward: &dyn Fn(Handle) -> Status) -> Status {
    let mut signature = Signature::graph(handle);
    let Some((session, executable)) = Session::get().zip(find(handle)) else {
        return launches::launch(stream, signature, &|| forward(handle));
    };
    let graph = GraphLaunch::new(executable, handle, stream, forward);
    queues::launch(session.registry, stream, &mut signature, Some(&graph), &|| graph.call())
}

/// We let go first, because the driver reuses the handle.
pub fn destroy(handle: Handle, call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_estimates(|signature| signature.handle == handle);
    }
    // At exit too, where a destructor may wait for the user objects that our copies share.
    if let Some(session) = Session::get() {
        session.graphs.forget(handle);
    }
    call()
}
