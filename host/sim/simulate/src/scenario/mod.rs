//! What is simulated, and what is expected of it.

mod arrivals;
mod bound;
mod distribution;
mod expect;
mod file;
mod graph;
mod lower;
mod plan;
mod replay;
mod script;
mod solo;
mod source;
mod strands;
mod stream;
mod value;

use cugate_core::units::ValueError;
use cugate_core::{Nanos, Pairs, Placement, SECOND, text};
use cugate_sim_gpu::Spec;
use rustc_hash::FxHashMap;

pub(crate) use self::arrivals::{Arrivals, Arriving};
pub(crate) use self::bound::Unit;
use self::distribution::Distribution;
pub(crate) use self::expect::{Expectation, Figure, Overall};
pub(crate) use self::graph::Piece;
pub(crate) use self::plan::{Identity, JobPlan, Marks, ProcessPlan, Program, Round, Rows, Step};
pub(crate) use self::script::{Act, Cue, Script, When};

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
    /// For the policy under test. A [`Run`](crate::Run) takes only the settings that it is given.
    pub settings: Pairs,
    pub(crate) duration: Nanos,
    pub(crate) placement: Placement,
    pub(crate) seed: u64,
    /// What each of the GPUs is like, and how many there are.
    pub(crate) gpu: Spec,
    pub(crate) gpus: usize,
    pub(crate) mps: bool,
    pub(crate) move_rate: u64,
    /// When a fresh instance of the policy takes over.
    pub(crate) reloads: Vec<Nanos>,
    pub(crate) jobs: Vec<JobPlan>,
    pub(crate) expected: Vec<Expectation<Overall>>,
}

impl Default for Scenario {
    /// One with no jobs.
    fn default() -> Self {
        Self {
            about: String::new(),
            settings: Pairs::new(),
            duration: 8 * SECOND,
            placement: Placement::Shared,
            seed: 0,
            gpu: Spec::H100,
            gpus: 1,
            mps: false,
            move_rate: MOVE_RATE,
            reloads: Vec::new(),
            jobs: Vec::new(),
            expected: Vec::new(),
        }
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

    pub fn gpus(&self) -> usize {
        self.gpus
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Adds another's jobs, settings and expectations, and runs for as long as the longer. A name that is taken gets a number.
    pub fn combine(&mut self, other: Self) -> Result<(), ScenarioError> {
        if [self.placement, other.placement].contains(&Placement::Embedded) {
            return Err(ScenarioError::Embedded);
        }
        self.duration = self.duration.max(other.duration);
        self.mps |= other.mps;
        self.gpus = self.gpus.max(other.gpus);
        (self.gpu.memory, self.move_rate) =
            (self.gpu.memory.min(other.gpu.memory), self.move_rate.min(other.move_rate));
        self.about.clear();
        self.settings.extend(other.settings);
        self.expected.extend(other.expected);
        self.add_jobs(other.jobs);
        Ok(())
    }

    fn add_jobs(&mut self, jobs: Vec<JobPlan>) {
        // Each name that is taken, and the last number that it has had.
        let mut taken: FxHashMap<String, u32> = self.jobs.iter().map(|job| (job.name().into(), 1)).collect();
        for mut job in jobs {
            let name = &mut job.identity.attributes.name;
            if let Some(&last) = taken.get(name) {
                let mut numbered = (last + 1..).map(|number| (number, format!("{name}-{number}")));
                let (number, free) = numbered.find(|(_, name)| !taken.contains_key(name)).unwrap_or_default();
                taken.insert(std::mem::replace(name, free), number);
            }
            taken.insert(name.clone(), 1);
            self.jobs.push(JobPlan { position: self.jobs.len(), ..job });
        }
    }

    /// Overrides an attribute, `user` or `tenant`. `job` is a name, or a position from 1.
    pub fn set(&mut self, job: &str, key: &str, value: &str) -> Result<(), ScenarioError> {
        let names = || self.jobs.iter().map(JobPlan::name);
        let numbered = job.parse::<usize>().ok().and_then(|n| n.checked_sub(1)).filter(|i| *i < self.jobs.len());
        let unknown = || ScenarioError::UnknownJob { name: job.into(), known: names().collect::<Vec<_>>().join(", ") };
        let index = names().position(|name| name == job).or(numbered).ok_or_else(unknown)?;
        Ok(self.jobs[index].identity.set(key, value)?)
    }
}
