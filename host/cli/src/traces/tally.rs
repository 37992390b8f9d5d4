//! Sums over any number of launches, which give up precision to stay small.

use std::collections::BTreeMap;

use cugate_core::Nanos;

use super::Span;

/// The time that at least one span covers. The spans come roughly in order.
#[derive(Default)]
pub struct Cover {
    /// The end of each covered stretch, by its start. No two touch.
    recent: BTreeMap<Nanos, Nanos>,
    /// The stretches before `horizon` are forgotten, but for their sum.
    settled: Nanos,
    horizon: Nanos,
}

impl Cover {
    pub fn add(&mut self, Span { start, mut end }: Span) {
        // What comes this late is taken to overlap nothing.
        self.settled = self.horizon.min(self.settled + end.min(self.horizon).saturating_sub(start));
        let mut start = start.max(self.horizon);
        if start >= end {
            return;
        }
        while let Some((&other, &until)) = self.recent.range(..=end).next_back().filter(|(_, until)| **until >= start) {
            self.recent.remove(&other);
            (start, end) = (start.min(other), end.max(until));
        }
        self.recent.insert(start, end);
    }

    pub fn entries(&self) -> usize {
        self.recent.len()
    }

    /// Forgets the earlier half.
    pub fn shrink(&mut self) {
        for _ in 0..self.recent.len() / 2 {
            let Some((start, end)) = self.recent.pop_first() else { return };
            (self.settled, self.horizon) = (self.settled + (end - start), end);
        }
    }

    pub fn total(&self) -> Nanos {
        self.recent.iter().fold(self.settled, |sum, (start, end)| sum + (end - start))
    }
}

/// How often each duration came. It is exact until it is shrunk.
#[derive(Default)]
pub struct Spread {
    counts: BTreeMap<Nanos, u64>,
    shrinkings: u32,
}

impl Spread {
    /// The leading bits of a value that the first shrinking keeps. Each further one keeps one less.
    const BITS: u32 = 16;

    fn count(&mut self, value: Nanos, times: u64) {
        let kept = if self.shrinkings == 0 { Nanos::BITS } else { Self::BITS + 1 - self.shrinkings };
        let dropped = (Nanos::BITS - value.leading_zeros()).saturating_sub(kept);
        *self.counts.entry(value >> dropped << dropped).or_default() += times;
    }

    pub fn add(&mut self, value: Nanos) {
        self.count(value, 1);
    }

    pub fn entries(&self) -> usize {
        self.counts.len()
    }

    pub fn shrink(&mut self) {
        self.shrinkings = Self::BITS.min(self.shrinkings + 1);
        std::mem::take(&mut self.counts).into_iter().for_each(|(value, times)| self.count(value, times));
    }

    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn percentile(&self, percent: u64) -> Nanos {
        let mut left = (self.total() * percent).div_ceil(100);
        let mut is_reached = |times: u64| {
            left = left.saturating_sub(times);
            left == 0
        };
        self.counts.iter().find(|(_, times)| is_reached(**times)).map_or(0, |(value, _)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cover_is_exact_while_no_span_comes_later_than_what_it_remembers() {
        for seed in 0..50 {
            let (mut random, mut cover, mut covered) =
                (fastrand::Rng::with_seed(seed), Cover::default(), [false; 4100]);
            for step in 0..1000 {
                let start = 4 * step + random.u64(..40);
                let span = start..start + random.u64(..5);
                covered[start as usize..span.end as usize].fill(true);
                cover.add(span);
                if cover.entries() > 60 {
                    cover.shrink();
                }
            }
            assert!(cover.horizon > 0);
            assert_eq!(cover.total(), covered.iter().filter(|it| **it).count() as u64, "seed {seed}");
        }
    }

    #[test]
    fn a_late_span_counts_but_never_for_more_than_there_was_time() {
        let mut cover = Cover::default();
        [10..20, 30..40].into_iter().for_each(|span| cover.add(span));
        cover.shrink();
        cover.add(2..5);
        assert_eq!(cover.total(), 23);
        cover.add(0..25);
        assert_eq!(cover.total(), 35);
    }

    #[test]
    fn percentiles_are_exact_and_then_near() {
        let mut spread = Spread::default();
        (1..=100_000).for_each(|step| spread.add(step * 1001));
        assert_eq!([50, 99].map(|percent| spread.percentile(percent)), [50_050_000, 99_099_000]);
        (0..6).for_each(|_| spread.shrink());
        assert!(spread.entries() < 20_000 && spread.total() == 100_000);
        assert!((50_000_000..=50_050_000).contains(&spread.percentile(50)));
    }
}
