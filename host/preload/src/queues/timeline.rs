//! Places a queue's finished work in the trace, from its lengths and the times at which it was seen.

use std::sync::Arc;

use cugate_core::{Nanos, Shape};
use cugate_trace::{Record, Timing};

/// What a trace needs of a launch.
pub struct Traced {
    pub shape: Arc<Shape>,
    pub issued: Nanos,
    pub thread: u32,
}

#[derive(Default)]
pub struct Timeline {
    /// When the oldest work was last seen unfinished.
    pub unfinished_at: Nanos,
    /// Where the queue's track has got to.
    until: Nanos,
}

impl Timeline {
    /// Places work, given with its lengths, as early as it can have run. But it ends after it was last seen
    /// unfinished, and no later than `seen_at`.
    pub fn place(&mut self, client: u32, queue: u32, seen_at: Nanos, work: &[(Nanos, Option<&Traced>)]) -> Vec<Record> {
        let issued = |traced: &Option<&Traced>| traced.map_or(0, |traced| traced.issued);
        let earliest_end = work.iter().fold(self.until, |at, (length, traced)| at.max(issued(traced)) + length);
        let delayed = self.unfinished_at > earliest_end;
        let end = earliest_end.max(self.unfinished_at).min(seen_at);
        let mut left: Nanos = work.iter().map(|(length, _)| length).sum();
        let mut records = Vec::new();
        for &(length, traced) in work {
            let latest = end.saturating_sub(left);
            left -= length;
            let Some(&Traced { ref shape, issued, thread }) = traced else { continue };
            let start = self.until.max(issued).max(if delayed { latest } else { 0 }).min(seen_at);
            let (duration, shape) = (length.min(seen_at - start), shape.clone());
            self.until = start + duration;
            let timing = Timing::Estimated;
            records.push(Record::Work { client, queue, thread, shape, issued, start, duration, timing });
        }
        records
    }
}
