//! What a scenario expects of a run: the `expect` tables of its file.

use toml::Spanned;

use super::bound::{Bounds, Unit};
use super::file::Table;
use super::source::{Result, Source};
use super::value::Text;

/// A figure of a job or stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    P50,
    P99,
    QueuedP50,
    QueuedP99,
    Share,
    Throughput,
    Misses,
    LongestStall,
}

/// A figure of the whole run.
#[derive(Clone, Copy, Debug)]
pub enum Overall {
    WatchdogHits,
    Faults,
    Ejections,
    GpuBusy,
    Fairness,
}

const FIGURES: &[(&str, Figure, Unit)] = &[
    ("p50", Figure::P50, Unit::Time),
    ("p99", Figure::P99, Unit::Time),
    ("p50-queued", Figure::QueuedP50, Unit::Time),
    ("p99-queued", Figure::QueuedP99, Unit::Time),
    ("share", Figure::Share, Unit::Percent),
    ("throughput", Figure::Throughput, Unit::PerSecond),
    (MISSES, Figure::Misses, Unit::Count),
    ("longest-stall", Figure::LongestStall, Unit::Time),
];

const OVERALL: &[(&str, Overall, Unit)] = &[
    ("watchdog-hits", Overall::WatchdogHits, Unit::Count),
    ("faults", Overall::Faults, Unit::Count),
    ("ejections", Overall::Ejections, Unit::Count),
    ("gpu-busy", Overall::GpuBusy, Unit::Percent),
    ("fairness", Overall::Fairness, Unit::Index),
];

const MISSES: &str = "misses";

#[derive(Clone, Copy, Debug)]
pub struct Expectation<F> {
    pub key: &'static str,
    pub figure: F,
    pub bounds: Bounds,
}

impl Source<'_> {
    pub(super) fn overall_expectations(&self, table: &Table) -> Result<Vec<Expectation<Overall>>> {
        self.expectations(table, "expect", OVERALL, "A job's own go in its `expect`")
    }

    /// `path` is the table's. Only with a deadline can there be misses.
    pub(super) fn own_expectations(
        &self,
        table: &Table,
        path: &str,
        has_deadline: bool,
    ) -> Result<Vec<Expectation<Figure>>> {
        if let Some(value) = table.get(MISSES).filter(|_| !has_deadline) {
            let problem = "there is no deadline to miss; give the stream a `deadline`";
            return Err(self.at(value, &format!("{path}.{MISSES}"), problem));
        }
        self.expectations(table, path, FIGURES, "Those of the whole run go in [expect]")
    }

    /// In the order of the file.
    fn expectations<F: Copy>(
        &self,
        table: &Table,
        path: &str,
        known: &[(&'static str, F, Unit)],
        others: &str,
    ) -> Result<Vec<Expectation<F>>> {
        let mut entries = Vec::from_iter(table);
        entries.sort_by_key(|(_, value)| value.span().start);
        let read = |(typed, value): (&String, &Spanned<Text>)| {
            let (text, path) = (&value.get_ref().0, format!("{path}.{}", cugate_core::text::clip(typed, 80)));
            let Some(&(key, figure, unit)) = known.iter().find(|(key, ..)| *key == typed.replace('_', "-")) else {
                let keys = known.iter().map(|(key, ..)| *key).collect::<Vec<_>>().join(", ");
                return Err(self.at(value, &path, format!("it is no figure here; use one of {keys}. {others}")));
            };
            let unit = if key == MISSES && text.contains('%') { Unit::Percent } else { unit };
            let bounds = Bounds::parse(text, unit).map_err(|error| self.at(value, &path, error))?;
            Ok(Expectation { key, figure, bounds })
        };
        entries.into_iter().map(read).collect()
    }
}
