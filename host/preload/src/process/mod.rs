//! Living in somebody else's process: re-entry, panics, threads, settings and the job.

pub mod flusher;
pub mod guard;
pub mod hints;
pub mod inherited;
pub mod job;
pub mod once;
pub mod requests;
pub mod say;
pub mod settings;
pub mod state;
pub mod threads;
mod variables;
pub mod wakeup;
