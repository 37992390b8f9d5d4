//! Who brought a decision about, for traces.

use crate::types::{JobId, Nanos};

/// A hook of the policy, or the scheduler's own doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cause {
    /// The hook's name in the WIT, or one of the constants here. Empty if nothing has been decided yet.
    pub by: &'static str,
    /// The job that the hook was about, or zero.
    pub job: JobId,
    pub at: Nanos,
}

impl Cause {
    /// An exemption began or ended.
    pub const WATCHDOG: &str = "watchdog";
    /// A move of the job's memory began or ended.
    pub const MOVE: &str = "move";
    /// A policy took over, was restarted or was ejected.
    pub const CHANGE: &str = "policy-change";

    pub(crate) fn without_job(by: &'static str, at: Nanos) -> Self {
        Self { by, job: 0, at }
    }
}
