use super::MS;
use crate::{Alarms, Id, Token, fake, host};

/// The alarms that ring within the time, each with the millisecond at which it does.
fn rung(alarms: &mut Alarms, milliseconds: u64) -> Vec<(Id, u64)> {
    let mut rung = Vec::new();
    fake::pass(milliseconds * MS, |token| rung.extend(alarms.take(token).iter().map(|&id| (id, host::now() / MS))));
    rung
}

#[test]
fn each_alarm_rings_once_at_the_time_last_set() {
    let mut alarms = Alarms::new(Token::Held);
    for (id, due) in [(1, Some(5)), (2, Some(9)), (3, Some(7)), (4, Some(7)), (1, Some(8)), (2, Some(3)), (4, None)] {
        alarms.set(id, due.map(|due| due * MS));
    }
    assert_eq!(fake::timers(), 1);
    assert_eq!(rung(&mut alarms, 20), [(2, 3), (3, 7), (1, 8)]);
    assert_eq!(fake::timers(), 0);
}

#[test]
fn the_timer_is_not_moved_for_a_cleared_alarm_and_is_cancelled_with_the_last() {
    let mut alarms = Alarms::new(Token::Held);
    alarms.set(1, Some(MS));
    fake::calls();
    alarms.set(2, Some(5 * MS));
    alarms.set(1, None);
    assert_eq!(fake::calls(), 0);
    assert_eq!(rung(&mut alarms, 4), []);
    assert_eq!(fake::timers(), 1);
    alarms.set(2, None);
    assert_eq!(fake::timers(), 0);
}

#[test]
fn another_timer_s_token_rings_nothing() {
    let mut alarms = Alarms::new(Token::Held);
    alarms.set(1, Some(0));
    assert_eq!(alarms.take(Token::Turn as u32), []);
    assert_eq!(alarms.take(Token::Held as u32), [1]);
}
