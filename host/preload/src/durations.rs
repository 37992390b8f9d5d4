//! Learns how long one kind of work takes, from intervals between events.

use cugate_core::{MICROSECOND, Nanos};

const KEPT: usize = 16;
/// What the pair of events adds to the interval between them.
const EVENT_OVERHEAD: Nanos = 4 * MICROSECOND;
/// The most that another process runs before the driver switches back.
const TIME_SLICE: Nanos = 2_300 * MICROSECOND;
/// Intervals this close, plus an eighth, count as the same.
const JITTER: Nanos = 40 * MICROSECOND;

#[derive(Default)]
pub struct Durations {
    latest: [Nanos; KEPT],
    seen: usize,
}

pub struct Learned {
    /// The GPU time in the interval just added.
    pub own: Nanos,
    pub estimate: Nanos,
    /// Its length varies, so the estimate is a poor charge for any one launch.
    pub erratic: bool,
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
        let erratic = if long == 1 { interval > usual } else { sorted.iter().any(|&interval| own(interval) > usual) };
        Learned { own: own(interval), estimate, erratic }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate in microseconds, and whether it is erratic.
    fn learn(microseconds: &[Nanos], peers: u32) -> (Nanos, bool) {
        let mut durations = Durations::default();
        let learned = microseconds.iter().map(|interval| durations.add(interval * MICROSECOND + EVENT_OVERHEAD, peers));
        learned.map(|learned| (learned.estimate / MICROSECOND, learned.erratic)).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn the_first_interval_only_stands_in() {
        assert_eq!(learn(&[9000], 0), (9000, false));
        assert_eq!(learn(&[9000, 50], 0), (50, false));
    }

    #[test]
    fn work_of_varying_length_gets_its_mean() {
        assert_eq!(learn(&[100, 100, 900, 100, 900], 0), (500, true));
    }

    #[test]
    fn a_lone_outlier_is_looked_into_and_left_out() {
        assert_eq!(learn(&[10, 10, 10, 4000], 0), (10, true));
        assert_eq!(learn(&[10, 10, 10, 4000, 10], 0), (10, false));
    }

    #[test]
    fn the_time_slices_of_peers_are_left_out() {
        assert_eq!(learn(&[1400, 1400, 3500, 3500, 1400, 3500], 1), (1400, false));
    }

    #[test]
    fn the_time_slices_of_peers_are_left_out_of_uneven_work() {
        assert_eq!(learn(&[50, 50, 250, 250, 50, 250, 2300], 1), (183, true));
    }

    #[test]
    fn work_that_grows_is_followed_beside_peers_too() {
        assert_eq!(learn(&[1, 1, 1, 500, 500], 1), (250, true));
        assert_eq!(learn(&[[1; 4].as_slice(), &[500; KEPT]].concat(), 1), (500, false));
    }
}
