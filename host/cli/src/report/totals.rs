//! Adds up the part of a trace that a report covers, by client.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use bytesize::ByteSize;
use cugate_core::units::show_duration;
use cugate_core::{LaunchKind, Nanos, Shape};
use cugate_trace::{Record, Timing};

use super::closures::Closures;
use crate::traces::{Budget, Cover, Input, Span, Spread, Survey};

/// Of all clients' covers together, and again of their spreads. They are counted after each `CHECK` launches.
const ENTRIES: usize = 1 << 19;
const CHECK: u64 = 1 << 16;
/// The bytes that are kept of the log, and again of the other events.
const EVENT_BYTES: usize = 8 << 20;
const EVENT_ENTRY: usize = 128;

pub struct Kernel {
    pub shape: Arc<Shape>,
    pub launches: u64,
    pub time: Nanos,
    pub longest: Nanos,
}

#[derive(Default)]
pub struct Client {
    pub queues: BTreeSet<u32>,
    pub kernels: HashMap<(LaunchKind, Arc<str>), Kernel>,
    pub gpu_time: Nanos,
    pub busy: Cover,
    /// From the application's call to the start on the GPU.
    pub delays: Spread,
    pub held: u64,
    pub held_time: Nanos,
    pub closed_time: Nanos,
    /// Calls and time of each API function, over the whole trace.
    pub api: BTreeMap<String, (u64, Nanos)>,
}

#[derive(serde::Serialize)]
pub struct PolicyEvent {
    pub at_ns: Nanos,
    pub kind: String,
    pub text: String,
}

#[derive(Default)]
pub struct Totals {
    pub clients: BTreeMap<u32, Client>,
    pub events: Vec<PolicyEvent>,
    pub events_left_out: u64,
    pub launches: u64,
    /// How many of those have estimated times.
    pub estimated: u64,
    budget: Budget,
    /// Of the log, and of the rest.
    event_bytes: [usize; 2],
}

fn add(sum: &mut Nanos, span: &Span) {
    *sum = sum.saturating_add(span.end - span.start);
}

impl Totals {
    pub fn of(input: &mut Input, survey: &Survey) -> Result<Self> {
        let clients = survey.clients.keys().map(|id| (*id, Client::default())).collect();
        let (mut totals, mut closures) = (Self { clients, ..Self::default() }, Closures::default());
        input.read(|record| {
            if let Some((client, span)) = closures.follow(&record, &survey.window)? {
                add(&mut totals.client(client)?.0.closed_time, &span);
            }
            totals.take(record, survey)
        })?;
        for (client, span) in closures.rest(&survey.window) {
            add(&mut totals.client(client)?.0.closed_time, &span);
        }
        totals.events.sort_by_key(|event| event.at_ns);
        Ok(totals)
    }

    fn take(&mut self, record: Record, survey: &Survey) -> Result<()> {
        let cut = |start: Nanos, duration| survey.window.cut(start, start.saturating_add(duration));
        match record {
            Record::Work { client, queue, shape, issued, start, duration, timing, .. } => {
                let Some(span) = cut(start, duration) else { return Ok(()) };
                self.estimated += u64::from(timing == Timing::Estimated);
                self.work(client, queue, shape, span, start.saturating_sub(issued))?;
            }
            Record::Held { client, queue, start, duration, .. } => {
                let Some(span) = cut(start, duration) else { return Ok(()) };
                let (client, _) = self.queue(client, queue)?;
                client.held += 1;
                add(&mut client.held_time, &span);
            }
            Record::Policy { at, kind, text } => self.event(cut(at, 0), kind, text),
            Record::Move { client, start, duration, direction, bytes, refusal } => {
                let (name, took) = (survey.who(client).name(), show_duration(duration));
                let outcome = refusal.map_or(String::new(), |refusal| format!(", and no more: {refusal}"));
                let text = format!("{name} moved {} {} in {took}{outcome}", ByteSize(bytes), direction.name());
                self.event(cut(start, duration), "move".into(), text);
            }
            Record::Api { client, name, calls, time } => {
                let (client, budget) = self.client(client)?;
                if !client.api.contains_key(&name) {
                    budget.spend(name.len())?;
                }
                let sum = client.api.entry(name).or_default();
                *sum = (sum.0.saturating_add(calls), sum.1.saturating_add(time));
            }
            _ => {}
        }
        Ok(())
    }

    fn work(&mut self, client: u32, queue: u32, shape: Arc<Shape>, span: Span, delay: Nanos) -> Result<()> {
        let (client, budget) = self.queue(client, queue)?;
        let kernel = client.kernels.entry((shape.kind, shape.name.clone()));
        let kernel = kernel.or_insert(Kernel { shape, launches: 0, time: 0, longest: 0 });
        if kernel.launches == 0 {
            budget.spend(kernel.shape.name.len())?;
        }
        (kernel.launches, kernel.longest) = (kernel.launches + 1, kernel.longest.max(span.end - span.start));
        add(&mut kernel.time, &span);
        add(&mut client.gpu_time, &span);
        client.busy.add(span);
        client.delays.add(delay);
        self.launches += 1;
        if self.launches.is_multiple_of(CHECK) {
            self.shrink(|client| client.busy.entries(), |client| client.busy.shrink());
            self.shrink(|client| client.delays.entries(), |client| client.delays.shrink());
        }
        Ok(())
    }

    /// If there are too many entries, the clients with more than their part give some up.
    fn shrink(&mut self, entries: fn(&Client) -> usize, shrink: fn(&mut Client)) {
        if self.clients.values().map(entries).sum::<usize>() > ENTRIES {
            let part = ENTRIES / self.clients.len();
            self.clients.values_mut().filter(|client| entries(client) > part).for_each(shrink);
        }
    }

    fn event(&mut self, span: Option<Span>, kind: String, text: String) {
        let Some(span) = span else { return };
        let bytes = &mut self.event_bytes[usize::from(kind != "log")];
        *bytes += EVENT_ENTRY + kind.len() + text.len();
        match *bytes <= EVENT_BYTES {
            true => self.events.push(PolicyEvent { at_ns: span.start, kind, text }),
            false => self.events_left_out += 1,
        }
    }

    fn client(&mut self, id: u32) -> Result<(&mut Client, &mut Budget)> {
        Ok((self.budget.entry(&mut self.clients, id)?, &mut self.budget))
    }

    fn queue(&mut self, client: u32, queue: u32) -> Result<(&mut Client, &mut Budget)> {
        let (client, budget) = self.client(client)?;
        if client.queues.insert(queue) {
            budget.spend(0)?;
        }
        Ok((client, budget))
    }
}
