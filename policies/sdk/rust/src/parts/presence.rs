//! Decides how long a member keeps its claim on the GPU after its work ends.

use crate::{MILLISECOND, Nanos};

/// The longest gap inside a request for which lower classes are kept back.
const REQUEST_GAP: Nanos = 20 * MILLISECOND;

#[derive(Default)]
pub struct Presence {
    pub busy: bool,
    pub in_request: bool,
    idle_since: Option<Nanos>,
    /// A bit for each of the last eight gaps, set if lingering would have bridged it.
    short_gaps: u8,
}

impl Presence {
    pub fn set_busy(&mut self, busy: bool, now: Nanos, linger: Nanos) {
        self.busy = busy;
        if !busy {
            self.idle_since = Some(now);
        } else if let Some(since) = self.idle_since.take() {
            self.short_gaps = self.short_gaps << 1 | u8::from(now - since <= linger);
        }
    }

    /// How long to wait for more work. Lingering after every request would only take time from the others.
    pub fn grace(&self, linger: Nanos) -> Nanos {
        match self.short_gaps.count_ones() {
            _ if self.in_request => REQUEST_GAP.max(linger),
            5.. => linger,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = MILLISECOND;
    const LINGER: Nanos = MS;

    fn after_gaps(gaps: &[u64]) -> Presence {
        let (mut presence, mut now) = (Presence::default(), 0);
        for gap in gaps {
            presence.set_busy(false, now, LINGER);
            now += gap * MS;
            presence.set_busy(true, now, LINGER);
        }
        presence
    }

    #[test]
    fn a_member_lingers_while_five_of_its_last_eight_gaps_were_short() {
        assert_eq!(after_gaps(&[1, 1, 1, 1]).grace(LINGER), 0);
        assert_eq!(after_gaps(&[1, 1, 2, 1, 2, 1, 2, 1]).grace(LINGER), LINGER);
        assert_eq!(after_gaps(&[1, 1, 2, 1, 2, 1, 2, 1, 2]).grace(LINGER), 0);
    }

    #[test]
    fn a_request_bridges_longer_gaps_without_any_history() {
        let presence = Presence { in_request: true, ..Presence::default() };
        assert_eq!([LINGER, 50 * MS].map(|linger| presence.grace(linger)), [20 * MS, 50 * MS]);
    }
}
