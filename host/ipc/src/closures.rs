//! The latest spans in which a client's gate was shut. A graph that stopped at a gate was not running meanwhile.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use cugate_core::Nanos;

const KEPT: usize = 1024;

/// The scheduler writes it, and the client reads it.
#[repr(C)]
pub struct Closures {
    /// Odd while the gate is shut.
    changes: AtomicU64,
    /// The time of each change, by its number modulo the length.
    times: [AtomicU64; KEPT],
}

impl Closures {
    pub fn note(&self, now: Nanos, shut: bool) {
        let changes = self.changes.load(Relaxed);
        if changes % 2 != u64::from(shut) {
            self.times[changes as usize % KEPT].store(now, Relaxed);
            self.changes.store(changes.wrapping_add(1), Release);
        }
    }

    /// The parts of the spans that lie before `end`, newest first.
    fn before(&self, end: Nanos) -> impl Iterator<Item = Range<Nanos>> {
        let changes = self.changes.load(Acquire);
        let time = move |change| if change < changes { self.times[change as usize % KEPT].load(Relaxed) } else { end };
        let spans = (0..changes.div_ceil(2)).rev().take(KEPT / 2 - 1);
        spans.map(move |span| time(2 * span)..time(2 * span + 1).min(end)).filter(|span| !span.is_empty())
    }

    /// How often the gate was shut during a span, and for how long in all.
    pub fn within(&self, during: Range<Nanos>) -> (u64, Nanos) {
        let spans = self.before(during.end).take_while(|span| span.end > during.start);
        spans.fold((0, 0), |(count, sum), span| (count + 1, sum + span.end - span.start.max(during.start)))
    }

    /// The last moment with the gate open, from which it was then open for `open_time` until `end`.
    pub fn rewind(&self, end: Nanos, open_time: Nanos) -> Nanos {
        let mut moment = end.saturating_sub(open_time);
        for span in self.before(end) {
            if span.end < moment {
                break;
            }
            moment = moment.saturating_sub(span.end - span.start);
        }
        moment
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::SharedPage;

    #[test]
    fn time_is_counted_around_the_spans() {
        let (page, _) = SharedPage::create("test").unwrap();
        let closures = &page.closures;
        for (at, shut) in [(5, false), (10, true), (12, true), (20, false), (30, true), (35, false), (50, true)] {
            closures.note(at, shut);
        }
        assert_eq!([0..10, 0..60, 15..32, 20..30].map(|span| closures.within(span)), [(0, 0), (3, 25), (2, 7), (0, 0)]);
        assert_eq!([0, 10, 16, 28].map(|open_time| closures.rewind(60, open_time)), [50, 40, 29, 7]);
    }

    #[test]
    fn the_oldest_spans_are_forgotten() {
        let (page, _) = SharedPage::create("test").unwrap();
        (0..10_000).for_each(|at| page.closures.note(at, at % 2 == 0));
        assert_eq!(page.closures.within(9_000..10_000), (500, 500));
        assert_eq!(page.closures.within(0..10_000).0, KEPT as u64 / 2 - 1);
    }
}
