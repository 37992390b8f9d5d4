//! Streams as queues: letting their launches go, and seeing them finish. `cugate_core::pacer` decides; this acts.

mod completion;
pub mod cupti;
mod disturbance;
mod durations;
mod estimator;
pub mod graph;
pub mod launch;
mod local;
pub mod monitor;
mod queue;
pub mod registry;
pub mod signature;
mod timeline;
pub mod waits;
