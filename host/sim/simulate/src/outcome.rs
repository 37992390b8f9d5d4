//! What a run measured. `cugate simulate --json` prints these, so fields are only added.

use cugate_core::{Decision, Nanos};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub streams: Vec<StreamOutcome>,
    pub gpus: Vec<GpuOutcome>,
    /// GPU time of all jobs over the length of the run. The mean of all GPUs.
    pub gpu_busy: f64,
    /// Jain's index over each job's GPU time for its weight and its stay: 1 when all are equal. The mean of the
    /// GPUs that several jobs use.
    pub fairness: f64,
    pub launches: u64,
    /// Launches whose thread waited for the policy.
    pub held: u64,
    /// Of a process to the host or back, and the time for which they held it.
    pub moves: u64,
    pub moving_ns: Nanos,
    pub faults: u64,
    pub watchdog_hits: u64,
    pub ignored_actions: u64,
    /// At any time in the run. From then until a reload, work ran unscheduled.
    pub ejected: bool,
    /// When that first happened.
    pub ejected_at_ns: Option<Nanos>,
    /// More than one only with reloads, or with several GPUs.
    pub ejections: u64,
    /// With the guest's panic message and backtrace.
    pub last_fault: Option<String>,
    /// Of the policy and the scheduler, in order and safe for a terminal: the first [`Self::MOST_MESSAGES`] lines of the
    /// log, as many other messages, and every ejection.
    pub messages: Vec<String>,
    pub messages_left_out: u64,
    /// Those of the messages that are not the policy's log.
    #[serde(skip)]
    pub incidents: Vec<String>,
    /// How often the scheduler woke for a timer while no job had work.
    pub idle_wakes: u64,
    /// A hash of every mode change, release and move with its time. Policies that decide alike have the same one.
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

impl Outcome {
    pub const MOST_MESSAGES: usize = 10_000;
}

/// One GPU's part in the figures of the same names.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GpuOutcome {
    pub uuid: String,
    /// How many it has had, with each copy as one.
    pub jobs: usize,
    pub gpu_busy: f64,
    pub fairness: f64,
    pub launches: u64,
}

/// One stream of a job, over all its copies, processes and GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StreamOutcome {
    pub job: String,
    pub stream: String,
    pub requests: u64,
    /// Requests a second.
    pub throughput: f64,
    /// From the start of a round to the end of the wait for it.
    pub p50_ns: Nanos,
    pub p99_ns: Nanos,
    /// From a request's arrival to the end of its last round.
    pub response_p50_ns: Nanos,
    pub response_p99_ns: Nanos,
    /// Requests that ended late, or were overdue when the run ended. Absent without a deadline.
    pub deadline_misses: Option<u64>,
    /// Those of the misses that never ended, and so are not among `requests`.
    pub overdue: u64,
    /// Its GPU time over the length of the run, where 1 is one GPU.
    pub gpu_share: f64,
    /// The longest time that it had work and none finished.
    pub longest_stall_ns: Nanos,
    /// Its job, or a copy of it, failed because its memory did not fit.
    pub out_of_memory: bool,
}

impl StreamOutcome {
    /// `job`, or `job/stream`.
    pub fn name(&self) -> String {
        if self.stream.is_empty() { self.job.clone() } else { format!("{}/{}", self.job, self.stream) }
    }
}

/// Real time, which alone differs from run to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    /// Events and timers given to the scheduler.
    pub decisions: u64,
    /// Spent in the scheduler and the policy.
    pub deciding_ns: Nanos,
    /// Spent on the whole run.
    pub elapsed_ns: Nanos,
}

pub(crate) fn jain(values: &[f64]) -> f64 {
    let (sum, squares) = values.iter().fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value));
    if squares > 0.0 { sum * sum / (values.len() as f64 * squares) } else { 1.0 }
}

#[derive(Default)]
pub(crate) struct Digest(std::hash::DefaultHasher);

impl Digest {
    pub fn add(&mut self, now: Nanos, decision: &Decision) {
        let words = match *decision {
            Decision::ClientMode { client, mode, stopped, .. } => {
                [0, client.into(), mode as u64 * 2 + u64::from(stopped)]
            }
            Decision::QueueMode { queue, mode, .. } => [1, queue.into(), mode.map_or(0, |mode| mode as u64 + 1)],
            Decision::Release { queue, ticket, .. } => [2, queue.into(), ticket],
            Decision::Terms { client, terms } => {
                [3 + terms.direction as u64, client.into(), u64::from(terms.order) << 32 | u64::from(terms.refusals)]
            }
            Decision::Notice(_) => return,
        };
        std::hash::Hash::hash(&(now, words), &mut self.0);
    }

    /// Adds that of another GPU.
    pub fn join(&mut self, other: &Self) {
        std::hash::Hasher::write_u64(&mut self.0, std::hash::Hasher::finish(&other.0));
    }

    pub fn finish(&self) -> String {
        format!("{:016x}", std::hash::Hasher::finish(&self.0))
    }
}
