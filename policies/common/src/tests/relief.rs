use std::collections::BTreeSet;

use super::MS;
use crate::relief::{Account, Relief};

/// Class 1 has kept class 0 back since `kept_at`, and a period of 1 s has come to the time of its piece of 50 ms.
fn at_the_end_of_a_period(kept_at: u64, used: u64) -> (Relief, Account) {
    let (mut relief, mut account) = (Relief::new(0.05, 1000 * MS), Account::default());
    assert_eq!(relief.due(0, &BTreeSet::from([0, 1])), Some(950 * MS));
    account.set_kept(true, kept_at * MS);
    account.used = used * MS;
    relief.timer(950 * MS, [(0, &mut account)].into_iter());
    (relief, account)
}

#[test]
fn a_starved_class_gets_what_it_lacks_when_higher_work_ends() {
    let (mut relief, _) = at_the_end_of_a_period(0, 20);
    assert_eq!(relief.rank(), None);
    relief.boundary(1, 960 * MS);
    assert_eq!((relief.rank(), relief.due(960 * MS, &BTreeSet::from([0, 1]))), (Some(0), Some(990 * MS)));
    assert_eq!(relief.due(970 * MS, &BTreeSet::from([1])), Some(972 * MS), "an idle class loses its piece");
}

#[test]
fn a_class_that_had_its_share_or_waited_briefly_gets_nothing() {
    for (kept_at, used) in [(0, 46), (500, 0)] {
        let (mut relief, _) = at_the_end_of_a_period(kept_at, used);
        relief.boundary(1, 960 * MS);
        assert_eq!(relief.rank(), None);
    }
}

#[test]
fn the_time_kept_back_adds_up_over_periods() {
    let (_, mut account) = at_the_end_of_a_period(100, 0);
    assert_eq!(account.kept_in_all(960 * MS), 860 * MS);
    account.set_kept(false, 1000 * MS);
    assert_eq!(account.kept_in_all(2000 * MS), 900 * MS);
}

#[test]
fn nothing_is_timed_without_a_share_or_a_rival() {
    assert_eq!(Relief::new(0.0, 1000 * MS).due(0, &BTreeSet::from([0, 1])), None);
    assert_eq!(Relief::new(0.05, 1000 * MS).due(0, &BTreeSet::from([1])), None);
}
