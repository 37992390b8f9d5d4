//! The first reading of a trace: who is in it, and how long it lasts.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use cugate_core::units::{self, show_duration};
use cugate_core::{Nanos, text};
use cugate_trace::Record;

use super::{Budget, Input, Span};

/// Of a client's name, job and GPU.
const LONGEST_TEXT: usize = 1024;

#[derive(clap::Args)]
pub struct WindowArgs {
    /// Leave out this much after the first launch
    #[arg(long, value_name = "DURATION", value_parser = units::duration, default_value = "0s")]
    from: Nanos,
    /// Cover this much [default: to the end of the last work]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    span: Option<Nanos>,
}

/// A client, with its job's attributes as they were last set.
pub struct Who {
    pub name: String,
    pub job: String,
    pub gpu: String,
    pub priority: i32,
}

static UNKNOWN: Who = Who { name: String::new(), job: String::new(), gpu: String::new(), priority: 0 };

impl Who {
    pub fn name(&self) -> &str {
        if self.name.is_empty() { "unnamed" } else { &self.name }
    }
}

/// The part of a trace that the user asked for.
#[derive(Clone)]
pub struct Window {
    /// The time of the first launch, from which the other times here count.
    pub origin: Nanos,
    pub span: Span,
    /// Whether it reaches the end of the trace.
    pub is_open: bool,
}

impl Window {
    pub fn length(&self) -> Nanos {
        self.span.end - self.span.start
    }

    /// What lies in the window of something between these times of the trace's own clock.
    pub fn cut(&self, start: Nanos, end: Nanos) -> Option<Span> {
        let (start, end) = (start.saturating_sub(self.origin), end.saturating_sub(self.origin));
        let Span { start: from, end: to } = self.span;
        ((start < to || self.is_open) && (end > from || start >= from))
            .then(|| start.clamp(from, to)..end.clamp(from, to))
    }
}

pub struct Survey {
    pub window: Window,
    pub clients: BTreeMap<u32, Who>,
    /// Over the whole trace.
    pub dropped: u64,
}

impl Survey {
    /// `watch` sees each record too.
    pub fn of(input: &mut Input, args: &WindowArgs, mut watch: impl FnMut(&Record) -> Result<()>) -> Result<Self> {
        let WindowArgs { from, span } = *args;
        ensure!(span != Some(0), "--span is zero; give a duration such as 50ms");
        let (mut clients, mut budget, mut dropped) = (BTreeMap::new(), Budget::default(), 0u64);
        let mut extent = None::<Span>;
        let mut extend = |start: Nanos, end: Nanos| {
            extent = Some(extent.as_ref().map_or(start..end, |it| it.start.min(start)..it.end.max(end)));
        };
        input.read(|record| {
            watch(&record)?;
            match record {
                Record::Work { issued, start, duration, .. } => {
                    extend(issued.min(start), start.saturating_add(duration))
                }
                Record::Held { start, duration, .. } | Record::Move { start, duration, .. } => {
                    extend(start, start.saturating_add(duration))
                }
                Record::Dropped { count, .. } => dropped = dropped.saturating_add(count),
                Record::Client { client, name, job, attributes, gpu } => {
                    let name = if attributes.name.is_empty() { name } else { attributes.name };
                    let [name, job, gpu] = [name, job, gpu].map(|it| text::clip(&it, LONGEST_TEXT).to_owned());
                    let size = name.len() + job.len() + gpu.len();
                    let before = clients.insert(client, Who { name, job, gpu, priority: attributes.priority });
                    if before.is_none_or(|it| it.name.len() + it.job.len() + it.gpu.len() < size) {
                        budget.spend(size)?;
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        let extent = extent.unwrap_or_default();
        let length = extent.end - extent.start;
        ensure!(
            from == 0 || from < length,
            "--from is past the end of the trace, which lasts {}",
            show_duration(length)
        );
        let to = span.map_or(length, |span| length.min(from.saturating_add(span)));
        Ok(Self { window: Window { origin: extent.start, span: from..to, is_open: to == length }, clients, dropped })
    }

    pub fn who(&self, client: u32) -> &Who {
        self.clients.get(&client).unwrap_or(&UNKNOWN)
    }
}
