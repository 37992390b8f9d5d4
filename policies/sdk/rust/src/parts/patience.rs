//! How long running work may finish nothing before it is taken to be waiting for work that is kept back.
//!
//! The wait is fixed, because a kernel's learned duration would include its earlier stalls.

use crate::{MILLISECOND, Nanos, Setting, Setup};

/// The setting `patience`, for [`Admission`](super::Admission) and [`Streams`](super::Streams).
pub const PATIENCE: Setting =
    Setting::new("patience", "100ms", "A stream that finishes nothing for this long no longer keeps its job waiting");

/// Reads [`PATIENCE`].
pub fn read_patience(setup: &Setup) -> Result<Nanos, String> {
    match setup.duration("patience")? {
        patience if patience < 10 * MILLISECOND => {
            Err("patience: a busy stream reports every 1 to 8 ms; give 10ms or more".into())
        }
        patience => Ok(patience),
    }
}
