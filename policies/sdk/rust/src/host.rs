//! What a policy may do. Actions take effect together, in order, when the hook returns.

use std::cell::Cell;

use crate::Nanos;
use crate::bindings::cugate::scheduler::host;
pub use host::{cancel_timer, launch_name, log, release, set_job_mode, set_metric, set_queue_mode, set_timer};

thread_local! {
    /// Cleared before each hook.
    pub(crate) static NOW: Cell<Option<Nanos>> = const { Cell::new(None) };
}

/// The time of the event being handled. It does not advance within a hook, so only the first call asks the host.
pub fn now() -> Nanos {
    let now = NOW.get().unwrap_or_else(host::now);
    NOW.set(Some(now));
    now
}
