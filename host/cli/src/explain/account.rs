//! Gives each moment of a request to one part: what the request was doing then, or what kept it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use cugate_core::{Mode, Nanos};
use cugate_trace::Reason;
use serde::Serialize;

use super::requests::Request;
use super::surroundings::{Change, Fact, Hold, Surroundings, Work};
use crate::traces::{Span, Survey};

/// Where several hold at once, the first counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Its work had started, and another process started some since. The driver interrupts it for that, unless both are
    /// under MPS.
    Interrupted,
    Gpu,
    Held,
    Closed,
    /// It had launched work, and other work ran.
    Behind,
    /// It had launched work, and nothing in the trace ran.
    Waiting,
    Host,
    Unexamined,
}

#[derive(Serialize)]
pub struct Part<'a> {
    /// Whether the application had yet to take it up. The kind is then that of the earlier work of its thread.
    pub queued: bool,
    pub kind: Kind,
    pub time_ns: Nanos,
    pub cause: Option<Cause>,
    pub behind: Option<Behind<'a>>,
}

/// The hook that closed the request's queue or held its launch.
#[derive(Serialize)]
pub struct Cause {
    pub hook: String,
    /// The job that the hook was about.
    pub about: String,
    /// When it first did.
    pub at_ns: Nanos,
    pub times: usize,
    pub released_by: String,
}

/// Whose work ran meanwhile.
#[derive(Serialize)]
pub struct Behind<'a> {
    pub job: &'a str,
    pub client: u32,
    pub is_own_job: bool,
    /// The one that ran for most of that time.
    pub kernel: String,
}

/// What tells parts apart: the kind, the hook, its job and the releasing hook, and the client that ran.
type Key<'a> = (Kind, Option<[&'a str; 3]>, Option<u32>);

#[derive(Default)]
struct Sum<'a> {
    time: Nanos,
    /// When the hook was called.
    calls: BTreeSet<Nanos>,
    kernels: BTreeMap<&'a str, (Nanos, &'a Work)>,
}

#[derive(Clone, Copy)]
enum Edge<'a> {
    Issued(&'a Work),
    Started(&'a Work),
    Ended,
    HoldBegan(&'a Hold),
    HoldEnded,
    Changed(&'a Change),
}

/// How things stand at one moment. Work and holds go by their places among the facts, which is by time.
#[derive(Default)]
struct Moment<'a> {
    pending: BTreeMap<usize, &'a Work>,
    running: BTreeMap<usize, &'a Work>,
    others: BTreeMap<usize, &'a Work>,
    holds: BTreeMap<usize, &'a Hold>,
    client: Option<&'a Change>,
    /// Of the queues that have a mode of their own.
    queues: HashMap<u32, &'a Change>,
}

impl<'a> Moment<'a> {
    fn pass(&mut self, place: usize, edge: Edge<'a>) {
        match edge {
            Edge::Issued(work) => _ = self.pending.insert(place, work),
            Edge::Started(work) if self.pending.remove(&place).is_some() => _ = self.running.insert(place, work),
            Edge::Started(work) => _ = self.others.insert(place, work),
            Edge::Ended => _ = (self.running.remove(&place), self.others.remove(&place)),
            Edge::HoldBegan(hold) => _ = self.holds.insert(place, hold),
            Edge::HoldEnded => _ = self.holds.remove(&place),
            Edge::Changed(change) => match change.queue {
                None => self.client = Some(change),
                // That is how a trace shows a queue going back to its client's mode.
                Some(queue) if self.client.is_some_and(|it| it.mode == change.mode) => _ = self.queues.remove(&queue),
                Some(queue) => _ = self.queues.insert(queue, change),
            },
        }
    }

    /// Work that the driver has interrupted still looks as if it ran, so the latest is the one that does.
    fn other(&self) -> Option<&'a Work> {
        let (other, own) = (*self.others.values().next_back()?, self.running.values().next_back());
        own.is_none_or(|own| other.client != own.client && other.span.start > own.span.start).then_some(other)
    }

    /// The kind, and the reason and the releasing hook.
    fn state(&self) -> (Kind, Option<(&'a Reason, &'a str)>) {
        let closure = |work: &Work| {
            let own = self.queues.get(&work.queue).copied().or(self.client);
            self.client.filter(|it| it.stopped).or(own.filter(|it| it.mode == Mode::Closed))
        };
        match (self.holds.values().next(), self.pending.values().next().map(|work| closure(work))) {
            _ if !self.running.is_empty() => (self.other().map_or(Kind::Gpu, |_| Kind::Interrupted), None),
            (Some(hold), _) => (Kind::Held, Some((&hold.reason, &hold.released_by))),
            (_, Some(Some(change))) => (Kind::Closed, Some((&change.reason, ""))),
            (_, Some(None)) if self.others.is_empty() => (Kind::Waiting, None),
            (_, Some(None)) => (Kind::Behind, None),
            (_, None) => (Kind::Host, None),
        }
    }
}

/// A request's work is what its thread launched while it lasted, or what its process did if that thread launched none.
/// While it is `queued`, what they launched earlier stands in for that.
fn edges<'a>(request: &Request, queued: bool, surroundings: &'a Surroundings) -> Vec<(Nanos, usize, Edge<'a>)> {
    let work =
        || surroundings.facts.values().filter_map(|fact| if let Fact::Work(it) = fact { Some(it) } else { None });
    let is_timely = |work: &Work| work.client == request.client && (work.issued < request.began) == queued;
    let by_thread = work().any(|work| is_timely(work) && work.thread == request.thread);
    let is_own = |work: &Work| is_timely(work) && (!by_thread || work.thread == request.thread);
    let queues: BTreeSet<_> = work().filter(|work| is_own(work)).map(|work| work.queue).collect();

    let mut edges: Vec<_> = surroundings.earlier.values().map(|it| (it.at, 0, Edge::Changed(it))).collect();
    for (place, fact) in surroundings.facts.values().enumerate() {
        match fact {
            Fact::Work(work) => {
                edges.extend(is_own(work).then_some((work.issued, place, Edge::Issued(work))));
                edges.extend([(work.span.start, place, Edge::Started(work)), (work.span.end, place, Edge::Ended)]);
            }
            Fact::Hold(hold) if queues.contains(&hold.queue) => {
                edges
                    .extend([(hold.span.start, place, Edge::HoldBegan(hold)), (hold.span.end, place, Edge::HoldEnded)]);
            }
            Fact::Hold(_) => {}
            Fact::Change(change) => edges.push((change.at, place, Edge::Changed(change))),
        }
    }
    edges.sort_by_key(|(at, ..)| *at);
    edges
}

fn sums<'a>(request: &Request, queued: bool, surroundings: &'a Surroundings) -> BTreeMap<Key<'a>, Sum<'a>> {
    let span: Span = if queued { request.arrival..request.began } else { request.began..request.end };
    let end = surroundings.horizon.map_or(span.end, |horizon| horizon.clamp(span.start, span.end));
    let (mut sums, mut moment, mut now) = (BTreeMap::<Key, Sum>::new(), Moment::default(), span.start);
    sums.entry((Kind::Unexamined, None, None)).or_default().time = span.end - end;
    for (at, place, edge) in edges(request, queued, surroundings).into_iter().chain([(end, usize::MAX, Edge::Ended)]) {
        let time = at.clamp(now, end) - now;
        if time > 0 {
            let (kind, reason) = moment.state();
            let other = moment.other().filter(|_| kind != Kind::Host);
            let reason = reason.filter(|(reason, _)| !reason.by.is_empty());
            let hooks = reason.map(|(reason, released_by)| [&*reason.by, &reason.job, released_by]);
            let sum = sums.entry((kind, hooks, other.map(|work| work.client))).or_default();
            sum.time += time;
            sum.calls.extend(reason.map(|(reason, _)| reason.at));
            if let Some(work) = other {
                sum.kernels.entry(&work.shape.name).or_insert((0, work)).0 += time;
            }
            now += time;
        }
        moment.pass(place, edge);
    }
    sums
}

/// The longest first.
pub fn parts<'a>(request: &Request, surroundings: Surroundings, survey: &'a Survey) -> Vec<Part<'a>> {
    let part = |queued, ((kind, hooks, _), Sum { time, calls, kernels }): (Key, Sum)| Part {
        queued,
        kind,
        time_ns: time,
        cause: hooks.zip(calls.first()).map(|([hook, about, released_by], at)| Cause {
            hook: hook.into(),
            about: about.into(),
            at_ns: at.saturating_sub(survey.window.origin),
            times: calls.len(),
            released_by: released_by.into(),
        }),
        behind: kernels.values().max_by_key(|(time, _)| *time).map(|(_, work)| Behind {
            job: survey.who(work.client).name(),
            client: work.client,
            is_own_job: survey.who(work.client).job == survey.who(request.client).job,
            kernel: cugate_trace::display_name(&work.shape),
        }),
    };
    let phase = |queued| sums(request, queued, &surroundings).into_iter().map(move |sum| part(queued, sum));
    let mut parts: Vec<_> = phase(true).chain(phase(false)).collect();
    parts.retain(|part| part.time_ns > 0);
    parts.sort_by_key(|part| Reverse(part.time_ns));
    parts
}
