use std::sync::Arc;

use cugate_core::shadow::{Otherwise, Shadow, Step};
use cugate_core::*;

use crate::rig::{MAX_HOLD, Rig, policy, stubborn};

/// A live scheduler with one busy job, and a shadow that began then.
struct Pair {
    live: Rig,
    shadow: Shadow,
    /// How many of the live decisions the shadow has heard.
    heard: usize,
}

impl Pair {
    fn new(live: Box<dyn Policy>, shadow: Box<dyn Policy>) -> Self {
        let mut live = Rig::new(live);
        live.simple_job(1, 0);
        live.send(Event::Busy(1));
        let rules = Rules { max_hold: MAX_HOLD, refuse_allocations: true, ..Rules::default() };
        let second = Scheduler::new(Device::default(), Placement::Shared, rules);
        let shadow = Shadow::new(0, second, live.scheduler.briefing(), shadow, &Vec::new()).unwrap();
        Self { heard: live.decisions.len(), live, shadow }
    }

    fn pass_on(&mut self) {
        for (at, decision) in &self.live.decisions[self.heard..] {
            while self.shadow.catch_up(*at) {}
            self.shadow.follow(*at, Step::Decision(decision.clone()));
        }
        self.heard = self.live.decisions.len();
        while self.shadow.catch_up(self.live.now) {}
    }

    fn send(&mut self, event: Event) {
        self.shadow.follow(self.live.now, Step::Event(event.clone()));
        self.live.send(event);
        self.pass_on();
    }

    fn ask(&mut self, ticket: Ticket) {
        self.send(Event::Ask { queue: 1, ticket, thread: 1, shape: Arc::default(), estimate: 0 });
    }

    fn wait(&mut self, time: Nanos) {
        self.live.wait(time);
        self.pass_on();
    }

    fn differences(&self) -> Vec<(Otherwise, u64, Nanos)> {
        self.shadow.findings().differences.iter().map(|it| (it.otherwise, it.times, it.lasted)).collect()
    }
}

/// Is asked about each launch, and lets it go after `delay`.
fn releasing_after(delay: Nanos) -> Box<dyn Policy> {
    let mut last = 0;
    policy("releasing", move |hook, actions| {
        match hook {
            Hook::JobJoined(job) => actions.push(Action::SetJobMode(job.id, Mode::Ask)),
            Hook::Launch(launch) if delay > 0 => {
                last = launch.id;
                actions.push(Action::SetTimer { token: 0, delay });
                return Ok(false);
            }
            Hook::Timer(_) => actions.push(Action::Release(last)),
            _ => {}
        }
        Ok(true)
    })
}

#[test]
fn modes_differ_only_while_there_is_work_and_no_watchdog_ends_that() {
    let mut pair = Pair::new(stubborn(Mode::Gated, |_| true), stubborn(Mode::Closed, |_| true));
    for (event, time) in [(Event::Busy(1), 5 * MAX_HOLD), (Event::Idle(1), MAX_HOLD), (Event::Busy(1), MAX_HOLD)] {
        pair.send(event);
        pair.wait(time);
    }
    let closed = Otherwise::Mode { live: Mode::Gated, shadow: Mode::Closed };
    assert_eq!(pair.differences(), [(closed, 2, 6 * MAX_HOLD)]);
    assert_eq!(pair.shadow.findings().policy.watchdog_hits, 0);
}

#[test]
fn a_launch_that_only_one_side_holds_is_counted() {
    let (short, long) = (MILLISECOND, 2 * MILLISECOND);
    for (live, shadow, expected) in
        [(0, 0, None), (short, long, None), (0, short, Some(Otherwise::Hold)), (short, 0, Some(Otherwise::Release))]
    {
        let mut pair = Pair::new(releasing_after(live), releasing_after(shadow));
        for ticket in 1..=3 {
            pair.ask(ticket);
            pair.wait(3 * MILLISECOND);
        }
        assert_eq!(pair.differences(), Vec::from_iter(expected.map(|otherwise| (otherwise, 3, 0))), "{live} {shadow}");
    }
}

#[test]
fn a_refused_allocation_is_counted() {
    let refusing = policy("refusing", |hook, _| Ok(!matches!(hook, Hook::AllowAllocation(..))));
    let mut pair = Pair::new(stubborn(Mode::Open, |_| true), refusing);
    pair.shadow.follow(0, Step::Allocation(1, 8));
    assert_eq!(pair.differences(), [(Otherwise::Refuse, 1, 0)]);
}
