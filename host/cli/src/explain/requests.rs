//! Finds the requests of the chosen clients, and keeps the slowest.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::Result;
use cugate_core::{Nanos, Opening, text, units};
use cugate_trace::Record;

use super::habits::{Client, Habit};
use crate::traces::{Budget, Input, Spread, Survey, Window};

/// Requests that have begun and not ended. Any more count as never ending.
const MOST_OPEN: usize = 1 << 16;
/// Waits whose launches may be still to come, since CUPTI's records come late.
const MOST_WAITS: usize = 1 << 17;
const MOST_LATENCIES: usize = 1 << 18;
const LONGEST_NAME: usize = 256;

/// Times are on the trace's own clock.
#[derive(Default)]
pub struct Request {
    pub client: u32,
    /// Zero if it is not known.
    pub thread: u32,
    pub number: Option<u64>,
    pub name: String,
    pub arrival: Nanos,
    /// When the application took it up.
    pub began: Nanos,
    pub end: Nanos,
    /// From its arrival to its deadline.
    pub allowed: Option<Nanos>,
}

impl Request {
    fn at(client: u32, thread: u32, began: Nanos) -> Self {
        Self { client, thread, arrival: began, began, ..Self::default() }
    }

    pub fn latency(&self) -> Nanos {
        self.end - self.arrival
    }

    /// Zero if it was in time.
    fn lateness(&self) -> Nanos {
        self.allowed.map_or(0, |allowed| self.latency().saturating_sub(allowed))
    }
}

#[derive(Clone, Copy)]
pub struct Wanted {
    pub top: usize,
    /// Whether they go by lateness, and not by latency.
    pub is_late: bool,
}

#[derive(Default)]
pub struct Ranking {
    /// The slowest first.
    pub slowest: Vec<Request>,
    pub latencies: Spread,
    pub late: u64,
    pub never_ended: u64,
}

/// One thread's waits for the GPU.
#[derive(Default)]
struct Waits {
    /// The end of each, and the first launch since the one before.
    ended: VecDeque<(Nanos, Option<Nanos>)>,
    /// The first launch since the last of them.
    since: Option<Nanos>,
    /// The end of the last that is forgotten.
    forgotten: Option<Nanos>,
}

struct Search<'a> {
    ranking: Ranking,
    wanted: Wanted,
    window: &'a Window,
    /// By client and number. Those of hints have none.
    open: HashMap<(u32, Option<u64>), Request>,
    /// What each client's last `deadline` hint said, until a request begins or ends.
    deadlines: HashMap<u32, Option<Nanos>>,
    waits: BTreeMap<(u32, u32), Waits>,
    /// The client and thread of each wait that is remembered, the earliest first.
    order: VecDeque<(u32, u32)>,
    budget: Budget,
}

impl Ranking {
    pub fn of(input: &mut Input, survey: &Survey, clients: &BTreeMap<u32, Client>, wanted: Wanted) -> Result<Self> {
        let (ranking, open, deadlines, waits, order, budget) = Default::default();
        let mut search = Search { ranking, wanted, window: &survey.window, open, deadlines, waits, order, budget };
        input.read(|mut record| match record.client_mut().and_then(|id| clients.get(id)) {
            Some(client) => search.take(client, record),
            None => Ok(()),
        })?;
        (0..search.order.len()).for_each(|_| search.settle_a_wait());
        std::mem::take(&mut search.open).into_values().for_each(|request| search.abandon(&request));
        Ok(search.ranking)
    }
}

impl Search<'_> {
    fn take(&mut self, who: &Client, record: Record) -> Result<()> {
        let thread_of = |thread| if who.has_threads { thread } else { 0 };
        match (who.habit, record) {
            (Habit::Requests, Record::RequestBegan { client, at, opening }) => {
                let Opening { number, thread, name, waited, allowed } = opening;
                let (number, name) = (Some(number), text::clip(&name, LONGEST_NAME).into());
                let arrival = at.saturating_sub(waited);
                self.begin(Request { number, name, arrival, allowed, ..Request::at(client, thread, at) });
            }
            (Habit::Requests, Record::RequestEnded { client, at, number }) => self.end((client, Some(number)), at),
            (Habit::Hints, Record::Hint { client, at, key, value, .. }) => match (&*key, &*value) {
                ("deadline", _) => {
                    let due = units::duration(&value).ok().map(|time| at.saturating_add(time));
                    self.deadlines.insert(client, due);
                }
                ("request", "begin" | "end") => {
                    // It is the open request's if that ends now, and otherwise the next one's.
                    let due = self.deadlines.remove(&client).flatten();
                    let allowed = |arrival| due.map(|due| due.saturating_sub(arrival));
                    if let Some(open) = self.open.get_mut(&(client, None)).filter(|_| value == "end") {
                        open.allowed = allowed(open.arrival).or(open.allowed);
                    }
                    self.end((client, None), at);
                    if value == "begin" {
                        self.begin(Request { allowed: allowed(at), ..Request::at(client, 0, at) });
                    }
                }
                _ => {}
            },
            (Habit::Waits, Record::Work { client, thread, issued, .. }) => {
                let waits = self.budget.entry(&mut self.waits, (client, thread_of(thread)))?;
                if waits.forgotten < Some(issued) {
                    let place = waits.ended.partition_point(|(end, _)| *end <= issued);
                    let first = waits.ended.get_mut(place).map_or(&mut waits.since, |(_, first)| first);
                    *first = Some(first.map_or(issued, |first| first.min(issued)));
                }
            }
            (Habit::Waits, Record::Synchronized { client, thread, at }) => {
                let key = (client, thread_of(thread));
                let waits = self.budget.entry(&mut self.waits, key)?;
                let first = waits.since.take_if(|first| *first < at);
                waits.ended.push_back((at, first));
                self.order.push_back(key);
                if self.order.len() > MOST_WAITS {
                    self.settle_a_wait();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn settle_a_wait(&mut self) {
        let Some((client, thread)) = self.order.pop_front() else { return };
        let waits = self.waits.entry((client, thread)).or_default();
        let Some((end, first)) = waits.ended.pop_front() else { return };
        waits.forgotten = Some(end);
        first.into_iter().for_each(|first| self.rank(Request::at(client, thread, first), end));
    }

    fn begin(&mut self, request: Request) {
        let lost = match self.open.len() < MOST_OPEN {
            true => self.open.insert((request.client, request.number), request),
            false => Some(request),
        };
        lost.iter().for_each(|request| self.abandon(request));
    }

    fn end(&mut self, key: (u32, Option<u64>), at: Nanos) {
        self.open.remove(&key).into_iter().for_each(|request| self.rank(request, at));
    }

    fn is_in_window(&self, request: &Request) -> bool {
        self.window.cut(request.arrival, request.arrival).is_some()
    }

    fn abandon(&mut self, request: &Request) {
        self.ranking.never_ended += u64::from(self.is_in_window(request));
    }

    fn rank(&mut self, mut request: Request, end: Nanos) {
        if !self.is_in_window(&request) {
            return;
        }
        request.end = end.max(request.began);
        let Ranking { slowest, latencies, late, .. } = &mut self.ranking;
        latencies.add(request.latency());
        if latencies.entries() > MOST_LATENCIES {
            latencies.shrink();
        }
        *late += u64::from(request.lateness() > 0);
        let badness = if self.wanted.is_late { Request::lateness } else { Request::latency };
        if !self.wanted.is_late || request.lateness() > 0 {
            slowest.insert(slowest.partition_point(|other| badness(other) >= badness(&request)), request);
            slowest.truncate(self.wanted.top);
        }
    }
}
