//! The ends of contexts, code and graphs. We let go first, because the driver reuses their handles.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::LaunchKind;
use cugate_cuda::{Handle, Ordinal, SUCCESS, Status};

use crate::capture;
use crate::context::Context;
use crate::guard::{self, lock};
use crate::link::Link;
use crate::session::Session;

/// Each device's primary context. Held across a release, so that nobody revives one before we have let go.
static PRIMARIES: Mutex<BTreeMap<Ordinal, Handle>> = Mutex::new(BTreeMap::new());

static UNDER_WAY: AtomicU32 = AtomicU32::new(0);

pub fn is_under_way() -> bool {
    UNDER_WAY.load(SeqCst) != 0
}

/// The driver may wait for a context's work, so the gates stay open while this lives.
struct GatesOpen(&'static Session);

impl GatesOpen {
    fn new(session: &'static Session) -> Self {
        UNDER_WAY.fetch_add(1, SeqCst);
        session.links().for_each(|link| link.page.force_gate(true));
        session.monitor.look_once();
        let _ = session.profile.as_ref().map(|profile| guard::roomy(|| profile.flush()));
        Self(session)
    }
}

impl Drop for GatesOpen {
    fn drop(&mut self) {
        UNDER_WAY.fetch_sub(1, SeqCst);
        self.0.links().for_each(Link::progressed);
    }
}

fn after_end(session: &Session, context: Handle) {
    capture::forget_context(context);
    session.allocations.forget_context(context);
    let _ = guard::roomy(|| session.flush_trace());
}

/// `handle` is the context that ends if the call succeeds, and `gone` picks those that might.
fn destroy(handle: Option<Handle>, gone: impl Fn(&Context) -> bool, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let _open = GatesOpen::new(session);
    let excluded = capture::exclude_observers();
    session.registry.forget_contexts(gone);
    drop(excluded);
    let status = call();
    if let Some(handle) = handle.filter(|_| status == SUCCESS) {
        after_end(session, handle);
    }
    status
}

pub fn destroy_context(handle: Handle, call: &dyn Fn() -> Status) -> Status {
    destroy(Some(handle), |context| context.handle == handle, call)
}

/// We cannot tell which context handle it went by.
pub fn destroy_green_context(call: &dyn Fn() -> Status) -> Status {
    destroy(None, |_| true, call)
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

fn is_primary(context: &Context, device: Ordinal, primary: Option<Handle>) -> bool {
    primary.map_or(context.link.ordinal == device, |primary| context.handle == primary)
}

pub fn reset_primary(device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let primary = lock(&PRIMARIES).get(&device).copied();
    destroy(primary, |context| is_primary(context, device, primary), call)
}

/// Only afterwards can we tell whether this was the last reference.
pub fn release_primary(device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    let primaries = lock(&PRIMARIES);
    let primary = primaries.get(&device).copied();
    let _open = GatesOpen::new(session);
    let excluded = capture::exclude_observers();
    let status = call();
    let mut active = 1;
    // SAFETY: it only fills the two integers.
    unsafe { session.driver.primary_context_state(device, &mut 0, &mut active) };
    if active == 0 {
        session.registry.forget_contexts(|context| is_primary(context, device, primary));
        drop(excluded);
        primary.into_iter().for_each(|primary| after_end(session, primary));
    }
    status
}

pub fn unload_code(call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_kernels(|_, work| work.kind == LaunchKind::Kernel);
    }
    call()
}

pub fn destroy_graph(graph: Handle, call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running() {
        session.registry.forget_kernels(|_, work| work.handle == graph);
    }
    call()
}
