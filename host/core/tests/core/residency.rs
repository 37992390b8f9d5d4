//! Moves and waits for room, with clients that do as they are told.

use std::collections::{BTreeMap, BTreeSet};

use cugate_core::residency::{Direction, Footprint, Lodging, Moved, Obstacle, Terms};
use cugate_core::*;

use crate::rig::{MAX_HOLD, Rig, policy};

const SIZE: u64 = 8;
const TOOK: Nanos = 20 * MILLISECOND;
const LONGEST: Nanos = 12 * MAX_HOLD;

/// A swappable job with one client, both with its id.
#[derive(Default)]
struct Resident {
    is_out: bool,
    terms: Terms,
    obeyed: u32,
    stopped: bool,
    waiting_since: Option<Nanos>,
}

struct Card {
    rig: Rig,
    residents: BTreeMap<JobId, Resident>,
    notices: Vec<Notice>,
}

impl Card {
    fn new(policy: Box<dyn Policy>, swap_space: u64, jobs: u32) -> Self {
        let rig = Rig::under(Rules { max_hold: MAX_HOLD, swap_space, ..Rules::default() }, policy);
        let mut card = Self { rig, residents: BTreeMap::new(), notices: Vec::new() };
        (1..=jobs).for_each(|id| card.join(id));
        card
    }

    fn join(&mut self, id: JobId) {
        self.residents.insert(id, Resident::default());
        self.rig.simple_job(id, 0);
        self.report(id);
    }

    fn report(&mut self, id: JobId) {
        let Resident { is_out, terms, waiting_since, .. } = self.residents[&id];
        let off_card = u64::from(is_out) * SIZE;
        let footprint = Some(Footprint { on_card: SIZE - off_card, off_card, host: off_card });
        let wants = waiting_since.map(|_| 0);
        let lodging = Lodging { footprint, wants, refusals: terms.refusals, returning: false, free: Some(SIZE) };
        self.rig.send(Event::Lodging(id, lodging));
        self.listen();
    }

    fn listen(&mut self) {
        for (at, decision) in std::mem::take(&mut self.rig.decisions) {
            match decision {
                Decision::Terms { client, terms } => {
                    let Some(resident) = self.residents.get_mut(&client) else { continue };
                    let before = std::mem::replace(&mut resident.terms, terms);
                    let is_over = !terms.waits || terms.parked || terms.refusals != before.refusals;
                    let ended = resident.waiting_since.take_if(|_| is_over);
                    assert!(ended.is_none_or(|since| at - since <= LONGEST), "a wait outlasted the watchdog");
                }
                Decision::ClientMode { client, stopped, .. } => {
                    self.residents.entry(client).and_modify(|resident| resident.stopped = stopped);
                }
                Decision::Notice(notice) => self.notices.push(notice),
                Decision::QueueMode { .. } | Decision::Release { .. } => {}
            }
        }
    }

    fn wait(&mut self, time: Nanos) {
        self.rig.wait(time);
        self.listen();
    }

    fn want(&mut self, id: JobId) {
        let (now, resident) = (self.rig.now, self.residents.get_mut(&id).unwrap());
        if resident.is_out && resident.terms.waits && !resident.terms.parked {
            resident.waiting_since.get_or_insert(now);
        }
        self.report(id);
    }

    /// Carries out the latest order, if there is a new one.
    fn obey(&mut self, id: JobId) {
        let resident = self.residents.get_mut(&id).unwrap();
        let Terms { order, direction, host_room, .. } = resident.terms;
        if std::mem::replace(&mut resident.obeyed, order) == order {
            return;
        }
        assert!(!resident.stopped, "its work could not finish for the move");
        let obstacle = (direction == Direction::Out && host_room < SIZE).then_some(Obstacle::SwapSpace);
        resident.is_out = direction == Direction::Out && obstacle.is_none();
        resident.waiting_since.take_if(|_| !resident.is_out);
        self.report(id);
        self.rig.send(Event::Moved(id, Moved { order, direction, bytes: SIZE, took: TOOK, obstacle }));
        self.listen();
    }

    fn act(&mut self, action: &str, job: JobId) {
        self.rig.send(Event::Hint { job, key: action.into(), value: String::new() });
        self.listen();
        self.obey(job);
    }

    fn watchdog_hits(&self) -> usize {
        self.notices.iter().filter(|notice| matches!(notice, Notice::Exempted { .. })).count()
    }
}

/// Does what each hint says.
fn obedient() -> Box<dyn Policy> {
    policy("obedient", |hook, actions| {
        match hook {
            Hook::JobJoined(_) => actions.push(Action::Manage),
            Hook::Hint { job, key: "evict", .. } => actions.push(Action::Evict(job)),
            Hook::Hint { job, key: "restore", .. } => actions.push(Action::Restore(job)),
            _ => {}
        }
        Ok(true)
    })
}

/// It also checks that moves begin and end in turn. It never traps, so that one instance hears all.
fn erratic(seed: u64) -> Box<dyn Policy> {
    let (mut random, mut moving) = (fastrand::Rng::with_seed(seed), BTreeSet::new());
    policy("erratic", move |hook, actions| {
        match hook {
            Hook::MoveBegan { job, .. } => assert!(moving.insert(job), "a move began twice"),
            Hook::MoveEnded { job, .. } => assert!(moving.remove(&job), "a move ended that had not begun"),
            Hook::JobLeft(job) => drop(moving.remove(&job)),
            _ => {}
        }
        while random.u8(..5) < 2 {
            let job = random.u32(..5);
            let close = Action::SetJobMode(job, Mode::Closed);
            actions.extend(random.choice([
                Action::Manage,
                Action::Evict(job),
                Action::Restore(job),
                Action::Refuse(job),
                close,
            ]));
        }
        Ok(true)
    })
}

#[test]
fn under_any_policy_waits_end_moves_can_finish_and_the_swap_space_holds() {
    let mut most_out = 0;
    for seed in 0..300 {
        let (mut random, mut card) = (fastrand::Rng::with_seed(seed), Card::new(erratic(seed), 2 * SIZE, 3));
        for _ in 0..200 {
            let id = random.u32(1..=3);
            match random.u8(..20) {
                0..8 => card.obey(id),
                8..12 => card.want(id),
                12..16 => card.wait(random.u64(..LONGEST / 3)),
                16 => card.rig.send(Event::ByHand(id, if random.bool() { Direction::In } else { Direction::Out })),
                17 => card.rig.send(Event::Busy(id)),
                18 => card.rig.install(erratic(random.u64(..))).unwrap(),
                _ => {
                    card.rig.send(Event::ClientLeft(id));
                    card.listen();
                    card.join(id);
                }
            }
            card.listen();
            let mut waits = card.residents.values().filter_map(|resident| resident.waiting_since);
            assert!(waits.all(|since| card.rig.now - since <= LONGEST), "seed {seed}");
            most_out = card.residents.values().filter(|resident| resident.is_out).count().max(most_out);
        }
    }
    assert_eq!(most_out, 2);
}

#[test]
fn short_stays_are_thrashing_only_if_nobody_needed_the_room_or_the_job_wants_it_straight_back() {
    for (is_needed, returns_at_once, stay, hits) in
        [(true, false, 0, 0), (true, true, 0, 1), (false, false, 0, 1), (false, true, 3 * TOOK, 0)]
    {
        let mut card = Card::new(obedient(), u64::MAX, 2);
        card.act("evict", 2);
        if is_needed {
            card.want(2);
        }
        for _ in 0..8 {
            card.act("evict", 1);
            card.wait(if returns_at_once { 0 } else { TOOK });
            card.want(1);
            card.act("restore", 1);
            card.wait(stay);
        }
        assert_eq!(card.watchdog_hits(), hits, "{is_needed} {returns_at_once} {stay}");
    }
}

#[test]
fn a_job_that_is_overruled_for_cannot_be_evicted_and_one_evicted_by_hand_cannot_be_restored() {
    let mut card = Card::new(obedient(), u64::MAX, 2);
    card.act("evict", 1);
    card.want(1);
    card.wait(LONGEST - 1);
    assert_eq!(card.watchdog_hits(), 0);
    card.wait(1);
    card.act("restore", 1);
    card.act("evict", 1);
    assert_eq!((card.watchdog_hits(), card.residents[&1].is_out), (1, false));

    card.rig.send(Event::ByHand(2, Direction::Out));
    card.act("nothing", 2);
    card.act("restore", 2);
    assert!(card.residents[&2].is_out);
}

#[test]
fn a_hopeless_wait_is_refused_soon_however_others_come_and_go_but_not_while_one_returns_by_itself() {
    let mut card = Card::new(obedient(), u64::MAX, 2);
    let lodging = |off_card, wants, returning| {
        let footprint = Some(Footprint { off_card, ..Footprint::default() });
        Lodging { footprint, wants, returning, free: Some(0), ..Lodging::default() }
    };
    card.rig.send(Event::Lodging(1, lodging(SIZE, None, true)));
    card.rig.send(Event::Lodging(2, lodging(0, Some(SIZE), false)));
    card.wait(LONGEST / 2);
    assert_eq!(card.residents[&2].terms.refusals, 0);
    card.rig.send(Event::Lodging(1, lodging(SIZE, None, false)));
    card.wait(100 * MILLISECOND);
    assert_eq!(card.residents[&2].terms.refusals, 1);

    let mut card =
        Card { rig: Rig::under(Rules::default(), obedient()), residents: BTreeMap::new(), notices: Vec::new() };
    card.join(1);
    card.rig.send(Event::Lodging(1, lodging(0, Some(SIZE), false)));
    for _ in 0..4 {
        card.rig.simple_job(2, 0);
        card.rig.send(Event::ClientLeft(2));
        assert_eq!(card.residents[&1].terms.refusals, 0);
        card.wait(SECOND / 2);
    }
    assert_eq!(card.residents[&1].terms.refusals, 1);
}

#[test]
fn only_those_who_wait_for_room_are_told_of_an_eviction_and_only_while_it_lasts() {
    let mut card = Card::new(obedient(), u64::MAX, 3);
    let told = |card: &Card| [2, 3].map(|id| card.residents[&id].terms.clearing);
    card.act("evict", 2);
    card.want(2);
    assert_eq!(told(&card), [false, false]);
    card.rig.send(Event::Hint { job: 1, key: "evict".into(), value: String::new() });
    card.listen();
    assert_eq!(told(&card), [true, false]);
    card.obey(1);
    assert_eq!(told(&card), [false, false]);
}

#[test]
fn host_memory_is_prepared_while_a_job_is_out_and_given_up_a_minute_after_all_are_back() {
    let mut card = Card::new(obedient(), u64::MAX, 2);
    let terms = |card: &Card| (card.residents[&2].terms.prepares, card.residents[&2].terms.host_room > 0);
    assert_eq!(terms(&card), (false, false));
    card.act("evict", 1);
    assert_eq!(terms(&card), (true, true));
    card.act("restore", 1);
    card.wait(59 * SECOND);
    assert_eq!(terms(&card), (false, true));
    card.wait(SECOND);
    assert_eq!((terms(&card), card.rig.scheduler.next_wake()), ((false, false), None));
}
