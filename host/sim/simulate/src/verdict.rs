//! Holds an outcome against what its scenario expects.

use cugate_core::{Nanos, text};
use serde::Serialize;

use crate::outcome::{Outcome, StreamOutcome};
use crate::scenario::{Expectation, Figure, Overall, Scenario, Unit};

/// How one expectation fared. The texts are safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    /// `serve p99`, `serve/decode misses` or `watchdog-hits`.
    pub subject: String,
    /// `under 3ms`.
    pub expected: String,
    /// `3.62ms`.
    pub found: String,
    pub met: bool,
}

impl Scenario {
    /// Whether [`Self::judge`] has anything to say.
    pub fn has_expectations(&self) -> bool {
        let mut programs = self.jobs.iter().flat_map(|job| job.programs());
        !self.expected.is_empty()
            || self.jobs.iter().any(|job| !job.expected.is_empty())
            || programs.any(|program| !program.expected.is_empty())
    }

    /// Judges an outcome of this scenario: job by job, and then as a whole.
    pub fn judge(&self, outcome: &Outcome) -> Vec<Verdict> {
        let (mut verdicts, mut rest) = (Vec::new(), &outcome.streams[..]);
        for job in &self.jobs {
            let rows = job.rows();
            let (own, name) = (rest.split_off(..rows.names.len()).unwrap_or_default(), job.name());
            for expectation in &job.expected {
                if expectation.bounds.unit == Unit::Time {
                    verdicts.extend(own.chunks(1).map(|row| judge(&row[0].name(), expectation, row)));
                } else {
                    verdicts.push(judge(name, expectation, own));
                }
            }
            // Its processes are alike.
            for program in job.processes.iter().take(1).flat_map(|process| &process.threads) {
                let Some(row) = own.get(rows.of(program)) else { continue };
                let (name, row) = (row.name(), std::slice::from_ref(row));
                verdicts.extend(program.expected.iter().map(|expectation| judge(&name, expectation, row)));
            }
        }
        for expectation in &self.expected {
            let value = match expectation.figure {
                Overall::WatchdogHits => outcome.watchdog_hits as f64,
                Overall::Faults => outcome.faults as f64,
                Overall::Ejections => outcome.ejections as f64,
                Overall::GpuBusy => outcome.gpu_busy,
                Overall::Fairness => outcome.fairness,
            };
            verdicts.push(verdict(expectation.key.into(), expectation, Some(value)));
        }
        verdicts
    }
}

/// A latency is that of the first row, and the other figures are sums.
fn judge(name: &str, expectation: &Expectation<Figure>, rows: &[StreamOutcome]) -> Verdict {
    let time = |of: fn(&StreamOutcome) -> Nanos| rows.first().map(of).filter(|time| *time > 0).map(|time| time as f64);
    let sum = |of: fn(&StreamOutcome) -> f64| rows.iter().map(of).sum::<f64>();
    let misses = sum(|row| row.deadline_misses.unwrap_or(0) as f64);
    let value = match expectation.figure {
        Figure::P50 => time(|row| row.p50_ns),
        Figure::P99 => time(|row| row.p99_ns),
        Figure::QueuedP50 => time(|row| row.response_p50_ns),
        Figure::QueuedP99 => time(|row| row.response_p99_ns),
        Figure::LongestStall => rows.first().map(|row| row.longest_stall_ns as f64),
        Figure::Share => Some(sum(|row| row.gpu_share)),
        Figure::Throughput => Some(sum(|row| row.throughput)),
        Figure::Misses if expectation.bounds.unit == Unit::Count => Some(misses),
        Figure::Misses => {
            let due = sum(|row| row.deadline_misses.map_or(0, |_| row.requests + row.overdue) as f64);
            (due > 0.0).then(|| misses / due)
        }
    };
    verdict(format!("{} {}", text::line(name), expectation.key), expectation, value)
}

fn verdict<F>(subject: String, Expectation { bounds, .. }: &Expectation<F>, value: Option<f64>) -> Verdict {
    let found = value.map_or_else(|| "nothing finished".into(), |value| bounds.show(value));
    Verdict { subject, expected: bounds.to_string(), found, met: value.is_some_and(|value| bounds.admit(value)) }
}
