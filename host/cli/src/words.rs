//! How `explain` and `policy replay` word a moment and a long name.

use cugate_core::text::clip;
use cugate_core::{MICROSECOND, Nanos, SECOND};

/// In seconds, to the microsecond.
pub fn moment(at: Nanos) -> String {
    format!("{}.{:06}s", at / SECOND, at % SECOND / MICROSECOND)
}

/// At most this many bytes of the text, and a mark if there were more.
pub fn abridged(text: &str, bytes: usize) -> String {
    format!("{}{}", clip(text, bytes), if text.len() > bytes { "…" } else { "" })
}
