//! Random events under a random policy, which also traps and is swapped.

use std::collections::BTreeMap;

use cugate_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{MAX_HOLD, Rig, Step, client_of, random_policy, steps};

/// What the clients know, from their own doings and the decisions alone.
#[derive(Default)]
struct Clients {
    /// Whether it is stopped, and since when it has been with work.
    joined: BTreeMap<ClientId, (bool, Option<Nanos>)>,
    /// Whether it is busy.
    open: BTreeMap<QueueId, bool>,
    /// By queue and ticket, when it asked.
    waiting: BTreeMap<(QueueId, Ticket), Nanos>,
}

impl Clients {
    fn take(&mut self, rig: &mut Rig, step: Step) {
        match step {
            Step::Join(client) => {
                self.joined.entry(client).or_default();
            }
            Step::Leave(client) => {
                self.joined.remove(&client);
                self.open.retain(|queue, _| client_of(*queue) != client);
            }
            Step::Open(queue) if self.joined.contains_key(&client_of(queue)) => {
                self.open.entry(queue).or_default();
            }
            Step::Close(queue) => drop(self.open.remove(&queue)),
            Step::Busy(queue) => {
                self.open.entry(queue).and_modify(|busy| *busy = true);
            }
            Step::Idle(queue) => {
                let held = self.waiting.keys().any(|(waiting, _)| *waiting == queue);
                self.open.entry(queue).and_modify(|busy| *busy = held);
            }
            Step::Ask(queue) => {
                if let Some(busy) = self.open.get_mut(&queue) {
                    *busy = true;
                    self.waiting.insert((queue, rig.next_ticket), rig.now);
                }
            }
            _ => {}
        }
        rig.take(step, |seed| random_policy(seed));
        for (at, decision) in rig.decisions.drain(..) {
            self.hear(at, decision);
        }
        self.check_waits(rig.now);
    }

    fn hear(&mut self, at: Nanos, decision: Decision) {
        self.check_waits(at);
        match decision {
            Decision::Release { queue, ticket, waited, .. } => {
                let oldest = self.waiting.keys().find(|(waiting, _)| *waiting == queue).copied();
                assert_eq!(oldest, Some((queue, ticket)), "released twice, or out of order");
                assert_eq!(self.waiting.remove(&(queue, ticket)), Some(at - waited));
            }
            Decision::ClientMode { client, stopped, .. } => {
                self.joined.entry(client).and_modify(|state| state.0 = stopped);
            }
            Decision::QueueMode { .. } | Decision::Terms { .. } | Decision::Notice(_) => {}
        }
        self.check_waits(at);
    }

    fn check_waits(&mut self, now: Nanos) {
        assert!(self.waiting.values().all(|since| now - since <= MAX_HOLD), "a launch outwaited the watchdog");
        for (client, (stopped, since)) in &mut self.joined {
            let has_work = self.open.iter().any(|(queue, busy)| *busy && client_of(*queue) == *client);
            *since = (*stopped && has_work).then(|| since.unwrap_or(now));
            assert!(since.is_none_or(|since| now - since <= MAX_HOLD), "a closed gate outwaited the watchdog");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_launch_is_released_once_in_order_and_in_time(seed: u64, steps in steps()) {
        let (mut rig, mut clients) = (Rig::new(random_policy(seed)), Clients::default());
        for step in steps.into_iter().chain([Step::Wait(MAX_HOLD)]) {
            clients.take(&mut rig, step);
        }
        prop_assert!(clients.waiting.is_empty());
    }

    #[test]
    fn pairs_survive_a_variable(pairs in prop::collection::vec(("[a-z,\\\\]{1,6}", "[a-z=,\\\\é]{0,8}"), 0..5)) {
        prop_assert_eq!(units::pairs(&units::join_pairs(pairs.iter().map(|(key, value)| (key, value)))), Ok(pairs));
    }

    #[test]
    fn text_reaches_a_terminal_without_control_characters(text: String) {
        prop_assert!(!text::line(&text).chars().any(char::is_control));
    }
}

#[test]
fn values_are_read_as_people_type_them() {
    for typed in ["1.5s", "1.5 s", " 1500ms ", "1s 500ms", "1500000µs", "1500MS"] {
        assert_eq!(units::duration(typed), Ok(1500 * MILLISECOND), "{typed}");
    }
    for typed in ["8GiB", "8 gib", "8Gi", "8192MiB"] {
        assert_eq!(units::size(typed), Ok(8 << 30), "{typed}");
    }
    for typed in ["25%", "25 %", "0.25", ".25"] {
        assert_eq!(units::fraction(typed), Ok(0.25), "{typed}");
    }
    assert!(units::duration("5").is_err() && units::fraction("25").is_err() && units::size("1,5GB").is_err());
}
