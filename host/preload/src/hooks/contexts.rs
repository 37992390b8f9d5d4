//! Calls that end contexts, code and graphs. We let go first, because the driver reuses their handles.

use std::collections::BTreeMap;
use std::sync::Mutex;

use cugate_core::LaunchKind;
use cugate_cuda::{Handle, Ordinal, SUCCESS, Status};

use crate::device::capture;
use crate::device::context::Identity;
use crate::device::driver::context_of_green;
use crate::link::line::GateOpen;
use crate::process::guard::lock;
use crate::process::threads;
use crate::queues::cupti::Profiler;
use crate::session::Session;

/// Each device's primary context. Held across a release, so that nobody revives one before we have let go.
static PRIMARIES: Mutex<BTreeMap<Ordinal, Handle>> = Mutex::new(BTreeMap::new());

/// Accounts for what has finished. The driver may wait for a context's work, so the gates stay open while the result
/// is kept.
fn before_end(session: &Session) -> Vec<GateOpen<'static>> {
    let open = session.links.all().map(|link| link.line.keep_gate_open()).collect();
    session.registry.monitor.look_at_all();
    let _ = Profiler::get().map(|profiler| threads::on_large_stack(|| profiler.flush()));
    open
}

fn after_end(session: &Session, contexts: impl IntoIterator<Item = Handle>) {
    for context in contexts {
        capture::forget_context(context);
        session.allocations.forget_context(context);
    }
    session.waits.forget_all_events();
    let _ = threads::on_large_stack(|| session.process.flush_trace());
}

/// `handle` is the context that ends if the call succeeds, and `gone` picks those that might.
fn destroy(handle: Option<Handle>, gone: impl Fn(Identity) -> bool, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let _open = before_end(session);
    let excluded = capture::exclude_observers();
    session.registry.forget_contexts(gone);
    drop(excluded);
    let status = call();
    if status == SUCCESS {
        after_end(session, handle);
    }
    status
}

pub fn destroy_context(handle: Handle, call: &dyn Fn() -> Status) -> Status {
    destroy(Some(handle), |context| context.is_part_of(handle), call)
}

/// # Safety
/// `context` is the call's output.
pub unsafe fn retain_primary(context: *mut Handle, device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let mut primaries = Session::get().map(|_| lock(&PRIMARIES));
    let status = call();
    if status == SUCCESS {
        // Before the session nobody holds it for long, and a fork from inside the call must not inherit it locked.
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

/// For a call that drops a reference to a primary context, and may end a green one. Only afterwards can we tell
/// whether the reference was the last.
fn release(session: &Session, device: Ordinal, green: Option<Identity>, call: &dyn Fn() -> Status) -> Status {
    let primaries = lock(&PRIMARIES);
    let primary = green.filter(|green| green.owner != green.handle).map(|green| green.owner);
    let (primary, green) = (primary.or(primaries.get(&device).copied()), green.map(|green| green.handle));
    let _open = before_end(session);
    let excluded = capture::exclude_observers();
    for context in session.registry.forget_contexts(|context| Some(context.handle) == green) {
        context.destroy_events();
    }
    let status = call();
    let mut active = 1;
    // SAFETY: it only fills the two integers.
    unsafe { session.driver.primary_context_state(device, &mut 0, &mut active) };
    if active == 0 {
        session.registry.forget_contexts(|context| ends_with_primary(context, device, primary));
    }
    drop(excluded);
    let green = green.filter(|_| status == SUCCESS);
    if active == 0 || green.is_some() {
        after_end(session, green.into_iter().chain(primary.filter(|_| active == 0)));
    }
    status
}

pub fn release_primary(device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    Session::running().map_or_else(call, |session| release(session, device, None, call))
}

pub fn destroy_green(green: Handle, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let identity = context_of_green(session.driver, green).and_then(|handle| Identity::of(session.driver, handle));
    identity.map_or_else(call, |green| release(session, green.ordinal, Some(green), call))
}

pub fn unload_code(call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_estimates(|_, signature| signature.kind == LaunchKind::Kernel);
    }
    call()
}

pub fn destroy_graph(graph: Handle, call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_estimates(|_, signature| signature.handle == graph);
    }
    call()
}
