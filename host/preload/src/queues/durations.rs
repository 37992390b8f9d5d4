//! Learns how long the launches of one signature take, from intervals between events.

use cugate_core::{MICROSECOND, MILLISECOND, Nanos};

use crate::device::context::EVENT_OVERHEAD;

const KEPT: usize = 16;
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

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    interval: Nanos,
    /// How many other processes may have had time slices in it.
    rivals: Nanos,
}

impl Reading {
    /// Whether it can be work of this length, and time slices.
    fn may_hide(self, length: Nanos) -> bool {
        (length..length * (1 + self.rivals) + self.rivals * TIME_SLICE).contains(&self.interval)
    }
}

/// The longest interval that counts as the same as this one.
pub fn like(interval: Nanos) -> Nanos {
    interval + interval / 8 + JITTER
}

#[derive(Default)]
pub struct Durations {
    latest: [Reading; KEPT],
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
    /// Adds an interval, in which `rivals` other processes may have run.
    pub fn add(&mut self, interval: Nanos, rivals: u32) -> Learned {
        let interval = interval.saturating_sub(EVENT_OVERHEAD).max(MICROSECOND);
        let reading = Reading { interval, rivals: rivals.into() };
        // The first interval may include loading the code, so it only stands in until the second.
        let slot = self.seen.saturating_sub(1);
        self.latest[slot % KEPT] = reading;
        self.seen += 1;
        let mut sorted = self.latest;
        let sorted = &mut sorted[..KEPT.min(slot + 1)];
        sorted.sort_unstable();
        let (shortest, typical) = (sorted[0].interval, sorted[(sorted.len() - 1) * 3 / 4].interval);
        let (count, usual) = (sorted.len() as Nanos, like(shortest));
        let longer_than = |bound: Nanos| sorted.iter().filter(|reading| reading.interval > bound).count() as Nanos;

        // An interval beside rivals is measured against the longest undisturbed one that it can hide. Without any,
        // it holds time slices only if no more are long than work of this length would be cut by. Steady work is
        // then measured against its shortest, and uneven work its typical.
        let plausible = |(base, bound): &(Nanos, Nanos)| longer_than(*bound) <= 1 + 2 * count * base / TIME_SLICE;
        let guess = [(shortest, usual), (typical, typical + TIME_SLICE / 2)].into_iter().find(plausible);
        let own = |reading: &Reading| {
            let mut undisturbed = sorted.iter().rev().filter(|other| other.rivals == 0).map(|other| other.interval);
            let known = undisturbed.find(|&length| length <= like(reading.interval)).map(|base| (base, like(base)));
            match known.or(guess) {
                Some((base, bound)) if reading.interval >= bound && reading.may_hide(base) => base,
                _ => reading.interval,
            }
        };
        // One long interval may be the launching thread being preempted. It is looked into at once, in
        // case the work has changed.
        let long = longer_than(usual);
        let counted = &sorted[..sorted.len() - usize::from(long == 1 && count > 2)];
        let estimate = counted.iter().map(own).sum::<Nanos>() / counted.len() as Nanos;
        let untimed = match long {
            1 if interval > usual => UNEVEN_PERIOD / interval,
            2.. if sorted.iter().any(|reading| own(reading) > usual) => UNEVEN_PERIOD / estimate,
            _ => STEADY_PERIOD / estimate,
        };
        Learned { own: own(&reading), estimate, untimed: untimed.min(MOST_UNTIMED) as u32, seen: self.seen }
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
    fn long_work_of_several_lengths_is_measured_against_undisturbed_intervals() {
        let mut durations = Durations::default();
        let mut own =
            |microseconds: Nanos, rivals| durations.add(microseconds * MICROSECOND + EVENT_OVERHEAD, rivals).own;
        assert_eq!([1000, 1000, 3000, 6000].map(|length| own(length, 0) / MICROSECOND), [1000, 1000, 3000, 6000]);
        assert_eq!([8100, 5100, 5900, 1000].map(|length| own(length, 1) / MICROSECOND), [6000, 3000, 5900, 1000]);
    }

    #[test]
    fn work_that_grows_is_followed_beside_peers_too() {
        assert_eq!(learn(&[1, 1, 1, 500, 500], 1), (250, 3));
        assert_eq!(learn(&[[1; 4].as_slice(), &[500; KEPT]].concat(), 1), (500, 20));
    }
}
