//! Policies that only say which rank each job has.

use cugate_sdk::Mode::{Closed, Gated, Open};
use cugate_sdk::parts::*;
use cugate_sdk::testing::*;
use cugate_sdk::*;

use crate::MS;

/// Ranks by the rule that its setting names.
#[derive(Default)]
struct Rule {
    by: String,
    asked: usize,
    tokens: Vec<u32>,
    served: Vec<Nanos>,
    /// How many busy jobs each tenant has.
    crowds: Map<String, u32>,
}

impl Policy for Rule {
    const NAME: &str = "rule";
    const SETTINGS: &[Setting] = &[Setting::new("by", "", ""), LINGER.with_fallback("0")];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { by: setup.get("by", |text| Ok(text.into()))?, ..Self::default() })
    }

    fn timer(&mut self, token: u32) {
        self.tokens.push(token);
    }
}

impl Ranking for Rule {
    fn rank(&mut self, job: &JobState) -> Rank {
        self.asked += 1;
        match self.by.as_str() {
            "deadline" => job.deadline().map_or(0, least_first),
            "pending" => least_first(job.pending().time),
            "timer" => (self.tokens.last() == Some(&job.id)).into(),
            "clock" => (host::now() / (100 * MS) % 2 == u64::from(job.id % 2)).into(),
            "drift" => (Rank::from(job.priority) << 48) + host::now() as Rank,
            _ => 0,
        }
    }

    fn weight(&mut self, job: &JobState) -> u32 {
        600 / self.crowds.get(&job.tenant()).unwrap_or(&1)
    }

    fn survey(&mut self, jobs: &Jobs) -> bool {
        if self.by == "tenant" {
            self.crowds.clear();
            jobs.iter().filter(|job| job.busy).for_each(|job| *self.crowds.entry(job.tenant()).or_default() += 1);
        }
        self.by == "tenant"
    }

    fn tick(&self) -> Option<Nanos> {
        matches!(self.by.as_str(), "clock" | "drift").then_some(MS)
    }

    fn request_served(&mut self, request: &OpenRequest) {
        self.served.push(request.served);
    }
}

type Host = FakeHost<Ranked<Rule>>;

fn busy<const N: usize>(by: &str, jobs: [JobSpec; N]) -> (Host, [JobId; N]) {
    let mut host = Host::new(&[("by", by)]).unwrap();
    let jobs = jobs.map(|job| host.join(job));
    jobs.iter().for_each(|&job| host.busy(job));
    (host, jobs)
}

fn milliseconds<const N: usize>(host: &Host, jobs: [JobId; N]) -> [u64; N] {
    jobs.map(|job| host.gpu_time(job) / MS)
}

#[test]
fn the_order_follows_each_request() {
    let (mut host, jobs @ [a, b, _]) = busy("deadline", ["a", "b", "train"].map(job));
    let modes = |host: &Host| jobs.map(|job| host.mode(job));
    let late = host.begin(b, request("").deadline(50 * MS));
    assert_eq!(modes(&host), [Closed, Gated, Closed]);
    host.begin(a, request("").deadline(30 * MS));
    assert_eq!(modes(&host), [Gated, Closed, Closed]);
    let soon = host.begin(b, request("").deadline(10 * MS));
    assert_eq!(modes(&host), [Closed, Gated, Closed]);
    host.end(soon);
    assert_eq!(modes(&host), [Gated, Closed, Closed]);
    host.end(late);
    host.leave(a);
    host.leave(b);
    assert_eq!((host.mode(jobs[2]), host.timers(), host.ignored_actions()), (Open, 0, 0));
}

#[test]
fn a_request_clears_the_way_before_its_first_launch_and_gives_it_back_at_its_end() {
    let (mut host, [serve, train]) = busy("deadline", ["serve", "train"].map(job));
    host.idle(serve);
    let request = host.begin(serve, request("").deadline(5 * MS));
    assert_eq!([host.mode(serve), host.mode(train)], [Gated, Closed]);
    host.end(request);
    assert_eq!([host.mode(serve), host.mode(train)], [Closed, Gated]);
}

#[test]
fn the_order_follows_pending_work() {
    let (mut host, [long, short]) = busy("pending", ["long", "short"].map(job));
    host.set_pending(host.queue(long), 30, 30 * MS);
    host.set_pending(host.queue(short), 10, 10 * MS);
    host.run(10 * MS);
    assert_eq!(milliseconds(&host, [long, short]), [0, 10]);
}

#[test]
fn the_minimum_share_reaches_a_job_whose_rank_never_stays_the_same() {
    let (mut host, jobs) = busy("drift", [job("high").priority(1), job("low")]);
    host.run(2200 * MS);
    assert_eq!(milliseconds(&host, jobs), [2100, 100]);
}

#[test]
fn weights_follow_a_survey_of_all_jobs() {
    let (mut host, jobs) = busy("tenant", ["red", "blue", "blue", "blue"].map(|tenant| job("").tenant(tenant)));
    host.run(3000 * MS);
    for (found, expected) in milliseconds(&host, jobs).into_iter().zip([1500, 500, 500, 500]) {
        assert!(found.abs_diff(expected) <= 30, "{found} for {expected}");
    }
}

#[test]
fn a_policy_gets_its_own_timers_and_no_other_and_is_then_asked_about_all() {
    let (mut host, [a, b]) = busy("timer", ["a", "b"].map(job));
    host.call(|_| (host::set_timer(a, 100 * MS), host::set_timer(b, 200 * MS)));
    host.run(100 * MS);
    for (first, second) in [(a, b), (b, a)] {
        let before = host.gpu_time(first);
        host.run(100 * MS);
        assert_eq!(host.gpu_time(first) - before, 100 * MS, "{first} before {second}");
    }
    assert_eq!(host.policy().tokens, [a, b]);
}

#[test]
fn ticks_come_only_while_jobs_compete() {
    let (mut host, jobs) = busy("clock", ["odd", "even"].map(job));
    host.run(300 * MS);
    assert_eq!(milliseconds(&host, jobs), [100, 200]);
    host.idle(jobs[0]);
    assert_eq!(host.timers(), 0);
}

#[test]
fn a_request_is_served_the_work_of_its_thread_or_else_the_oldest_is() {
    let (mut host, [job]) = busy("", [job("serve")]);
    let [first, second, third] = [host.queue(job), host.open_queue(job, 0), host.open_queue(job, 0)];
    let requests = [first, second].map(|queue| host.begin(job, request("").thread_of(queue)));
    [(first, 1), (second, 10), (third, 100)].into_iter().for_each(|(queue, time)| host.complete(queue, 1, time));
    requests.into_iter().for_each(|request| host.end(request));
    assert_eq!(host.policy().served, [101, 10]);
}

#[test]
fn an_event_asks_about_its_own_job_alone() {
    let (mut host, [first, ..]) = busy("deadline", [""; 50].map(job));
    let before = host.policy().asked;
    host.complete(host.queue(first), 1, MS);
    host.idle(first);
    assert_eq!(host.policy().asked - before, 2);
}

/// With no minimum share, only the guard against the watchdog lets the last job run.
#[test]
fn whatever_the_ranks_somebody_runs_and_nobody_waits_for_half_of_max_hold() {
    for (seed, by) in (0..40).zip(["deadline", "pending", "drift", "tenant", "clock"].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let machine = Machine { max_hold: 200 * MS, ..Machine::default() };
        let share = if seed % 2 == 0 { "0%" } else { "5%" };
        let mut host = Host::on(machine, &[("by", by), ("min-share", share), ("period", "100ms")]).unwrap();
        let mut jobs = ["a", "b", "c", "d"].map(|name| (host.join(job(name)), Vec::new()));
        let steady = host.join(job("steady").priority(-1));
        host.set_pending(host.queue(steady), 1, 1000 * SECOND);
        for _ in 0..200 {
            let (id, requests) = &mut jobs[random.usize(..4)];
            match random.u8(..12) {
                0..3 => host.set_pending(host.queue(*id), 1, random.u64(1..20) * MS),
                3 => host.idle(*id),
                4 | 5 => requests.push(host.begin(*id, request("").deadline(random.u64(..50) * MS))),
                6 => requests.drain(..).for_each(|request| host.end(request)),
                7 => host.change(*id, |job| job.priority(random.i32(0..3))),
                8 => {
                    host.leave(*id);
                    (*id, *requests) = (host.join(job("new")), Vec::new());
                }
                _ => host.run(random.u64(..20) * MS),
            }
            let all = || jobs.iter().map(|(id, _)| *id).chain([steady]);
            let all_closed = |host: &Host| all().all(|job| host.mode(job) == Closed);
            // A class keeps its piece of the minimum share for 2 ms after its last job has gone.
            if share != "0%" && all_closed(&host) {
                host.advance(2 * MS);
            }
            assert!(!all_closed(&host), "seed {seed}");
            assert!(all().all(|job| host.longest_wait(job) <= 100 * MS), "seed {seed}");
        }
        assert_eq!(host.ignored_actions(), 0, "seed {seed}");
    }
}
