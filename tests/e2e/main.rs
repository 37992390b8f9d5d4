//! End-to-end tests: the real `cugate` binary and library, C clients, and the simulated GPU.

mod harness;
mod scheduled;
mod wat_policy;

mod arbiter;
mod authoring;
mod bundled_policies;
mod cache;
mod capture;
mod compat;
mod completion;
mod config;
mod contexts;
mod copies;
mod cupti;
mod fork_and_exit;
mod green_contexts;
mod interception;
mod jobs;
mod loading;
mod memory;
mod misbehaving;
mod operating;
mod reload;
mod report;
mod run;
mod sandbox;
mod shares;
mod simulated_driver;
mod simulation;
mod soak;
mod stalls;
mod undisturbed;
mod users;
mod waiting;
