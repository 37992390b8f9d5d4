//! A policy's metrics as records, at a bounded rate.

use std::collections::BTreeMap;

use cugate_core::{MILLISECOND, Nanos, Scheduler};

use crate::Record;

/// The pause after each value, however many metrics there are.
const PAUSE: Nanos = MILLISECOND;

/// Follows the metrics of one scheduler.
#[derive(Default)]
pub struct Gauges {
    written: BTreeMap<String, f64>,
    /// The revision that `written` stands for.
    seen: u64,
    paused_until: Nanos,
}

impl Gauges {
    /// When [`Self::sample`] next has something to give.
    pub fn due(&self, scheduler: &Scheduler) -> Option<Nanos> {
        (scheduler.metrics().revision != self.seen).then_some(self.paused_until)
    }

    /// The values that have changed, unless it is too soon.
    pub fn sample(&mut self, now: Nanos, scheduler: &Scheduler, gpu: &str) -> Vec<Record> {
        if self.due(scheduler).is_none_or(|due| now < due) {
            return Vec::new();
        }
        let metrics = scheduler.metrics();
        let changed = metrics.values.iter().filter(|(name, value)| self.written.get(*name) != Some(value));
        let record = |(name, &value): (&String, &f64)| Record::Metric {
            at: metrics.set_at,
            gpu: gpu.into(),
            name: name.clone(),
            value,
        };
        let records: Vec<_> = changed.map(record).collect();
        self.written.clone_from(metrics.values);
        (self.seen, self.paused_until) = (metrics.revision, now.saturating_add(records.len() as u64 * PAUSE));
        records
    }

    /// Makes the next sample give every value, for a trace that has just begun.
    pub fn repeat(&mut self) {
        (self.written, self.seen) = Default::default();
    }
}
