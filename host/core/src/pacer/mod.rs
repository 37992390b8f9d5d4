//! What one queue decides on the client's side: gates, holds, throttling, markers, timing and reports.
//!
//! The library drives a [`Pacer`] with the CUDA driver and the real clock, and the simulator with its GPU model.
//!
//! | when | the owner calls |
//! | --- | --- |
//! | a launch | `begin` and `plan`, waits as the plan says, launches, then `commit`, and `mark` if the plan has a marker |
//! | a visit is due | `visit`; if that says so, `look` and the two below; then `plan_visit` |
//! | work has finished | `take_finished`, corrects the times of what was measured, then `settle` |

mod backlog;
mod gates;
pub mod graph;
mod machine;
mod permits;
mod plan;
mod room;
mod throttle;

pub use backlog::{Batch, Finished, Launched, Look, Position, weight};
pub use gates::{CALM, CALM_GATE_SPACING, GATE_SPACING};
pub use machine::Pacer;
pub use plan::{Awaited, Committed, Completed, Orders, Plan, Sample, Settled, Visit, Wait};
