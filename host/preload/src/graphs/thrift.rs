//! Bounds the time that goes into copies and twins which are soon thrown away, as when a program updates or
//! instantiates all the time. Past the bound its graphs run as they are. It bounds vain waiting too.

use cugate_core::{MILLISECOND, Nanos, SECOND};

const BURST: Nanos = 50 * MILLISECOND;
/// One part in this many of all time may be wasted: while the job is gated, and otherwise.
const GATED_PART: Nanos = 10;
const OPEN_PART: Nanos = 200;
/// A job counts as gated for this long after a gated launch of a graph.
const GATED_LATELY: Nanos = SECOND;
/// What lasts this long was no waste.
const LASTING: Nanos = 10 * SECOND;
/// After a vain wait for earlier work, no launch waits for this many times as long.
const IMPATIENCE: Nanos = 100;

#[derive(Default)]
pub struct Thrift {
    /// The waste that time has not yet made up for, as of `at`.
    wasted: Nanos,
    at: Nanos,
    gated_until: Nanos,
    impatient_until: Nanos,
}

/// The time spent on something since it was made.
pub struct Outlay {
    pub since: Nanos,
    pub spent: Nanos,
}

impl Thrift {
    fn advance(&mut self, now: Nanos) {
        let elapsed = now.saturating_sub(self.at);
        let gated = self.gated_until.saturating_sub(self.at).min(elapsed);
        self.wasted = self.wasted.saturating_sub(gated / GATED_PART + (elapsed - gated) / OPEN_PART);
        self.at += elapsed;
    }

    pub fn note_gated(&mut self, now: Nanos) {
        self.advance(now);
        self.gated_until = now + GATED_LATELY;
    }

    pub fn allows(&mut self, now: Nanos) -> bool {
        self.advance(now);
        self.wasted < BURST
    }

    pub fn may_wait(&self, now: Nanos) -> bool {
        now >= self.impatient_until
    }

    pub fn waited_in_vain(&mut self, now: Nanos, time: Nanos) {
        self.impatient_until = now + IMPATIENCE * time;
    }

    /// The thing is thrown away, and the outlay starts afresh.
    pub fn write_off(&mut self, now: Nanos, outlay: &mut Outlay) {
        let Outlay { since, spent } = std::mem::replace(outlay, Outlay { since: now, spent: 0 });
        self.advance(now);
        if now < since + LASTING {
            self.wasted = (self.wasted + spent).min(BURST + spent.max(BURST));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The part of 100 s that goes into copies of 1 ms, each thrown away after `life`.
    fn wasted(life: Nanos, gated: bool) -> f64 {
        let (mut thrift, mut now, mut spent) = (Thrift::default(), 0, 0);
        while now < 100 * SECOND {
            if gated {
                thrift.note_gated(now);
            }
            let mut outlay = Outlay { since: now, spent: if thrift.allows(now) { MILLISECOND } else { 0 } };
            (now, spent) = (now + outlay.spent + life, spent + outlay.spent);
            thrift.write_off(now, &mut outlay);
        }
        spent as f64 / now as f64
    }

    #[test]
    fn constant_change_costs_a_bounded_part_of_the_time() {
        assert!((0.005..0.006).contains(&wasted(MILLISECOND / 10, false)));
        assert!((0.1..0.101).contains(&wasted(MILLISECOND / 10, true)));
    }

    #[test]
    fn what_lasted_is_no_waste() {
        let mut thrift = Thrift::default();
        (0..1000).for_each(|_| thrift.write_off(LASTING, &mut Outlay { since: 0, spent: BURST }));
        assert!(thrift.allows(LASTING));
    }
}
