use cugate_sdk::parts::{Alarms, FIRST_TOKEN, Id, Timer};
use cugate_sdk::{SECOND, host};

use crate::{MS, Rig};

/// With the alarms that have rung, each with the millisecond at which it did.
type Noted = (Alarms, Vec<(Id, u64)>);

fn alarms() -> Rig<Noted> {
    Rig::new(
        |_| Noted::default(),
        |(alarms, rung), token| rung.extend(alarms.take(token).iter().map(|&id| (id, (host::now() - SECOND) / MS))),
    )
}

fn set(rig: &mut Rig<Noted>, id: Id, millisecond: Option<u64>) {
    rig.with(|(alarms, _)| alarms.set(id, millisecond.map(|due| SECOND + due * MS)));
}

fn rung(rig: &mut Rig<Noted>, milliseconds: u64) -> Vec<(Id, u64)> {
    rig.host.advance(milliseconds * MS);
    rig.with(|(_, rung)| std::mem::take(rung))
}

#[test]
fn each_alarm_rings_once_at_the_time_last_set() {
    let mut rig = alarms();
    for (id, due) in [(1, Some(5)), (2, Some(9)), (3, Some(7)), (4, Some(7)), (1, Some(8)), (2, Some(3)), (4, None)] {
        set(&mut rig, id, due);
    }
    assert_eq!(rig.host.timers(), 1);
    assert_eq!(rung(&mut rig, 20), [(2, 3), (3, 7), (1, 8)]);
    assert_eq!(rig.host.timers(), 0);
}

#[test]
fn the_timer_is_not_moved_for_a_cleared_alarm_and_is_cancelled_with_the_last() {
    let mut rig = alarms();
    set(&mut rig, 1, Some(1));
    let calls = rig.host.host_calls();
    set(&mut rig, 2, Some(5));
    set(&mut rig, 1, None);
    assert_eq!(rig.host.host_calls(), calls);
    assert_eq!(rung(&mut rig, 4), []);
    assert_eq!(rig.host.timers(), 1);
    set(&mut rig, 2, None);
    assert_eq!(rig.host.timers(), 0);
}

#[test]
fn another_timer_s_token_rings_nothing() {
    let mut rig = alarms();
    set(&mut rig, 1, Some(0));
    assert_eq!(rig.with(|(alarms, _)| [0, FIRST_TOKEN - 1].map(|token| alarms.take(token).len())), [0, 0]);
    assert_eq!(rung(&mut rig, 1), [(1, 0)]);
}

#[test]
fn timers_have_tokens_of_their_own_and_the_older_fires_first() {
    let mut rig = Rig::<([Timer; 2], Vec<usize>)>::new(
        |_| Default::default(),
        |(timers, fired), token| fired.extend((0..2).filter(|&at| timers[at].fired(token))),
    );
    rig.with(|(timers, _)| timers.iter_mut().rev().for_each(|timer| timer.set(Some(2 * SECOND))));
    rig.host.advance(SECOND);
    assert_eq!(rig.with(|(timers, fired)| (fired.clone(), timers[0].due())), (vec![0, 1], None));
}
