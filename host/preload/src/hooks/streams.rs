//! Calls on streams and events: their lives, waits and captures.

use cugate_cuda::{Handle, STREAM_PER_THREAD, SUCCESS, Status};

use super::residence::using;
use crate::device::capture::{self, Target};
use crate::device::driver::{self, current_context};
use crate::session::Session;

/// # Safety
/// `stream` is the call's output.
pub unsafe fn create(stream: *mut Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some(session) = (status == SUCCESS).then(Session::start).flatten()
        && !session.process.is_exiting()
    {
        // SAFETY: the driver has just written it.
        session.registry.stream_created(unsafe { *stream });
    }
    status
}

pub fn destroy(stream: Handle, call: &dyn Fn() -> Status) -> Status {
    if let Some(session) = Session::running().filter(|_| stream > STREAM_PER_THREAD) {
        session.registry.before_destroying(stream);
    }
    let status = call();
    if status == SUCCESS {
        capture::forget_stream(stream);
    }
    status
}

pub fn synchronize(stream: Handle, call: &dyn Fn() -> Status) -> Status {
    Session::running().map_or_else(call, |session| session.waits.synchronize_stream(stream, call))
}

/// Zero is the current context.
pub fn synchronize_context(context: Handle, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::running() else { return call() };
    session.waits.synchronize_context(if context == 0 { current_context(session.driver) } else { context }, call)
}

pub fn synchronize_event(event: Handle, call: &dyn Fn() -> Status) -> Status {
    Session::running().map_or_else(call, |session| session.waits.synchronize_event(event, call))
}

pub fn record(event: Handle, stream: Handle, call: &dyn Fn() -> Status) -> Status {
    Session::running().map_or_else(call, |session| session.waits.record(event, stream, call))
}

/// For a call that destroys an event, or records it elsewhere than in a stream.
pub fn forget_event(event: Handle, call: &dyn Fn() -> Status) -> Status {
    Session::running().into_iter().for_each(|session| session.waits.forget_event(event));
    call()
}

pub fn wait(stream: Handle, event: Handle, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some(session) = Session::running().filter(|_| status == SUCCESS) {
        session.waits.waits_for(stream, event);
    }
    status
}

pub fn begin_capture(stream: Handle, target: Target, call: &dyn Fn() -> Status) -> Status {
    let known = Session::running().and_then(|session| session.registry.context_of(stream));
    let context = known.map_or_else(|| driver::loaded().map_or(0, current_context), |context| context.handle);
    using(|| capture::begin(stream, context, target, call))
}
