//! What a policy says about jobs, for [`Ranked`](super::Ranked) to carry out.

use super::{JobState, Jobs, OpenRequest, Rank, Tuning};
use crate::{Nanos, Policy, Setting, Setup};

/// A policy that says which rank each job has now. Only `rank` is required. Export it as [`Ranked`](super::Ranked).
///
/// It still gets every hook and its own timers, each before it is asked for ranks, but must set no modes.
///
/// | after | it is asked about |
/// | --- | --- |
/// | a job joins, changes, leaves, wakes or rests, or a request begins or ends | that job; all if `survey` says so |
/// | `completed`, `pending_changed`, `hint`, `memory_changed`, `gpus_changed` | that job |
/// | a timer of its own, or a `tick` | all, after `survey` |
#[allow(unused_variables)]
pub trait Ranking: Policy {
    /// The settings that `tuning` reads. To change a fallback, put that setting in [`Policy::SETTINGS`] as well.
    const TUNING: &[Setting] = &Tuning::SETTINGS;

    /// The highest rank with work runs. Jobs of one rank take turns.
    fn rank(&mut self, job: &JobState) -> Rank;

    /// Its share among the jobs of its rank. Zero counts as 1.
    fn weight(&mut self, job: &JobState) -> u32 {
        job.weight
    }

    /// A look at all jobs before it is asked about any, where one's rank or weight depends on the others. Return true
    /// to be asked about them all.
    fn survey(&mut self, jobs: &Jobs) -> bool {
        false
    }

    /// How often to be asked about all jobs while two or more have work, where their order changes with time alone.
    /// Less than 100 µs counts as that.
    fn tick(&self) -> Option<Nanos> {
        None
    }

    /// A request has ended, with all the GPU time that it was served. This follows `request_ended`.
    fn request_served(&mut self, request: &OpenRequest) {}

    /// Whether the highest rank is gated too; it is asked along with `survey`. An open job runs a little faster, but
    /// takes no turns, and what it has launched cannot be stopped when it is overtaken.
    fn gate_top(&mut self, jobs: &Jobs) -> bool {
        jobs.count() > 1
    }

    /// The turns, the lingering and the minimum share.
    fn tuning(setup: &Setup) -> Result<Tuning, String> {
        Tuning::read(setup)
    }
}
