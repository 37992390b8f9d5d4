//! Calls that end contexts and code. We let go first, because the driver reuses their handles.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cugate_core::LaunchKind;
use cugate_cuda::{Handle, Ordinal, SUCCESS, Status};

use super::residence::each_resident;
use crate::device::capture;
use crate::device::context::{Context, Identity};
use crate::device::driver::context_of_green;
use crate::link::line::GateOpen;
use crate::process::guard::lock;
use crate::process::say::say;
use crate::process::threads;
use crate::queues::cupti::Profiler;
use crate::session::Session;

/// Each device's primary context. Held across a release, so that nobody revives one before we have let go.
static PRIMARIES: Mutex<BTreeMap<Ordinal, Handle>> = Mutex::new(BTreeMap::new());

/// The contexts that `cuCtxAttach` has been called for, once for each call. Detaching does not end those.
static ATTACHED: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// The session, for a call that may end a context. At exit we no longer follow those, so our graphs go first.
fn running() -> Option<&'static Session> {
    let session = Session::get()?;
    if session.process.is_exiting() {
        drop(session.graphs.take_out(|_| true));
        each_resident().for_each(|resident| resident.arena().abandon_marks());
    }
    Session::running()
}

/// Accounts for what has finished. The driver may wait for a context's work, so the gates stay open while the result
/// is kept.
fn before_end(session: &Session) -> Vec<GateOpen<'static>> {
    let open = session.links.all().map(|link| link.line.keep_gate_open()).collect();
    session.registry.monitor.look_at_all();
    let _ = Profiler::get().map(|profiler| threads::on_large_stack(|| profiler.flush()));
    open
}

/// The `forgotten` contexts that were part of the `ended` one have ended with it.
fn after_end(session: &Session, ended: Option<Handle>, forgotten: &[Arc<Context>]) {
    let parts = forgotten.iter().map(|context| context.identity).filter(|context| Some(context.owner) == ended);
    for context in parts.map(|context| context.handle).chain(ended) {
        capture::forget_context(context);
        session.allocations.forget_context(context);
        each_resident().for_each(|resident| resident.with(|arena| arena.forget_context(context)));
        session.budgets.all().for_each(|budget| budget.forget_context(context));
    }
    session.kernels.forget_all();
    session.waits.forget_all_events();
    let _ = threads::on_large_stack(|| session.process.flush_trace().map(say));
}

/// `handle` is the context that ends if the call succeeds, and `gone` picks those that might.
fn destroy(handle: Option<Handle>, gone: impl Fn(Identity) -> bool, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = running() else { return call() };
    let _open = before_end(session);
    drop(session.graphs.take_out(&gone));
    let excluded = capture::exclude_observers();
    let forgotten = session.registry.forget_contexts(gone);
    drop(excluded);
    let green = forgotten.iter().filter(|context| context.identity.owner != context.identity.handle);
    green.for_each(|context| context.destroy_events());
    let status = call();
    if status == SUCCESS {
        after_end(session, handle, &forgotten);
    }
    status
}

/// # Safety
/// `context` is the call's output.
pub unsafe fn attach(context: *mut Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    // SAFETY: the driver has just written it.
    lock(&ATTACHED).extend((status == SUCCESS).then(|| unsafe { *context }));
    status
}

pub fn detach(handle: Handle, call: &dyn Fn() -> Status) -> Status {
    let mut attached = lock(&ATTACHED);
    let Some(index) = attached.iter().position(|context| *context == handle) else {
        drop(attached);
        return destroy_context(handle, call);
    };
    let status = call();
    if status == SUCCESS {
        attached.swap_remove(index);
    }
    status
}

pub fn destroy_context(handle: Handle, call: &dyn Fn() -> Status) -> Status {
    lock(&ATTACHED).retain(|context| *context != handle);
    destroy(Some(handle), |context| context.is_part_of(handle), call)
}

/// # Safety
/// `context` is the call's output.
pub unsafe fn retain_primary(context: *mut Handle, device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    // Without a session there is no fork handler, and a fork from inside the call would inherit the lock held.
    let mut primaries = Session::get().map(|_| lock(&PRIMARIES));
    let status = call();
    if status == SUCCESS {
        let primaries = primaries.get_or_insert_with(|| lock(&PRIMARIES));
        // SAFETY: the driver has just written it.
        primaries.insert(device, unsafe { *context });
    }
    status
}

/// Where we have not seen the primary context's handle, any context on the device may be it.
fn ends_with_primary(context: Identity, device: Ordinal, primary: Option<Handle>) -> bool {
    primary.map_or(context.ordinal == device, |primary| context.is_part_of(primary))
}

pub fn reset_primary(device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let primary = lock(&PRIMARIES).get(&device).copied();
    destroy(primary, |context| ends_with_primary(context, device, primary), call)
}

/// Only afterwards can we tell whether this was the last reference.
pub fn release_primary(device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = running() else { return call() };
    let primaries = lock(&PRIMARIES);
    let primary = primaries.get(&device).copied();
    let _open = before_end(session);
    let excluded = capture::exclude_observers();
    let status = call();
    let mut active = 1;
    // SAFETY: it only fills the two integers.
    unsafe { session.driver.primary_context_state(device, &mut 0, &mut active) };
    if active == 0 {
        let forgotten = session.registry.forget_contexts(|context| ends_with_primary(context, device, primary));
        drop(excluded);
        // It is too late to destroy these.
        std::mem::forget(session.graphs.take_out(|context| ends_with_primary(context, device, primary)));
        after_end(session, primary, &forgotten);
    }
    status
}

/// A green context holds a reference to the primary one. We hold another meanwhile, so that the end of the primary
/// context is a release like any other.
pub fn destroy_green(green: Handle, call: &dyn Fn() -> Status) -> Status {
    let Some(&Session { driver, registry, .. }) = running() else { return call() };
    let Some(handle) = context_of_green(driver, green) else { return call() };
    let identity = registry.known_context(handle).or_else(|| Identity::of(driver, handle, Some(handle)));
    let mut primary = 0;
    let output = &raw mut primary;
    // SAFETY: the call only fills the output.
    let retain =
        |device: &Ordinal| unsafe { retain_primary(output, *device, &|| driver.retain_primary(output, *device)) };
    let retained = identity.map(|identity| identity.ordinal).filter(|device| retain(device) == SUCCESS);
    let status = destroy(Some(handle), |context| context.handle == handle, call);
    // SAFETY: the reference is ours.
    retained.map(|device| release_primary(device, &|| unsafe { driver.release_primary(device) }));
    status
}

pub fn unload_code(call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_estimates(|signature| signature.kind == LaunchKind::Kernel);
        session.kernels.forget_all();
        session.graphs.all().iter().for_each(|executable| lock(executable).unloading());
    }
    call()
}
