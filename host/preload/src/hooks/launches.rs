//! Calls that put work on the GPU: kernels, copies and memsets.

use cugate_cuda::{Handle, Status};

use super::footprint;
use super::residence::{launching, using};
use crate::queues::launch as queues;
use crate::queues::signature::Signature;
use crate::session::Session;

#[inline(always)]
pub fn launch(stream: Handle, signature: Signature, call: &dyn Fn() -> Status) -> Status {
    launching(|| schedule(stream, signature, call))
}

#[inline(always)]
pub fn schedule(stream: Handle, mut signature: Signature, call: &dyn Fn() -> Status) -> Status {
    Session::start().map_or_else(call, |session| queues::launch(session.registry, stream, &mut signature, None, call))
}

#[inline(always)]
pub fn launch_kernel(stream: Handle, signature: Signature, call: &dyn Fn() -> Status) -> Status {
    launching(|| footprint::launch(signature.handle, || schedule(stream, signature, call)))
}

/// For a call that returns only when its work has finished.
pub fn launch_and_wait(stream: Handle, signature: Signature, call: &dyn Fn() -> Status) -> Status {
    let launch = |session: &Session| queues::launch_and_wait(session.registry, stream, &mut { signature }, call);
    using(|| Session::start().map_or_else(call, launch))
}
