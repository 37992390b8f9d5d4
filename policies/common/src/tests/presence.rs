use cugate_sdk::Nanos;

use super::MS;
use crate::presence::Presence;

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
    let mut presence = Presence::default();
    presence.in_request = true;
    assert_eq!([LINGER, 50 * MS].map(|linger| presence.grace(linger)), [20 * MS, 50 * MS]);
}
