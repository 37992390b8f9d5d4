//! What a run measured. `cugate simulate --json` prints these, so fields are only added.

use cugate_core::{Decision, Nanos, SECOND};
use hdrhistogram::Histogram;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub streams: Vec<StreamOutcome>,
    /// GPU time of all jobs over the length of the run.
    pub gpu_busy: f64,
    /// Jain's index over each job's GPU time for its weight and its stay: 1 when all are equal.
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

/// One stream of a job, over all its copies and processes.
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
    /// Its GPU time over the length of the run.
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

/// What becomes a [`StreamOutcome`].
pub(crate) struct Tally {
    pub outcome: StreamOutcome,
    pub gpu_time: Nanos,
    pub rounds: Histogram<u64>,
    pub responses: Histogram<u64>,
}

impl Tally {
    pub fn new(job: &str, stream: &str) -> Self {
        let outcome = StreamOutcome { job: job.into(), stream: stream.into(), ..Default::default() };
        let histogram = || Histogram::new(3).expect("three figures are within the range");
        Self { outcome, gpu_time: 0, rounds: histogram(), responses: histogram() }
    }

    pub fn stalled(&mut self, time: Nanos) {
        self.outcome.longest_stall_ns = self.outcome.longest_stall_ns.max(time);
    }

    pub fn missed(&mut self) {
        *self.outcome.deadline_misses.get_or_insert(0) += 1;
    }

    pub fn finish(self, duration: Nanos) -> StreamOutcome {
        let at =
            |times: &Histogram<u64>, quantile| if times.is_empty() { 0 } else { times.value_at_quantile(quantile) };
        StreamOutcome {
            requests: self.responses.len(),
            throughput: self.responses.len() as f64 * SECOND as f64 / duration as f64,
            p50_ns: at(&self.rounds, 0.5),
            p99_ns: at(&self.rounds, 0.99),
            response_p50_ns: at(&self.responses, 0.5),
            response_p99_ns: at(&self.responses, 0.99),
            gpu_share: self.gpu_time as f64 / duration as f64,
            ..self.outcome
        }
    }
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
            Decision::ClientMode { client, mode, stopped } => [0, client.into(), mode as u64 * 2 + u64::from(stopped)],
            Decision::QueueMode { queue, mode } => [1, queue.into(), mode.map_or(0, |mode| mode as u64 + 1)],
            Decision::Release { queue, ticket, .. } => [2, queue.into(), ticket],
            Decision::Terms { client, terms } => {
                [3 + terms.direction as u64, client.into(), u64::from(terms.order) << 32 | u64::from(terms.refusals)]
            }
            Decision::Notice(_) => return,
        };
        std::hash::Hash::hash(&(now, words), &mut self.0);
    }

    pub fn finish(&self) -> String {
        format!("{:016x}", std::hash::Hasher::finish(&self.0))
    }
}
