//! The nouns of scheduling. `wit/scheduler.wit` documents those that a policy sees.
//!
//! A recording stores those as they are declared here, so a change to their fields needs a new version of its format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Nanos = u64;
pub type JobId = u32;
pub type ClientId = u32;
pub type QueueId = u32;
pub type LaunchId = u64;
pub type RequestId = u64;
/// Numbers the launches that one queue asks about, rising from 1.
pub type Ticket = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

/// Sizes are cut to this. It is above any GPU's memory, and low enough that sums of them do not overflow.
pub const MOST_BYTES: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Open,
    Gated,
    Closed,
    Ask,
}

impl Mode {
    /// Whether launches go ahead without the scheduler's word.
    pub fn runs(self) -> bool {
        matches!(self, Self::Open | Self::Gated)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Gated => "gated",
            Self::Closed => "closed",
            Self::Ask => "ask",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    Embedded,
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// As `nvidia-smi -L` prints it.
    pub uuid: String,
    pub name: String,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
    pub shared_memory_per_multiprocessor: u32,
    #[serde(rename = "memory_bytes")]
    pub memory: u64,
}

/// What a user says about a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    pub name: String,
    pub priority: i32,
    pub weight: u32,
    pub labels: BTreeMap<String, String>,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { name: String::new(), priority: 0, weight: 100, labels: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub user: u32,
    /// The operator's word for whose it is, or empty. It is no attribute, since a job claims those for itself.
    pub tenant: String,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    pub id: ClientId,
    pub job: JobId,
    pub name: String,
    pub pid: u32,
    /// It is a client of NVIDIA's Multi-Process Service.
    pub mps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub client: ClientId,
    pub job: JobId,
    pub thread: u32,
    pub cuda_priority: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LaunchKind {
    #[default]
    Kernel,
    Graph,
    Copy,
    Memset,
}

/// All that is known of a piece of work apart from where it was launched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub kind: LaunchKind,
    pub name: Arc<str>,
    /// [`name_hash`] of the name.
    pub name_hash: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u32,
    pub registers: u32,
    pub bytes: u64,
}

impl Shape {
    /// The most bytes in a name.
    pub const MAX_NAME: usize = 4096;
}

/// FNV-1a. Policies may store these, so it can never change.
pub fn name_hash(name: &str) -> u32 {
    name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub id: LaunchId,
    pub job: JobId,
    pub queue: QueueId,
    pub thread: u32,
    pub shape: Arc<Shape>,
    pub estimate: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub job: JobId,
    pub queue: QueueId,
    pub launches: u32,
    pub gpu_time: Nanos,
    pub through: LaunchId,
}

/// Launches that have not finished, and their estimated time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub launches: u32,
    pub time: Nanos,
}

/// What an application says of a request as it begins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    /// No other open request of its client has it.
    pub number: u64,
    pub thread: u32,
    pub name: String,
    /// The time since it arrived.
    pub waited: Nanos,
    /// The time from its arrival to its deadline.
    pub allowed: Option<Nanos>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub job: JobId,
    pub client: ClientId,
    pub thread: u32,
    pub name: String,
    pub arrival: Nanos,
    pub deadline: Option<Nanos>,
}

impl Request {
    /// The most that one job has open on one GPU.
    pub const MAX_OPEN: usize = 1024;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub fallback: String,
    pub about: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub about: String,
    pub settings: Vec<Setting>,
    pub state_version: u32,
}

/// Keys and values as a user gave them. Of two with one key, the later counts.
pub type Pairs = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// Every declared setting, in the declared order.
    pub settings: Pairs,
    pub device: Device,
    pub placement: Placement,
    pub max_hold: Nanos,
}

/// The operator's bounds on a policy's decisions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The longest that a launch is held, or a job with work stays closed.
    pub max_hold: Nanos,
    /// The least progress of a waiting job over two `max_hold`s, as a fraction of an equal share of
    /// the GPU. Zero turns the check off.
    pub min_progress: f64,
    /// Whether the policy is asked about allocations.
    pub refuse_allocations: bool,
    /// The most host memory that the jobs on one GPU may take for swapping.
    pub swap_space: u64,
    /// How many timers a policy may have set at once.
    pub timers: usize,
    /// How many metrics it may publish.
    pub metrics: usize,
    /// The share of a core that its long hooks may take. The engine enforces it, since it needs a real clock.
    pub cpu: f64,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max_hold: 5 * SECOND,
            min_progress: 0.01,
            refuse_allocations: false,
            swap_space: u64::MAX,
            timers: 4096,
            metrics: 256,
            cpu: 0.5,
        }
    }
}
