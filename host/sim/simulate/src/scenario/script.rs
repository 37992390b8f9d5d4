//! The hints and requests of a recorded process, as cues between its launches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use cugate_core::{Nanos, Opening, units};

use super::LONGEST;

/// A time from the start of the replayed part, before which a request may have arrived.
type Offset = i64;

/// What a trace has of an application's word to the policy.
pub enum Said {
    Hint(String, String),
    Began(Opening),
    Ended(u64),
}

#[derive(Clone, Debug)]
pub enum Act {
    Hint(String, String),
    /// With its arrival.
    Begin(Opening, Offset),
    End(u64),
    /// A request counts as served.
    Count {
        arrival: Offset,
        deadline: Option<Offset>,
    },
}

/// When a cue is due, if it is between two rounds.
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// At its recorded time.
    At(Nanos),
    /// This long after the last round, since it is the end of that round's request.
    After(Nanos),
}

#[derive(Clone, Debug)]
pub struct Cue {
    /// The round and the step before which it comes. After the last round it is one more, and step 0.
    pub before: (usize, usize),
    pub when: When,
    pub act: Act,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// In order. They start again with the rounds, after `span`.
    pub cues: Vec<Cue>,
    pub span: Nanos,
    /// Whether it has the requests of its thread, which otherwise are its rounds.
    pub counts: bool,
    pub has_deadlines: bool,
}

/// When the launches of a round were issued, and when the wait for them returned.
pub struct Timing {
    pub issued: Vec<Nanos>,
    pub rested: Nanos,
}

/// A request that is open.
#[derive(Clone, Copy)]
struct Open {
    began: Nanos,
    arrival: Offset,
    deadline: Option<Offset>,
}

/// An act at its recorded time. One that ends a request says when that began.
struct Timed {
    at: Nanos,
    ends: Option<Nanos>,
    act: Act,
}

impl Said {
    pub fn ends_request(&self) -> bool {
        match self {
            Self::Hint(key, value) => key == "request" && value == "end",
            Self::Began(_) => false,
            Self::Ended(_) => true,
        }
    }
}

/// The times in which a process had no request and waited for the next, in order.
pub struct Lulls(Vec<Range<Nanos>>);

impl Lulls {
    /// `said` is in order of time. A deadline with no request marks an arrival too.
    pub fn of(said: &[(Nanos, Said)]) -> Self {
        // A request that is marked by hints has no number.
        let (mut lulls, mut open, mut since) = (Vec::new(), HashSet::new(), 0);
        for &(at, ref said) in said {
            let was_idle = open.is_empty();
            let arrival = match said {
                Said::Began(opening) => open.insert(Some(opening.number)).then(|| at.saturating_sub(opening.waited)),
                Said::Ended(number) => {
                    open.remove(&Some(*number));
                    None
                }
                Said::Hint(..) if said.ends_request() => {
                    open.remove(&None);
                    None
                }
                Said::Hint(key, value) if key == "request" && value == "begin" => open.insert(None).then_some(at),
                Said::Hint(key, _) if key == "deadline" => Some(at),
                Said::Hint(..) => continue,
            };
            lulls.extend(arrival.filter(|arrival| was_idle && *arrival > since).map(|arrival| since..arrival));
            since = at;
        }
        Self(lulls)
    }

    /// How much of this time lies outside them.
    pub fn outside(&self, time: Range<Nanos>) -> Nanos {
        let later = &self.0[self.0.partition_point(|lull| lull.end <= time.start)..];
        let within = later.iter().take_while(|lull| lull.start < time.end);
        let idle = within.map(|lull| lull.end.min(time.end).saturating_sub(lull.start.max(time.start)));
        time.end.saturating_sub(time.start) - idle.sum::<Nanos>()
    }
}

fn offset(at: Nanos, begin: Nanos) -> Offset {
    (i128::from(at) - i128::from(begin)).clamp(-i128::from(LONGEST), 2 * i128::from(LONGEST)) as Offset
}

/// The deadline that a hint gives.
fn deadline_of(key: &str, value: &str, at: Nanos, begin: Nanos) -> Option<Offset> {
    let time = (key == "deadline").then(|| units::duration(value).ok())??;
    Some(offset(at.saturating_add(time), begin))
}

/// Pairs the beginnings of requests with their ends. What is left open gets an end that does not count.
fn pair(said: Vec<(Nanos, Said)>, begin: Nanos, last_launch: Nanos) -> Vec<Timed> {
    let (mut acts, mut open) = (Vec::new(), BTreeMap::new());
    let (mut bare, mut bare_deadline) = (None::<Open>, None);
    let end = said.last().map_or(0, |(at, _)| *at).max(last_launch.saturating_add(1));
    for (at, said) in said {
        let (ended, act) = match said {
            Said::Began(opening) if open.contains_key(&opening.number) => continue,
            Said::Began(opening) => {
                let arrived = at.saturating_sub(opening.waited);
                let deadline = opening.allowed.map(|allowed| offset(arrived.saturating_add(allowed), begin));
                let arrival = offset(arrived, begin);
                open.insert(opening.number, Open { began: at, arrival, deadline });
                (None, Act::Begin(opening, arrival))
            }
            Said::Ended(number) if !open.contains_key(&number) => continue,
            Said::Ended(number) => (open.remove(&number), Act::End(number)),
            Said::Hint(key, value) => {
                if key == "deadline" {
                    bare_deadline = deadline_of(&key, &value, at, begin);
                }
                let ended = match (key.as_str(), value.as_str()) {
                    ("request", "begin") => {
                        bare.replace(Open { began: at, arrival: offset(at, begin), deadline: bare_deadline.take() })
                    }
                    ("request", "end") => {
                        let since = bare_deadline.take();
                        bare.take().map(|open| Open { deadline: since.or(open.deadline), ..open })
                    }
                    _ => None,
                };
                (ended, Act::Hint(key, value))
            }
        };
        // A bare `begin` also ends the request before it, but comes when its own arrives.
        let begins = matches!(&act, Act::Hint(_, value) if value == "begin");
        if let Some(Open { began, arrival, deadline }) = ended {
            acts.push(Timed { at, ends: Some(began).filter(|_| !begins), act: Act::Count { arrival, deadline } });
        }
        acts.push(Timed { at, ends: ended.filter(|_| !begins).map(|open| open.began), act });
    }
    acts.extend(open.into_keys().map(|number| Timed { at: end, ends: None, act: Act::End(number) }));
    acts
}

/// Of what came before `begin`, keeps what still held: the open requests, and the last hint of each key.
fn trim(mut acts: Vec<Timed>, begin: Nanos) -> Vec<Timed> {
    let later = acts.split_off(acts.partition_point(|timed| timed.at < begin));
    let (mut keys, mut over) = (HashSet::new(), HashSet::new());
    acts.reverse();
    acts.retain(|timed| match &timed.act {
        Act::Hint(key, _) => keys.insert(key.clone()),
        Act::Begin(opening, _) => !over.remove(&opening.number),
        Act::End(number) => {
            over.insert(*number);
            false
        }
        Act::Count { .. } => false,
    });
    acts.into_iter().rev().chain(later).collect()
}

impl Script {
    /// `said` is in order of time, and there is at least one round.
    pub(super) fn new(said: Vec<(Nanos, Said)>, rounds: &[Timing], begin: Nanos, span: Nanos) -> Self {
        let last = |round: &Timing| round.issued[round.issued.len() - 1];
        let acts = trim(pair(said, begin, last(&rounds[rounds.len() - 1])), begin);
        let (mut cues, mut deadlines) = (Vec::new(), HashMap::new());
        for Timed { at, ends, act } in acts {
            let round = rounds.partition_point(|round| last(round) < at);
            let step = rounds.get(round).map_or(0, |round| round.issued.partition_point(|issued| *issued < at));
            let when = match rounds[..round].last() {
                Some(before) if ends.is_some_and(|began| began <= last(before)) => {
                    When::After(at.saturating_sub(before.rested).min(span))
                }
                _ => When::At(at.saturating_sub(begin).min(span)),
            };
            if let Act::Hint(key, value) = &act {
                deadlines.extend(deadline_of(key, value, at, begin).map(|deadline| (round, deadline)));
            }
            cues.push(Cue { before: (round, step), when, act });
        }
        let counts = |cues: &[Cue]| cues.iter().any(|cue| matches!(cue.act, Act::Count { .. }));
        if !counts(&cues) && !deadlines.is_empty() {
            // With no request to apply to, a deadline is that of the round.
            let count = |(index, round): (usize, &Timing)| {
                let act =
                    Act::Count { arrival: offset(round.issued[0], begin), deadline: deadlines.get(&index).copied() };
                Cue { before: (index + 1, 0), when: When::After(0), act }
            };
            cues.splice(..0, rounds.iter().enumerate().map(count));
            cues.sort_by_key(|cue| cue.before);
        }
        let has_deadlines = cues.iter().any(|cue| matches!(cue.act, Act::Count { deadline: Some(_), .. }));
        Self { counts: counts(&cues), has_deadlines, cues, span }
    }

    /// The next cue after so many have been played, and how often the script has started again by then.
    pub fn cue(&self, played: u64) -> Option<(&Cue, u64)> {
        let cycle = played.checked_div(self.cues.len() as u64)?;
        Some((&self.cues[(played % self.cues.len() as u64) as usize], cycle))
    }

    /// How many requests are past their deadline `elapsed` after the start, and have yet to be counted.
    pub fn overdue(&self, played: u64, elapsed: Nanos) -> u64 {
        let overdue = |(place, cue): (usize, &Cue)| {
            let Act::Count { deadline: Some(deadline), .. } = cue.act else { return 0 };
            let due = u64::try_from(elapsed as Offset - deadline).map_or(0, |past| past.div_ceil(self.span));
            due.saturating_sub(played.saturating_sub(place as u64).div_ceil(self.cues.len() as u64))
        };
        self.cues.iter().enumerate().map(overdue).sum()
    }
}
