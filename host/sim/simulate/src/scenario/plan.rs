//! Jobs, and the programs that their threads run.

use std::collections::BTreeSet;
use std::sync::Arc;

use cugate_core::units::ValueError;
use cugate_core::{Attributes, LaunchKind, Nanos, Shape};
use cugate_sim_gpu::{Occupancy, Spec};
use rustc_hash::FxHashMap;

use super::{Arrivals, Distribution, Expectation, Figure, Piece, Script};

/// What a job says of itself, and what is said of it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub attributes: Attributes,
    pub user: u32,
    pub tenant: String,
}

impl Default for Identity {
    fn default() -> Self {
        Self { attributes: Attributes::default(), user: 1000, tenant: String::new() }
    }
}

impl Identity {
    /// Sets `user`, `tenant` or an attribute.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), ValueError> {
        match key {
            "user" => {
                let user = value.trim().parse().ok().filter(|user| *user != u32::MAX);
                self.user = user.ok_or_else(|| ValueError::new(value, "a user; give a numeric id, such as 1000"))?;
            }
            "tenant" if value.len() > Attributes::MAX_TEXT => {
                return Err(ValueError::new(value, "within the limit of 256 bytes; shorten it"));
            }
            "tenant" => self.tenant = value.into(),
            _ if Attributes::has(key) => self.attributes.set(key, value)?,
            _ => {
                return Err(ValueError::new(
                    key,
                    "an attribute; use priority, weight, name, user, tenant or label.KEY",
                ));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobPlan {
    pub identity: Identity,
    /// Its place in the scenario as a whole, which seeds its chances.
    pub position: usize,
    pub copies: u32,
    /// Each of its processes has all its streams on each of these.
    pub gpus: Vec<usize>,
    pub start: Nanos,
    pub stop: Option<Nanos>,
    /// A time, and the key and value that are set then.
    pub changes: Vec<(Nanos, String, String)>,
    /// Of each process.
    pub memory: u64,
    pub swappable: bool,
    pub processes: Vec<Arc<ProcessPlan>>,
    pub expected: Vec<Expectation<Figure>>,
}

/// The rows that a job has in an outcome.
#[derive(Default)]
pub struct Rows<'a> {
    pub names: Vec<&'a str>,
    places: FxHashMap<&'a str, usize>,
}

impl Rows<'_> {
    pub fn of(&self, program: &Program) -> usize {
        self.places[program.name.as_str()]
    }
}

impl JobPlan {
    pub fn name(&self) -> &str {
        &self.identity.attributes.name
    }

    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.processes.iter().flat_map(|process| &process.threads)
    }

    pub fn rows(&self) -> Rows<'_> {
        let mut rows = Rows::default();
        for program in self.programs() {
            rows.places.entry(&program.name).or_insert_with(|| {
                rows.names.push(&program.name);
                rows.names.len() - 1
            });
        }
        rows
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProcessPlan {
    /// The CUDA priority of each queue.
    pub queues: Vec<i32>,
    pub shapes: Vec<(Arc<Shape>, Occupancy)>,
    /// The nodes of those shapes that are graphs with known nodes.
    pub graphs: FxHashMap<usize, Vec<Piece>>,
    /// The times of those shapes whose time varies.
    pub times: FxHashMap<usize, Distribution>,
    pub threads: Vec<Program>,
}

/// What one thread does, over and over.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Programs of one job with the same name are reported together.
    pub name: String,
    /// Its place in its process as a whole, which seeds its chances.
    pub place: usize,
    pub arrivals: Arrivals,
    /// How many requests arrive together.
    pub burst: Distribution,
    /// Taken in turn, starting again after the last.
    pub rounds: Vec<Round>,
    pub rounds_per_request: Distribution,
    pub deadline: Option<Nanos>,
    pub marks: Marks,
    pub script: Script,
    /// Each round waits on the device for what this queue has been given so far.
    pub waits_for: Option<usize>,
    pub expected: Vec<Expectation<Figure>>,
}

/// How a thread tells the policy of its requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Marks {
    #[default]
    Nothing,
    /// With `request` and `deadline` hints.
    Hints,
    Requests,
}

/// Launches, and then a wait for them.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub at: Nanos,
    /// CPU time between the end of the last round and this one.
    pub pause: Nanos,
    pub steps: Vec<Step>,
    /// The queues of the steps, sorted.
    pub queues: Vec<usize>,
}

impl Round {
    /// Call once it has its steps.
    pub(super) fn note_queues(&mut self) {
        self.queues = self.steps.iter().map(|step| step.queue).collect::<BTreeSet<_>>().into_iter().collect();
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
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
    pub(super) fn add_shape(&mut self, shape: Arc<Shape>, gpu: &Spec) -> usize {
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
