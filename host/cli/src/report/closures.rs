//! The spans for which the policy had each client closed.

use std::collections::BTreeMap;

use anyhow::Result;
use cugate_core::Nanos;
use cugate_trace::Record;

use crate::traces::{Budget, Span, Window};

#[derive(Default)]
struct Gate {
    closed_since: Option<Nanos>,
    /// The end of the client's last work.
    worked_until: Nanos,
}

#[derive(Default)]
pub struct Closures {
    gates: BTreeMap<u32, Gate>,
    budget: Budget,
}

impl Closures {
    fn gate(&mut self, client: u32) -> Result<&mut Gate> {
        self.budget.entry(&mut self.gates, client)
    }

    /// Gives the client and the span, if this record ends one in the window.
    pub fn follow(&mut self, record: &Record, window: &Window) -> Result<Option<(u32, Span)>> {
        match *record {
            Record::Work { client, start, duration, .. } => {
                if let Some(span) = window.cut(start, start.saturating_add(duration)) {
                    let gate = self.gate(client)?;
                    gate.worked_until = gate.worked_until.max(window.origin + span.end);
                }
            }
            Record::Mode { client, queue: None, at, stopped: true, .. } => {
                self.gate(client)?.closed_since.get_or_insert(at);
            }
            Record::Mode { client, queue: None, at, .. } => {
                let since = self.gate(client)?.closed_since.take();
                return Ok(since.and_then(|since| window.cut(since, at.max(since))).map(|span| (client, span)));
            }
            _ => {}
        }
        Ok(None)
    }

    /// A client that is never opened again counts as closed until its last work ends.
    pub fn rest(self, window: &Window) -> impl Iterator<Item = (u32, Span)> {
        self.gates.into_iter().filter_map(|(client, Gate { closed_since, worked_until })| {
            Some((client, window.cut(closed_since?, worked_until.max(closed_since?))?))
        })
    }
}
