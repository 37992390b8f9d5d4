//! Messages for the user.

pub use cugate_quiet::say;
