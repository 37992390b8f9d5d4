//! The figures of a run, once for every output, and their spread over seeds.

use cugate_core::Nanos;
use cugate_core::units::show_duration;
use cugate_simulate::{Outcome, StreamOutcome};
use serde::Serialize;

pub struct Figure<T> {
    /// In JSON and CSV.
    pub key: &'static str,
    /// In a table, if it has a column there.
    pub heading: Option<&'static str>,
    pub unit: Unit,
    pub of: fn(&T) -> Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Time,
    Count,
    Rate,
    Share,
    Index,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Time => show_duration(value as Nanos),
            Self::Count if value.fract() == 0.0 => value.to_string(),
            Self::Count | Self::Rate => format!("{value:.1}"),
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Index => format!("{value:.3}"),
        }
    }
}

const fn figure<T>(key: &'static str, heading: &'static str, unit: Unit, of: fn(&T) -> Option<f64>) -> Figure<T> {
    Figure { key, heading: if heading.is_empty() { None } else { Some(heading) }, unit, of }
}

/// A latency of zero says that nothing finished.
fn latency(time: Nanos) -> Option<f64> {
    (time > 0).then_some(time as f64)
}

type OfStream = Figure<StreamOutcome>;

pub const P50: OfStream = figure("p50_ns", "p50", Unit::Time, |stream| latency(stream.p50_ns));
pub const P99: OfStream = figure("p99_ns", "p99", Unit::Time, |stream| latency(stream.p99_ns));
pub const P50_QUEUED: OfStream = figure("response_p50_ns", "", Unit::Time, |stream| latency(stream.response_p50_ns));
pub const P99_QUEUED: OfStream =
    figure("response_p99_ns", "p99 queued", Unit::Time, |stream| latency(stream.response_p99_ns));

pub static OF_STREAM: [OfStream; 9] = [
    P50,
    P99,
    P50_QUEUED,
    P99_QUEUED,
    figure("deadline_misses", "missed", Unit::Count, |stream| stream.deadline_misses.map(|misses| misses as f64)),
    figure("requests", "", Unit::Count, |stream| Some(stream.requests as f64)),
    figure("throughput", "requests/s", Unit::Rate, |stream| Some(stream.throughput)),
    figure("gpu_share", "share", Unit::Share, |stream| Some(stream.gpu_share)),
    figure("longest_stall_ns", "", Unit::Time, |stream| Some(stream.longest_stall_ns as f64)),
];

/// What the policy achieved. An ejected one has none of these.
pub static OF_RUN: [Figure<Outcome>; 4] = [
    figure("gpu_busy", "GPU busy", Unit::Share, |run| Some(run.gpu_busy)),
    figure("fairness", "fairness", Unit::Index, |run| Some(run.fairness)),
    figure("launches", "launches", Unit::Count, |run| Some(run.launches as f64)),
    figure("held", "held", Unit::Count, |run| Some(run.held as f64)),
];

pub static OF_HEALTH: [Figure<Outcome>; 2] = [
    figure("faults", "faults", Unit::Count, |run| Some(run.faults as f64)),
    figure("watchdog_hits", "watchdog", Unit::Count, |run| Some(run.watchdog_hits as f64)),
];

pub static OF_MOVES: [Figure<Outcome>; 2] = [
    figure("moves", "moves", Unit::Count, |run| Some(run.moves as f64)),
    figure("moving_ns", "moving", Unit::Time, |run| Some(run.moving_ns as f64)),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The standard deviation of the sample; zero for one value.
    pub sd: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// None if any value is missing, since the mean of the rest would flatter a policy.
    pub fn of(values: impl IntoIterator<Item = Option<f64>>) -> Option<Self> {
        let values: Vec<_> = values.into_iter().collect::<Option<_>>()?;
        let (min, max) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        // Rounding must not give equal values a spread.
        let mean = (values.iter().sum::<f64>() / values.len() as f64).clamp(min, max);
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { mean, sd: (squares / (values.len() - 1).max(1) as f64).sqrt(), min, max })
    }
}

impl<T> Figure<T> {
    pub fn spread<'a>(&self, runs: impl IntoIterator<Item = &'a T>) -> Option<Spread>
    where
        T: 'a,
    {
        Spread::of(runs.into_iter().map(self.of))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_is_that_of_a_sample() {
        assert_eq!(Spread::of([2.0, 4.0, 6.0].map(Some)), Some(Spread { mean: 4.0, sd: 2.0, min: 2.0, max: 6.0 }));
        assert_eq!(Spread::of([Some(0.1); 3]), Some(Spread { mean: 0.1, sd: 0.0, min: 0.1, max: 0.1 }));
        assert_eq!(Spread::of([Some(1.0), None]), None);
    }
}
