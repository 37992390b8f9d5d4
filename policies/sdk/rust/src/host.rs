//! What a policy may do. Actions take effect together, in order, when the hook returns.

use std::cell::Cell;

pub use host::*;

use crate::imports::host;
// These hide the bindings' aliases, which would be ambiguous in a policy that imports both `*` and `host::*`.
#[allow(hidden_glob_reexports, unused_imports)]
use crate::{JobId, LaunchId, Mode, Nanos, QueueId};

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
