//! Calls for which the driver takes memory of its own. Only a strict cap has anything to do in them.

use cugate_cuda::memory::limit;
use cugate_cuda::{Driver, Handle, Ordinal, SUCCESS, Status};

use super::memory::current;
use crate::device::capture::relaxed;
use crate::device::driver::current_context;
use crate::memory::budget::Budget;
use crate::memory::kernels::above_limit;
use crate::process::job::Job;
use crate::session::Session;

#[inline]
fn strict() -> Option<&'static Session> {
    Session::running().filter(|session| session.process.ledger.is_strict())
}

/// A context comes before anything that starts the session otherwise.
fn start_if_strict() -> Option<&'static Session> {
    if Session::get().is_none() && Job::glance().is_some_and(|ledger| ledger.is_strict()) {
        Session::start();
    }
    strict()
}

/// `undo` ends the new context.
///
/// # Safety
/// `context` is the call's output.
unsafe fn admit(
    session: &Session,
    context: *mut Handle,
    device: Ordinal,
    call: &dyn Fn() -> Status,
    undo: impl FnOnce(Handle),
) -> Status {
    let Some(budget) = session.budgets.of(device).filter(|_| !context.is_null()) else { return call() };
    // SAFETY: the driver has just written it. What we take back, the application must not see.
    let create = || Some(call()).filter(|status| *status != SUCCESS).map_or_else(|| Ok(unsafe { *context }), Err);
    // SAFETY: as above.
    budget.admit_context(create, |_| undo(unsafe { context.replace(0) }))
}

/// # Safety
/// `context` is the call's output.
pub unsafe fn create_context(context: *mut Handle, device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = start_if_strict() else { return call() };
    // SAFETY: passed on to the caller. Nobody else has the context, and destroying it makes the last one current again.
    unsafe { admit(session, context, device, call, |made| _ = session.driver.context_destroy(made)) }
}

/// # Safety
/// `context` is the call's output.
pub unsafe fn retain_primary(context: *mut Handle, device: Ordinal, call: &dyn Fn() -> Status) -> Status {
    let mut active = 1;
    let session = start_if_strict()
        // SAFETY: it only fills the two integers.
        .inspect(|session| _ = unsafe { session.driver.primary_context_state(device, &mut 0, &mut active) });
    let Some(session) = session.filter(|_| active == 0) else { return call() };
    // SAFETY: passed on to the caller. The reference is the one that the call took.
    unsafe { admit(session, context, device, call, |_| _ = session.driver.release_primary(device)) }
}

pub fn set_limit(which: i32, value: usize, call: &dyn Fn() -> Status) -> Status {
    let Some((session, (budget, owner))) = strict().and_then(|session| Some((session, current(session)?))) else {
        return call();
    };
    let change = above_limit(session.driver, which, value);
    session.kernels.forget_all();
    match which {
        limit::STACK => budget.watch(owner, budget.stacks(change), call).err().unwrap_or(SUCCESS),
        limit::HEAP | limit::PRINTF_BUFFER => budget.promise(change, call),
        _ => call(),
    }
}

/// For a call that makes something of a size that nobody can foresee, such as a module.
///
/// # Safety
/// `made` is the call's output, and `destroy` undoes it.
pub unsafe fn measured(
    made: *mut Handle,
    destroy: unsafe fn(&Driver, Handle) -> Status,
    call: &dyn Fn() -> Status,
) -> Status {
    let Some((budget, owner)) = strict().and_then(current) else { return call() };
    // This notes what the job holds, if the cap has changed.
    budget.tolerates_more();
    match budget.watch(owner, 0, call) {
        Ok(taken) if taken > 0 && !budget.tolerates_more() => {
            // SAFETY: the driver has just written it, and the application has not seen it.
            let _ = budget
                .watch(owner, 0, || relaxed(budget.driver, || unsafe { destroy(budget.driver, made.replace(0)) }));
            budget.refuse(taken)
        }
        other => other.err().unwrap_or(SUCCESS),
    }
}

/// For a call that destroys such a thing.
pub fn releasing(call: &dyn Fn() -> Status) -> Status {
    let watch = |(budget, owner): (&Budget, _)| budget.watch(owner, 0, call).err().unwrap_or(SUCCESS);
    strict().and_then(current).map_or_else(call, watch)
}

/// `call` schedules and forwards the launch.
#[inline(always)]
pub fn launch(kernel: Handle, call: impl Fn() -> Status) -> Status {
    match Session::get() {
        Some(session) if session.process.ledger.is_strict() => launch_strictly(session, kernel, &call),
        _ => call(),
    }
}

#[inline(never)]
fn launch_strictly(session: &Session, kernel: Handle, call: &dyn Fn() -> Status) -> Status {
    let context = current_context(session.driver);
    if session.kernels.has_launched(context, kernel) || session.process.is_exiting() {
        return call();
    }
    current(session)
        .map_or_else(call, |(budget, owner)| session.kernels.launch_first(budget, [context, owner], kernel, call))
}
