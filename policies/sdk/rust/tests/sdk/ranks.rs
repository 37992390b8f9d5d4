//! Classes, and the turns within one.

use cugate_sdk::Mode::{self, Closed, Gated, Open};
use cugate_sdk::Nanos;
use cugate_sdk::parts::{Id, Members, Rank, Ranks, Tuning};

use crate::{MS, Rig};

const TUNING: Tuning =
    Tuning { turn: 10 * MS, mps_turn: 0, well_used: 0.75, linger: 0, min_share: 0.0, period: 1000 * MS };

/// Members 1 to 3 with these ranks and weights, of which `busy` have work.
fn ranks(tuning: Tuning, members: [(Rank, u32); 3], busy: &[Id]) -> Rig<Ranks> {
    let mut rig = Rig::new(|setup| Ranks::new(setup, Members::Jobs, tuning), Ranks::timer);
    (1..).zip(members).for_each(|(id, (rank, weight))| rig.with(|ranks| ranks.put(id, rank, weight)));
    busy.iter().for_each(|&id| rig.with(|ranks| ranks.set_busy(id, true)));
    rig
}

fn modes(rig: &Rig<Ranks>) -> [Mode; 3] {
    [1, 2, 3].map(|job| rig.host.mode(job))
}

/// For how many of the milliseconds each member may run. It uses `usage` of the GPU in each.
fn run(rig: &mut Rig<Ranks>, milliseconds: u32, usage: [Nanos; 3]) -> [u32; 3] {
    let mut open = [0; 3];
    for _ in 0..milliseconds {
        let modes = modes(rig);
        rig.host.advance(MS);
        for at in (0..3).filter(|&at| modes[at] != Closed) {
            open[at] += 1;
            rig.with(|ranks| ranks.charge(at as Id + 1, usage[at], 10));
        }
    }
    open
}

#[test]
fn the_highest_class_with_work_runs_and_only_the_top_is_open() {
    let mut rig = ranks(TUNING, [(2, 1), (1, 1), (0, 1)], &[1, 2, 3]);
    assert_eq!(modes(&rig), [Open, Closed, Closed]);
    rig.with(|ranks| ranks.set_busy(1, false));
    assert_eq!(modes(&rig), [Open, Gated, Closed]);
    rig.with(|ranks| ranks.set_busy(2, false));
    assert_eq!((modes(&rig), rig.host.timers()), ([Open, Closed, Gated], 0));
    rig.with(|ranks| ranks.remove(1));
    assert_eq!(modes(&rig)[1..], [Open, Gated]);
    rig.with(|ranks| ranks.set_rank(3, 5));
    assert_eq!(modes(&rig)[1..], [Closed, Open]);
}

#[test]
fn a_class_takes_turns_by_weight() {
    let mut rig = ranks(TUNING, [(1, 1), (0, 100), (0, 300)], &[2, 3]);
    let [_, light, heavy] = run(&mut rig, 4000, [0, MS, MS]);
    assert_eq!(light + heavy, 4000, "one runs at a time");
    assert!(light.abs_diff(4000 / 4) <= 10, "{light}");
}

#[test]
fn a_member_that_was_idle_is_owed_only_its_credit() {
    let mut rig = ranks(TUNING, [(1, 1), (0, 1), (0, 1)], &[2]);
    run(&mut rig, 2000, [0, MS, MS]);
    rig.with(|ranks| ranks.set_busy(3, true));
    assert_eq!(modes(&rig)[1..], [Closed, Gated]);
    let [_, old, new] = run(&mut rig, 1000, [0, MS, MS]);
    assert!((40..=60).contains(&(new - old)), "{old} and {new}");
}

#[test]
fn a_member_that_finishes_little_or_nothing_rides_beside_the_holder() {
    for usage in [0, MS / 100] {
        let mut rig = ranks(TUNING, [(1, 1), (0, 1), (0, 1)], &[2, 3]);
        assert!(run(&mut rig, 30, [0, usage, MS])[2] > 0);
        let [_, rider, holder] = run(&mut rig, 1000, [0, usage, MS]);
        assert_eq!([rider, holder], [1000, 1000]);
    }
}

#[test]
fn a_request_keeps_lower_classes_closed_through_a_gap_but_not_for_good() {
    let mut rig = ranks(TUNING, [(1, 1), (0, 1), (0, 1)], &[2]);
    rig.with(|ranks| ranks.hint(1, "request", "begin"));
    rig.host.advance(20 * MS - 1);
    assert_eq!(rig.host.mode(2), Closed);
    rig.host.advance(1);
    assert_eq!((rig.host.mode(2), rig.host.timers()), (Gated, 0));
}

#[test]
fn starved_classes_take_the_minimum_share_in_turn() {
    let mut rig = ranks(Tuning { min_share: 0.05, ..TUNING }, [(2, 1), (1, 1), (0, 1)], &[1, 2, 3]);
    assert_eq!(run(&mut rig, 2200, [MS; 3]), [2100, 50, 50]);
}

#[test]
fn new_classes_do_not_take_every_minimum_share() {
    let mut rig = ranks(Tuning { min_share: 0.05, ..TUNING }, [(2, 1), (1, 1), (0, 1)], &[1, 3]);
    let mut lowest = 0;
    for _ in 0..6 {
        rig.host.advance(100 * MS);
        rig.with(|ranks| ranks.remove(2));
        rig.with(|ranks| ranks.put(2, 1, 1));
        rig.with(|ranks| ranks.set_busy(2, true));
        lowest += run(&mut rig, 950, [MS; 3])[2];
    }
    assert!(lowest >= 150, "{lowest}");
}

#[test]
fn the_open_clock_stops_while_a_class_is_kept_back() {
    let mut rig = ranks(TUNING, [(1, 1), (0, 1), (0, 1)], &[1, 2]);
    let before = [1, 2].map(|id| rig.with(|ranks| ranks.open_clock(id)));
    rig.host.advance(30 * MS);
    rig.with(|ranks| ranks.set_busy(1, false));
    rig.host.advance(5 * MS);
    assert_eq!(
        [rig.with(|ranks| ranks.open_clock(1)) - before[0], rig.with(|ranks| ranks.open_clock(2)) - before[1]],
        [35 * MS, 5 * MS]
    );
}
