//! What is simulated: jobs, and the programs that their threads run.

mod file;
mod graph;
mod lower;
mod replay;
mod value;

use std::sync::Arc;

use cugate_core::units::ValueError;
use cugate_core::{Attributes, LaunchKind, Nanos, Placement, SECOND, Shape, text};
use cugate_sim_gpu::{Occupancy, Spec};
use rustc_hash::FxHashMap;

pub(crate) use self::graph::Piece;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
}

/// The name and text of each scenario that is built in.
pub static BUILT_IN: &[(&str, &str)] = built_in![
    "inference-vs-training",
    "inference-vs-two-trainers",
    "inference-vs-graph-trainer",
    "trainers-under-mps",
    "eager-vs-two-trainers",
    "decode-vs-training",
    "weights",
    "limits",
    "deadlines",
    "streams",
    "churn",
    "swapping"
];

const LONGEST: Nanos = 3600 * SECOND;
/// Bytes a second between the card and the host, as on an H100.
const MOVE_RATE: u64 = 44_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScenarioError {
    #[error("line {line}{}: {}", key.as_ref().map_or(String::new(), |key| format!(", key `{}`", text::line(key))), text::line(problem))]
    File { line: usize, key: Option<String>, problem: String },
    #[error("it is larger than a scenario may be (1 MiB); use `count` for repeated jobs and work")]
    TooLarge,
    #[error("the trace holds no GPU work; record one with `cugate run --trace FILE -- CMD`")]
    NoWork,
    #[error("an embedded scenario is one process, so it cannot be combined with another; give it alone")]
    Embedded,
    #[error("the scenario has no job `{}`; its jobs are: {}", text::line(name), text::line(known))]
    UnknownJob { name: String, known: String },
    #[error("a run lasts from 1ms to 1h; give a duration in that range")]
    Duration,
    #[error(transparent)]
    Value(#[from] ValueError),
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub about: String,
    pub(crate) duration: Nanos,
    pub(crate) placement: Placement,
    pub(crate) seed: u64,
    pub(crate) gpu: Spec,
    pub(crate) mps: bool,
    pub(crate) move_rate: u64,
    /// When a fresh instance of the policy takes over.
    pub(crate) reloads: Vec<Nanos>,
    pub(crate) jobs: Vec<JobPlan>,
}

#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    pub attributes: Attributes,
    /// Its place in the scenario as a whole, which seeds its arrivals.
    pub position: usize,
    pub copies: u32,
    pub start: Nanos,
    pub stop: Option<Nanos>,
    /// A time, and the key and value that are set then.
    pub changes: Vec<(Nanos, String, String)>,
    /// Of each process.
    pub memory: u64,
    pub swappable: bool,
    pub processes: Vec<Arc<ProcessPlan>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessPlan {
    /// The CUDA priority of each queue.
    pub queues: Vec<i32>,
    pub shapes: Vec<(Arc<Shape>, Occupancy)>,
    /// The nodes of those shapes that are graphs with known nodes.
    pub graphs: FxHashMap<usize, Vec<Piece>>,
    pub threads: Vec<Program>,
}

/// What one thread does, over and over.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    /// Programs of one job with the same name are reported together.
    pub name: String,
    pub arrivals: Arrivals,
    /// Taken in turn, starting again after the last.
    pub rounds: Vec<Round>,
    pub rounds_per_request: u32,
    pub deadline: Option<Nanos>,
    /// Whether it gives `request` and `deadline` hints.
    pub hints: bool,
    /// Each round waits on the device for what this queue has been given so far.
    pub waits_for: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Arrivals {
    #[default]
    BackToBack,
    Poisson {
        mean: f64,
    },
    Periodic(Nanos),
    /// At the times of the rounds, which start again after this long.
    Recorded {
        span: Nanos,
    },
}

/// Launches, and then a wait for them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Round {
    pub at: Nanos,
    /// CPU time between the end of the last round and this one.
    pub pause: Nanos,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// CPU time before the launch.
    pub cpu: Nanos,
    pub duration: Nanos,
    /// Indices in the process.
    pub queue: usize,
    pub shape: usize,
    /// It is a programmatic dependent launch.
    pub chained: bool,
}

impl ProcessPlan {
    fn add_shape(&mut self, shape: Arc<Shape>, gpu: &Spec) -> usize {
        let count = |dims: [u32; 3]| dims.iter().fold(1u64, |count, &dim| count.saturating_mul(dim.into()));
        let threads = count(shape.block).try_into().unwrap_or(u32::MAX);
        let occupancy = match shape.kind {
            LaunchKind::Kernel => gpu.occupancy(count(shape.grid), threads, shape.shared_memory, shape.registers),
            LaunchKind::Graph => Occupancy::FULL,
            LaunchKind::Copy | LaunchKind::Memset => Occupancy::NONE,
        };
        self.shapes.push((shape, occupancy));
        self.shapes.len() - 1
    }
}

impl Scenario {
    pub fn duration(&self) -> Nanos {
        self.duration
    }

    pub fn set_duration(&mut self, duration: Nanos) -> Result<(), ScenarioError> {
        self.duration =
            Some(duration).filter(|d| (SECOND / 1000..=LONGEST).contains(d)).ok_or(ScenarioError::Duration)?;
        Ok(())
    }

    /// Adds another's jobs, and runs for as long as the longer. A name that is taken gets a number.
    pub fn combine(&mut self, other: Self) -> Result<(), ScenarioError> {
        if [self.placement, other.placement].contains(&Placement::Embedded) {
            return Err(ScenarioError::Embedded);
        }
        self.duration = self.duration.max(other.duration);
        self.mps |= other.mps;
        (self.gpu.memory, self.move_rate) =
            (self.gpu.memory.min(other.gpu.memory), self.move_rate.min(other.move_rate));
        self.about.clear();
        other.jobs.into_iter().for_each(|job| self.add_job(job));
        Ok(())
    }

    fn add_job(&mut self, mut job: JobPlan) {
        let wanted = job.attributes.name.clone();
        for number in 2.. {
            if self.jobs.iter().all(|other| other.attributes.name != job.attributes.name) {
                break;
            }
            job.attributes.name = format!("{wanted}-{number}");
        }
        self.jobs.push(JobPlan { position: self.jobs.len(), ..job });
    }

    /// Overrides an attribute, as [`Attributes::set`] does. `job` is a name, or a position from 1.
    pub fn set(&mut self, job: &str, key: &str, value: &str) -> Result<(), ScenarioError> {
        let names = || self.jobs.iter().map(|job| job.attributes.name.as_str());
        let numbered = job.parse::<usize>().ok().and_then(|n| n.checked_sub(1)).filter(|i| *i < self.jobs.len());
        let unknown = || ScenarioError::UnknownJob { name: job.into(), known: names().collect::<Vec<_>>().join(", ") };
        let index = names().position(|name| name == job).or(numbered).ok_or_else(unknown)?;
        Ok(self.jobs[index].attributes.set(key, value)?)
    }
}
