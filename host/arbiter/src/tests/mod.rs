//! The dispatcher and the parts below it, over socket pairs and in virtual time.

mod admitting;
mod changes;
mod commands;
mod rig;
