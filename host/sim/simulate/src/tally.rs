//! What becomes a [`StreamOutcome`].

use cugate_core::{Nanos, SECOND};
use hdrhistogram::Histogram;

use crate::outcome::StreamOutcome;

/// A histogram takes as much memory as this many times, and a scenario may have thousands of streams with few.
const FEW: usize = 8192;

#[derive(Default)]
pub struct Times {
    latest: Vec<Nanos>,
    earlier: Option<Histogram<u64>>,
}

impl Times {
    pub fn add(&mut self, time: Nanos) {
        self.latest.push(time);
        if self.latest.len() == FEW {
            self.gather();
        }
    }

    fn gather(&mut self) -> &Histogram<u64> {
        let all = self.earlier.get_or_insert_with(|| Histogram::new(3).expect("three figures are within the range"));
        self.latest.drain(..).for_each(|time| *all += time);
        all
    }

    /// How many there are, the p50 and the p99.
    fn summary(mut self) -> (u64, Nanos, Nanos) {
        if self.latest.is_empty() && self.earlier.is_none() {
            return (0, 0, 0);
        }
        let all = self.gather();
        (all.len(), all.value_at_quantile(0.5), all.value_at_quantile(0.99))
    }
}

#[derive(Default)]
pub struct Tally {
    pub outcome: StreamOutcome,
    pub gpu_time: Nanos,
    pub rounds: Times,
    responses: Times,
}

impl Tally {
    pub fn new(job: &str, stream: &str) -> Self {
        Self {
            outcome: StreamOutcome { job: job.into(), stream: stream.into(), ..Default::default() },
            ..Self::default()
        }
    }

    pub fn stalled(&mut self, time: Nanos) {
        self.outcome.longest_stall_ns = self.outcome.longest_stall_ns.max(time);
    }

    /// A request has ended, this long after it arrived.
    pub fn served(&mut self, time: Nanos, late: bool) {
        self.responses.add(time);
        self.missed(late.into());
    }

    pub fn overdue(&mut self, count: u64) {
        self.outcome.overdue += count;
        self.missed(count);
    }

    fn missed(&mut self, count: u64) {
        self.outcome.deadline_misses.iter_mut().for_each(|misses| *misses += count);
    }

    /// Adds the same stream on another GPU, whose rounds and requests are the same ones.
    pub fn join(&mut self, other: &Self) {
        self.gpu_time += other.gpu_time;
        self.stalled(other.outcome.longest_stall_ns);
        self.outcome.out_of_memory |= other.outcome.out_of_memory;
    }

    pub fn finish(self, duration: Nanos) -> StreamOutcome {
        let (_, p50_ns, p99_ns) = self.rounds.summary();
        let (requests, response_p50_ns, response_p99_ns) = self.responses.summary();
        StreamOutcome {
            requests,
            throughput: requests as f64 * SECOND as f64 / duration as f64,
            p50_ns,
            p99_ns,
            response_p50_ns,
            response_p99_ns,
            gpu_share: self.gpu_time as f64 / duration as f64,
            ..self.outcome
        }
    }
}
