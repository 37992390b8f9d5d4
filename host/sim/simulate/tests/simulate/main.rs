//! Scenarios under policies that are written here.

mod rig;

mod chance;
mod expectations;
mod gpus;
mod growth;
mod messages;
mod replaying;
mod seeing;
