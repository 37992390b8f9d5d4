//! Learns how long the launches of one signature take, from intervals between events.

use cugate_core::{MICROSECOND, MILLISECOND, Nanos};

const KEPT: usize = 16;
/// What the pair of events adds to the interval between them.
pub const EVENT_OVERHEAD: Nanos = 4 * MICROSECOND;
/// The most that another process runs before the driver switches back.
const TIME_SLICE: Nanos = 2_300 * MICROSECOND;
/// Intervals this close, plus an eighth, count as the same.
const JITTER: Nanos = 40 * MICROSECOND;
/// A timing is due after this much of the work's own GPU time: if its length is steady, and if it varies. Each
/// stalls the GPU for about [`EVENT_OVERHEAD`].
const STEADY_PERIOD: Nanos = 10 * MILLISECOND;
const UNEVEN_PERIOD: Nanos = MILLISECOND;
/// For short work, it is due after this many launches.
const MOST_UNTIMED: Nanos = 128;

#[derive(Default)]
pub struct Durations {
    latest: [Nanos; KEPT],
    seen: usize,
}

pub struct Learned {
    /// The GPU time in the interval just added.
    pub own: Nanos,
    pub estimate: Nanos,
    /// About how many launches can go untimed before the next.
    pub untimed: u32,
    /// How many intervals it is learned from.
    pub seen: usize,
}

impl Durations {
    /// Adds an interval, measured while `peers` other processes use the GPU.
    pub fn add(&mut self, interval: Nanos, peers: u32) -> Learned {
        let interval = interval.saturating_sub(EVENT_OVERHEAD).max(MICROSECOND);
        // The first interval may include loading the code, so it only stands in until the second.
        let slot = self.seen.saturating_sub(1);
        self.latest[slot % KEPT] = interval;
        self.seen += 1;
        let mut sorted = self.latest;
        let sorted = &mut sorted[..KEPT.min(slot + 1)];
        sorted.sort_unstable();
        let (shortest, typical) = (sorted[0], sorted[(sorted.len() - 1) * 3 / 4]);
        let usual = shortest + shortest / 8 + JITTER;
        let longer_than = |bound: Nanos| sorted.iter().filter(|interval| **interval > bound).count() as Nanos;

        // Beside other processes some intervals hold their time slices, but only as many as work of this
        // length would be cut by. Steady work is measured against its shortest, and uneven work its typical.
        let (count, peers) = (sorted.len() as Nanos, Nanos::from(peers));
        let plausible = |(base, bound): &(Nanos, Nanos)| longer_than(*bound) <= 1 + 2 * count * base / TIME_SLICE;
        let foreign = [(shortest, usual), (typical, typical + TIME_SLICE / 2)].into_iter().find(plausible);
        let own = |interval: Nanos| match foreign {
            Some((base, bound)) if (bound..base * (1 + peers) + peers * TIME_SLICE).contains(&interval) => base,
            _ => interval,
        };
        // One long interval may be the launching thread being preempted. It is looked into at once, in
        // case the work has changed.
        let long = longer_than(usual);
        let counted = &sorted[..sorted.len() - usize::from(long == 1 && count > 2)];
        let estimate = counted.iter().copied().map(own).sum::<Nanos>() / counted.len() as Nanos;
        let untimed = match long {
            1 if interval > usual => UNEVEN_PERIOD / interval,
            2.. if sorted.iter().any(|&interval| own(interval) > usual) => UNEVEN_PERIOD / estimate,
            _ => STEADY_PERIOD / estimate,
        };
        Learned { own: own(interval), estimate, untimed: untimed.min(MOST_UNTIMED) as u32, seen: self.seen }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate in microseconds, and how many launches go untimed.
    fn learn(microseconds: &[Nanos], peers: u32) -> (Nanos, u32) {
        let mut durations = Durations::default();
        let learned = microseconds.iter().map(|interval| durations.add(interval * MICROSECOND + EVENT_OVERHEAD, peers));
        learned.map(|learned| (learned.estimate / MICROSECOND, learned.untimed)).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn the_first_interval_only_stands_in() {
        assert_eq!(learn(&[9000], 0), (9000, 1));
        assert_eq!(learn(&[9000, 50], 0), (50, 128));
    }

    #[test]
    fn work_of_varying_length_gets_its_mean() {
        assert_eq!(learn(&[100, 100, 900, 100, 900], 0), (500, 2));
    }

    #[test]
    fn a_lone_outlier_is_looked_into_and_left_out() {
        assert_eq!(learn(&[10, 10, 10, 4000], 0), (10, 0));
        assert_eq!(learn(&[10, 10, 10, 4000, 10], 0), (10, 128));
    }

    #[test]
    fn the_time_slices_of_peers_are_left_out() {
        assert_eq!(learn(&[1400, 1400, 3500, 3500, 1400, 3500], 1), (1400, 7));
    }

    #[test]
    fn the_time_slices_of_peers_are_left_out_of_uneven_work() {
        assert_eq!(learn(&[50, 50, 250, 250, 50, 250, 2300], 1), (183, 5));
    }

    #[test]
    fn work_that_grows_is_followed_beside_peers_too() {
        assert_eq!(learn(&[1, 1, 1, 500, 500], 1), (250, 3));
        assert_eq!(learn(&[[1; 4].as_slice(), &[500; KEPT]].concat(), 1), (500, 20));
    }
}
