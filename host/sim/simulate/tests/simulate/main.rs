//! Scenarios under policies that are written here.

mod rig;

mod expectations;
mod messages;
mod seeing;
