//! Living in somebody else's process: re-entry, panics, threads, descriptors and settings.

pub mod descriptor;
pub mod guard;
pub mod hints;
pub mod once;
pub mod say;
pub mod settings;
pub mod state;
pub mod threads;
pub mod wakeup;
