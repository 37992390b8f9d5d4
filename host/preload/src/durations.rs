//! Learns how long one kind of work takes, from intervals between events.

use cugate_core::{MICROSECOND, Nanos};

const KEPT: usize = 8;
/// What the pair of events adds to the interval between them.
const EVENT_OVERHEAD: Nanos = 3 * MICROSECOND;
/// The most that another process runs before the driver switches back.
const TIME_SLICE: Nanos = 2_300 * MICROSECOND;
/// Less than this over the shortest interval is taken for the work's own variation.
const JITTER: Nanos = 150 * MICROSECOND;

#[derive(Default)]
pub struct Durations {
    latest: [Nanos; KEPT],
    seen: usize,
    /// The shortest so far, relaxed a little with each interval so that work that slows is followed.
    floor: Nanos,
}

impl Durations {
    /// Adds an interval, measured while `peers` other processes use the GPU, and gives the GPU time in it.
    pub fn add(&mut self, interval: Nanos, peers: u32) -> Nanos {
        let interval = interval.saturating_sub(EVENT_OVERHEAD).max(MICROSECOND);
        // The first interval may include loading the code, so it only stands in until the second.
        let slot = self.seen.saturating_sub(1);
        self.floor = if slot == 0 { interval } else { interval.min(self.floor + self.floor / 256 + 1) };
        let peers = Nanos::from(peers);
        let sliced = self.floor + self.floor / 8 + JITTER..self.floor * (1 + peers) + peers * TIME_SLICE;
        let own = if sliced.contains(&interval) { self.floor } else { interval };
        self.latest[slot % KEPT] = own;
        self.seen += 1;
        own
    }

    /// The mean of the latest, without a lone outlier, such as the launching thread being preempted.
    pub fn estimate(&self) -> Nanos {
        let latest = &self.latest[..self.seen.saturating_sub(1).clamp(1, KEPT)];
        let (sum, count) = (latest.iter().sum::<Nanos>(), latest.len() as Nanos);
        let longest = latest.iter().copied().max().unwrap_or(0);
        if count > 2 && longest > sum - longest { (sum - longest) / (count - 1) } else { sum / count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learn(microseconds: &[Nanos], peers: u32) -> Nanos {
        let mut durations = Durations::default();
        for interval in microseconds {
            durations.add(interval * MICROSECOND + EVENT_OVERHEAD, peers);
        }
        durations.estimate() / MICROSECOND
    }

    #[test]
    fn the_first_interval_only_stands_in() {
        assert_eq!(learn(&[9000], 0), 9000);
        assert_eq!(learn(&[9000, 50], 0), 50);
    }

    #[test]
    fn work_of_varying_length_gets_its_mean() {
        assert_eq!(learn(&[100, 100, 900, 100, 900], 0), 500);
    }

    #[test]
    fn a_lone_outlier_is_left_out() {
        assert_eq!(learn(&[10, 10, 10, 4000, 10], 0), 10);
    }

    #[test]
    fn the_time_slices_of_peers_are_left_out() {
        assert!((1400..1420).contains(&learn(&[1400, 1400, 3500, 3500, 1400, 3500], 1)));
    }
}
