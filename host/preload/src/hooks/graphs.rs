//! Calls that make, change, launch and destroy executable graphs.

use std::cell::OnceCell;

use cugate_cuda::graph::INSTANTIATE_AND_UPLOAD;
use cugate_cuda::{Driver, Handle, SUCCESS, Status};

use super::residence::{launching, using};
use super::{footprint, launches};
use crate::device::capture;
use crate::graphs::change::Change;
use crate::graphs::executable::Executable;
use crate::graphs::table::Shared;
use crate::memory::graphs::{Needs, map};
use crate::process::guard::lock;
use crate::queues::graph::GraphLaunch;
use crate::queues::launch as queues;
use crate::queues::signature::Signature;
use crate::session::Session;

fn find(handle: Handle) -> Option<Shared> {
    Session::get()?.graphs.find(handle)
}

/// Makes a call that maps the executable's allocations, if it has any.
#[inline]
fn mapping(handle: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
    let found = Session::running().and_then(|session| Some((session, session.graph_memory.needs_of(handle)?)));
    let Some((session, needs)) = found.filter(|(session, _)| !capture::takes(session.driver, stream)) else {
        return call();
    };
    // SAFETY: the application is using both. An upload does nothing that its launch would not.
    map(session.budgets, &needs, &|| _ = unsafe { session.driver.graph_upload(handle, stream) }, call)
}

/// The call is its own trial upload, and is taken back if the memory does not fit.
///
/// # Safety
/// `executable` is the call's output.
unsafe fn instantiate_and_upload(
    session: &Session,
    executable: *mut Handle,
    needs: &Needs,
    call: &dyn Fn() -> Status,
) -> Status {
    let made = OnceCell::new();
    let once = || *made.get_or_init(call);
    let status = map(session.budgets, needs, &|| _ = once(), &once);
    if status != SUCCESS && made.get() == Some(&SUCCESS) {
        // SAFETY: the driver has just written it, and the application has not seen it.
        capture::relaxed(session.driver, || unsafe { session.driver.executable_destroy(executable.replace(0)) });
    }
    status
}

/// # Safety
/// `executable` is the call's output.
pub unsafe fn instantiate(executable: *mut Handle, graph: Handle, flags: u64, call: &dyn Fn() -> Status) -> Status {
    let known = Session::running().map(|session| (session, session.graph_memory.needs_of_graph(session.driver, graph)));
    // SAFETY: passed on to the caller.
    let status = unsafe {
        match &known {
            Some((session, needs)) if flags & INSTANTIATE_AND_UPLOAD != 0 && !needs.is_empty() => {
                instantiate_and_upload(session, executable, needs, call)
            }
            _ => footprint::measured(executable, Driver::executable_destroy, call),
        }
    };
    let Some(session) = (status == SUCCESS).then(Session::start).flatten() else { return status };
    // SAFETY: the driver has just written it.
    let handle = unsafe { *executable };
    session.graphs.forget(handle);
    session.graph_memory.note(handle, known.map(|(_, needs)| needs).unwrap_or_default());
    if !session.process.is_exiting()
        && let Some(context) = session.registry.current_context().filter(|context| context.has_gate())
        && let Some(link) = session.links.to(context.identity.ordinal)
    {
        session.graphs.instantiated(handle, graph, flags, context, link);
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
    let status = using(|| follow(handle, true, call, |executable| executable.updated(graph)));
    if let Some(session) = Session::running().filter(|_| status == SUCCESS) {
        session.graph_memory.note(handle, session.graph_memory.needs_of_graph(session.driver, graph));
    }
    status
}

pub fn change(handle: Handle, node: Handle, change: Change, call: &dyn Fn() -> Status) -> Status {
    using(|| follow(handle, change.is_divisible(), call, |executable| executable.changed(node, change)))
}

pub fn upload(handle: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
    let upload = || find(handle).map_or_else(call, |executable| lock(&executable).upload(stream, call));
    launching(|| mapping(handle, stream, &upload))
}

/// `forward` makes the call with some executable.
pub fn launch(handle: Handle, stream: Handle, forward: &dyn Fn(Handle) -> Status) -> Status {
    launching(|| mapping(handle, stream, &|| schedule(handle, stream, forward)))
}

fn schedule(handle: Handle, stream: Handle, forward: &dyn Fn(Handle) -> Status) -> Status {
    let mut signature = Signature::graph(handle);
    let Some((session, executable)) = Session::get().zip(find(handle)) else {
        return launches::schedule(stream, signature, &|| forward(handle));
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
        session.graph_memory.note(handle, Needs::new());
    }
    call()
}
