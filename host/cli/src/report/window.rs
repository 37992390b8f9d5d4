//! The part of a trace that a report covers, sorted by client.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::ensure;
use bytesize::ByteSize;
use cugate_core::units::show_duration;
use cugate_core::{Attributes, Nanos, Shape};
use cugate_trace::{Record, Timing, Trace};

/// Times from the first launch of the trace, cut to the window.
pub type Span = Range<Nanos>;

pub struct Piece<'a> {
    pub shape: &'a Shape,
    pub span: Span,
    /// From the application's call to the start on the GPU.
    pub delay: Nanos,
}

#[derive(Default)]
pub struct Queue<'a> {
    pub work: Vec<Piece<'a>>,
    pub held: Vec<Span>,
}

impl Queue<'_> {
    /// The times, since `from`, in which it had been given work and ran none.
    pub fn stalls(&self, from: Nanos) -> impl Iterator<Item = Span> {
        let mut free_since = from;
        self.work.iter().filter_map(move |Piece { span, delay, .. }| {
            let stall = span.start.saturating_sub(*delay).max(free_since)..span.start;
            free_since = free_since.max(span.end);
            (!stall.is_empty()).then_some(stall)
        })
    }
}

#[derive(Default)]
pub struct Client<'a> {
    pub program: &'a str,
    pub job: &'a str,
    pub gpu: &'a str,
    pub attributes: Attributes,
    pub queues: BTreeMap<u32, Queue<'a>>,
    /// When the policy had the whole client closed.
    pub closed: Vec<Span>,
    /// Calls and time of each API function, over the whole trace.
    pub api: BTreeMap<&'a str, (u64, Nanos)>,
}

impl Client<'_> {
    pub fn name(&self) -> &str {
        [&self.attributes.name, self.program].into_iter().find(|name| !name.is_empty()).unwrap_or("unnamed")
    }

    pub fn work(&self) -> impl Iterator<Item = &Piece<'_>> {
        self.queues.values().flat_map(|queue| &queue.work)
    }
}

#[derive(serde::Serialize)]
pub struct PolicyEvent<'a> {
    pub at_ns: Nanos,
    pub kind: &'a str,
    pub text: Cow<'a, str>,
}

#[derive(Default)]
pub struct Window<'a> {
    pub span: Span,
    pub clients: BTreeMap<u32, Client<'a>>,
    pub events: Vec<PolicyEvent<'a>>,
    /// How many pieces of work have estimated times.
    pub estimated: u64,
    /// Over the whole trace.
    pub dropped: u64,
    /// Why some records could not be written.
    pub cut: Option<&'a str>,
    pub finished: bool,
}

pub fn total<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Nanos {
    spans.into_iter().fold(0, |sum, span| sum.saturating_add(span.end - span.start))
}

/// The time that at least one of the spans covers.
pub fn covered<'a>(spans: impl Iterator<Item = &'a Span>) -> Nanos {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable_by_key(|span| span.start);
    let extend = |(sum, end): (Nanos, Nanos), span: &Span| {
        (sum + span.end.saturating_sub(end.max(span.start)), end.max(span.end))
    };
    spans.into_iter().fold((0, 0), extend).0
}

/// From the first launch to the end of the last work.
fn extent(records: &[Record]) -> Span {
    let spans = records.iter().filter_map(|record| match *record {
        Record::Work { issued, start, duration, .. } => Some(issued.min(start)..start.saturating_add(duration)),
        Record::Held { start, duration, .. } | Record::Move { start, duration, .. } => {
            Some(start..start.saturating_add(duration))
        }
        _ => None,
    });
    spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

impl<'a> Window<'a> {
    pub fn new(trace: &'a Trace, from: Nanos, span: Option<Nanos>) -> anyhow::Result<Self> {
        let extent = extent(&trace.records);
        let length = extent.end - extent.start;
        ensure!(
            from == 0 || from < length,
            "--from is past the end of the trace, which lasts {}",
            show_duration(length)
        );
        ensure!(span != Some(0), "--span is zero; give a duration such as 50ms");
        let to = span.map_or(length, |span| length.min(from.saturating_add(span)));
        let cut = |start: Nanos, end: Nanos| {
            let (start, end) = (start.saturating_sub(extent.start), end.saturating_sub(extent.start));
            ((start < to || to == length) && (end > from || start >= from))
                .then(|| start.clamp(from, to)..end.clamp(from, to))
        };

        let mut window =
            Self { span: from..to, cut: trace.cut.as_deref(), finished: trace.finished, ..Self::default() };
        let mut closed_since = BTreeMap::new();
        for record in &trace.records {
            match *record {
                Record::Client { client, ref name, ref job, ref attributes, ref gpu } => {
                    let client = window.client(client);
                    (client.program, client.job, client.gpu, client.attributes) = (name, job, gpu, attributes.clone());
                }
                Record::Work { client, queue, ref shape, issued, start, duration, timing, .. } => {
                    let Some(span) = cut(start, start.saturating_add(duration)) else { continue };
                    window.estimated += u64::from(timing == Timing::Estimated);
                    window.queue(client, queue).work.push(Piece { shape, span, delay: start.saturating_sub(issued) });
                }
                Record::Held { client, queue, start, duration, .. } => {
                    let Some(span) = cut(start, start.saturating_add(duration)) else { continue };
                    window.queue(client, queue).held.push(span);
                }
                Record::Mode { client, queue: None, at, stopped: true, .. } => {
                    _ = closed_since.entry(client).or_insert(at)
                }
                Record::Mode { client, queue: None, at, .. } => {
                    window
                        .client(client)
                        .closed
                        .extend(closed_since.remove(&client).and_then(|since| cut(since, at.max(since))));
                }
                Record::Policy { at, ref kind, ref text } => {
                    window.events.extend(cut(at, at).map(|span| PolicyEvent {
                        at_ns: span.start,
                        kind,
                        text: text.into(),
                    }));
                }
                Record::Move { client, start, duration, direction, bytes, ref refusal } => {
                    let name = window.client(client).attributes.name.clone();
                    let outcome = refusal.as_ref().map_or(String::new(), |refusal| format!(", and no more: {refusal}"));
                    let text = format!(
                        "{name} moved {} {} in {}{outcome}",
                        ByteSize(bytes),
                        direction.name(),
                        show_duration(duration)
                    );
                    let event = |span: Span| PolicyEvent { at_ns: span.start, kind: "move", text: text.into() };
                    window.events.extend(cut(start, start.saturating_add(duration)).map(event));
                }
                Record::Api { client, ref name, calls, time } => {
                    let sum = window.client(client).api.entry(name).or_default();
                    *sum = (sum.0.saturating_add(calls), sum.1.saturating_add(time));
                }
                Record::Dropped { count, .. } => window.dropped = window.dropped.saturating_add(count),
                Record::Queue { .. } | Record::Mode { .. } | Record::Synchronized { .. } | Record::Residency { .. } => {
                }
                Record::Hint { .. } | Record::RequestBegan { .. } | Record::RequestEnded { .. } => {}
                Record::Memory { .. } | Record::Refused { .. } | Record::Metric { .. } => {}
            }
        }
        // A client that is never opened again counts as closed until its last work ends.
        for (client, since) in closed_since {
            let client = window.client(client);
            let end = client.work().map(|work| extent.start + work.span.end).max().unwrap_or(0);
            client.closed.extend(cut(since, end.max(since)));
        }
        // CUPTI hands over each thread's work separately.
        let queues = window.clients.values_mut().flat_map(|client| client.queues.values_mut());
        queues.for_each(|queue| queue.work.sort_by_key(|work| work.span.start));
        window.events.sort_by_key(|event| event.at_ns);
        Ok(window)
    }

    pub fn length(&self) -> Nanos {
        self.span.end - self.span.start
    }

    /// The fraction of the window in which the client had work on the GPU.
    pub fn busy(&self, client: &Client) -> f64 {
        covered(client.work().map(|work| &work.span)) as f64 / self.length().max(1) as f64
    }

    fn client(&mut self, id: u32) -> &mut Client<'a> {
        self.clients.entry(id).or_default()
    }

    fn queue(&mut self, client: u32, queue: u32) -> &mut Queue<'a> {
        self.client(client).queues.entry(queue).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_behind_its_own_work_is_no_stall() {
        let shape = Shape::default();
        let work = [(10..20, 8), (20..30, 15), (35..40, 25), (50..60, 0)];
        let work = work.map(|(span, delay)| Piece { shape: &shape, span, delay }).into();
        assert_eq!(Vec::from_iter(Queue { work, held: Vec::new() }.stalls(4)), [4..10, 30..35]);
    }
}
