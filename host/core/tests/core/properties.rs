//! Random events under a random policy, which also traps and is swapped.

use std::collections::BTreeMap;

use cugate_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{MAX_HOLD, Rig, Scripted, policy};

const CLIENTS: u32 = 4;
const QUEUES: u32 = 8;

#[derive(Clone, Debug)]
enum Step {
    Join(ClientId),
    Leave(ClientId),
    Open(QueueId),
    Close(QueueId),
    Busy(QueueId),
    Idle(QueueId),
    Ask(QueueId),
    Complete(QueueId, Ticket),
    Swap(u64),
    Wait(Nanos),
}

fn client_of(queue: QueueId) -> ClientId {
    queue % CLIENTS + 1
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (client, queue) = (1..=CLIENTS, 1..=QUEUES);
    let step = prop_oneof![
        4 => client.clone().prop_map(Step::Join),
        1 => client.prop_map(Step::Leave),
        8 => queue.clone().prop_map(Step::Open),
        1 => queue.clone().prop_map(Step::Close),
        4 => queue.clone().prop_map(Step::Busy),
        4 => queue.clone().prop_map(Step::Idle),
        16 => queue.clone().prop_map(Step::Ask),
        4 => (queue, 0..200u64).prop_map(|(queue, through)| Step::Complete(queue, through)),
        1 => any::<u64>().prop_map(Step::Swap),
        4 => (0..MAX_HOLD / 2).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 0..400)
}

/// Acts on ids that may be unknown, stale or already released, and sets absurd timers.
fn random_policy(seed: u64) -> Box<Scripted> {
    let (mut random, mut last) = (fastrand::Rng::with_seed(seed), 0);
    let traps_one_in = [u32::MAX, u32::MAX, 400, 30][random.usize(..4)];
    policy("random", move |hook, requests| {
        if let Hook::Launch(launch) = hook {
            last = launch.id;
        }
        while random.u8(..5) < 2 {
            let mode = [Mode::Open, Mode::Gated, Mode::Closed, Mode::Closed, Mode::Ask, Mode::Ask][random.usize(..6)];
            requests.push(match random.u8(..6) {
                0 | 1 => Request::SetJobMode(random.u32(..5), mode),
                2 => Request::SetQueueMode(random.u32(..=QUEUES + 1), random.bool().then_some(mode)),
                3 => Request::Release((last + 1).saturating_sub(random.u64(..8))),
                4 => Request::SetTimer {
                    token: random.u32(..3),
                    delay: [0, MAX_HOLD / 3, Nanos::MAX][random.usize(..3)],
                },
                _ => Request::CancelTimer(random.u32(..3)),
            });
        }
        if random.u32(..traps_one_in) == 0 { Err(Fault("on purpose".into())) } else { Ok(random.u8(..3) == 0) }
    })
}

/// What the clients know, from their own doings and the actions alone.
#[derive(Default)]
struct Clients {
    /// Whether it is stopped, and since when it has been with work.
    joined: BTreeMap<ClientId, (bool, Option<Nanos>)>,
    /// Whether it is busy.
    open: BTreeMap<QueueId, bool>,
    /// By queue and ticket, when it asked.
    waiting: BTreeMap<(QueueId, Ticket), Nanos>,
    last_ticket: Ticket,
}

impl Clients {
    fn take(&mut self, rig: &mut Rig, step: Step) {
        match step {
            Step::Join(client) => {
                self.joined.entry(client).or_default();
                rig.join(client.min(3), client, client.min(3) % 2);
            }
            Step::Leave(client) => {
                self.joined.remove(&client);
                self.open.retain(|queue, _| client_of(*queue) != client);
                rig.send(Event::ClientLeft(client));
            }
            Step::Open(queue) => {
                if self.joined.contains_key(&client_of(queue)) {
                    self.open.entry(queue).or_default();
                }
                rig.open(client_of(queue), queue);
            }
            Step::Close(queue) => {
                self.open.remove(&queue);
                rig.send(Event::QueueClosed(queue));
            }
            Step::Busy(queue) => {
                self.open.entry(queue).and_modify(|busy| *busy = true);
                rig.send(Event::Busy(queue));
            }
            Step::Idle(queue) => {
                let held = self.waiting.keys().any(|(waiting, _)| *waiting == queue);
                self.open.entry(queue).and_modify(|busy| *busy = held);
                rig.send(Event::Idle(queue));
            }
            Step::Ask(queue) => {
                self.last_ticket += 1;
                if let Some(busy) = self.open.get_mut(&queue) {
                    *busy = true;
                    self.waiting.insert((queue, self.last_ticket), rig.now);
                }
                rig.ask(queue, self.last_ticket);
            }
            Step::Complete(queue, through) => rig.send(Event::Completed { queue, launches: 1, gpu_time: 5, through }),
            Step::Swap(seed) => drop(rig.install(random_policy(seed))),
            Step::Wait(time) => rig.wait(time),
        }
        for (at, action) in rig.actions.drain(..) {
            self.hear(at, action);
        }
        self.check_waits(rig.now);
    }

    fn hear(&mut self, at: Nanos, action: Action) {
        self.check_waits(at);
        match action {
            Action::Release { queue, ticket, waited } => {
                let oldest = self.waiting.keys().find(|(waiting, _)| *waiting == queue).copied();
                assert_eq!(oldest, Some((queue, ticket)), "released twice, or out of order");
                assert_eq!(self.waiting.remove(&(queue, ticket)), Some(at - waited));
            }
            Action::ClientMode { client, stopped, .. } => {
                self.joined.entry(client).and_modify(|state| state.0 = stopped);
            }
            Action::QueueMode { .. } | Action::Notice(_) => {}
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
