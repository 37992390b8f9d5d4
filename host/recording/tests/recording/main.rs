//! Recordings of scripted and random policies, written, damaged and replayed.

#[allow(dead_code)]
#[path = "../../../core/tests/core/rig.rs"]
mod rig;
mod studio;

mod bounds;
mod comparing;
mod format;
