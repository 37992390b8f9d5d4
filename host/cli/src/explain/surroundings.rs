//! Gathers what happened on a request's GPU while it lasted.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use cugate_core::{Mode, Nanos, Shape, text};
use cugate_trace::{Reason, Record, Timing};

use super::requests::Request;
use crate::traces::{Budget, Input, Span, Survey};

/// Over all requests. Of one with more than its part, only the start is examined.
const MOST_FACTS: usize = 400_000;
const LONGEST_TEXT: usize = 128;

pub struct Work {
    pub client: u32,
    pub queue: u32,
    pub thread: u32,
    pub shape: Arc<Shape>,
    pub issued: Nanos,
    pub span: Span,
}

pub struct Hold {
    pub queue: u32,
    pub span: Span,
    pub reason: Reason,
    pub released_by: String,
}

/// Of the request's client, or of one of its queues.
pub struct Change {
    pub queue: Option<u32>,
    pub at: Nanos,
    pub mode: Mode,
    pub stopped: bool,
    pub reason: Reason,
}

pub enum Fact {
    Work(Work),
    Hold(Box<Hold>),
    Change(Box<Change>),
}

#[derive(Default)]
pub struct Surroundings {
    /// By the time from which each matters, and then by its place in the trace.
    pub facts: BTreeMap<(Nanos, u64), Fact>,
    /// The last change of each mode before the request arrived.
    pub earlier: BTreeMap<Option<u32>, Change>,
    /// Facts from this time on are missing.
    pub horizon: Option<Nanos>,
    pub is_estimated: bool,
}

fn short(text: &str) -> String {
    text::clip(text, LONGEST_TEXT).into()
}

fn shortened(Reason { by, job, at }: &Reason) -> Reason {
    Reason { by: short(by), job: short(job), at: *at }
}

impl Surroundings {
    /// The fact that a record holds for this request, and the time from which it matters.
    fn fact(&mut self, request: &Request, record: &Record, survey: &Survey) -> Option<(Nanos, Fact)> {
        let overlaps = |from: Nanos, to: Nanos| from < request.end && to > request.arrival;
        match *record {
            Record::Work { client, queue, thread, ref shape, issued, start, duration, timing } => {
                let (span, issued) = (start..start.saturating_add(duration), issued.min(start));
                let from = if client == request.client { issued } else { start };
                if !overlaps(from, span.end) || survey.who(client).gpu != survey.who(request.client).gpu {
                    return None;
                }
                self.is_estimated |= timing == Timing::Estimated;
                Some((from, Fact::Work(Work { client, queue, thread, shape: shape.clone(), issued, span })))
            }
            Record::Held { client, queue, start, duration, ref reason, ref released_by } => {
                let span = start..start.saturating_add(duration);
                let is_wanted = client == request.client && overlaps(span.start, span.end);
                let hold = || Hold { queue, span, reason: shortened(reason), released_by: short(released_by) };
                is_wanted.then(|| (start, Fact::Hold(hold().into())))
            }
            Record::Mode { client, queue, at, mode, stopped, ref reason } => {
                let change = || Change { queue, at, mode, stopped, reason: shortened(reason) };
                (client == request.client && at < request.end).then(|| (at, Fact::Change(change().into())))
            }
            _ => None,
        }
    }
}

pub fn gather(input: &mut Input, survey: &Survey, requests: &[Request]) -> Result<Vec<Surroundings>> {
    let mut all: Vec<_> = requests.iter().map(|_| Surroundings::default()).collect();
    let (mut place, mut budget, most) = (0, Budget::default(), MOST_FACTS / requests.len().max(1));
    input.read(|record| {
        place += 1;
        for (request, it) in requests.iter().zip(&mut all) {
            match it.fact(request, &record, survey) {
                Some((at, Fact::Change(change))) if at < request.arrival => {
                    if !it.earlier.contains_key(&change.queue) {
                        budget.spend(0)?;
                    }
                    it.earlier.insert(change.queue, *change);
                }
                Some((from, fact)) => _ = it.facts.insert((from, place), fact),
                None => {}
            }
            if it.facts.len() > most
                && let Some(((from, _), _)) = it.facts.pop_last()
            {
                it.horizon = Some(it.horizon.map_or(from, |horizon| horizon.min(from)));
            }
        }
        Ok(())
    })?;
    Ok(all)
}
