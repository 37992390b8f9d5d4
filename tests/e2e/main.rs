//! End-to-end tests: the real `cugate` binary and library, C clients, and the simulated GPU.

mod harness;
mod wat_policy;

mod cache;
mod compat;
mod misbehaving;
mod reload;
mod report;
mod sandbox;
mod simulated_driver;
mod undisturbed;
