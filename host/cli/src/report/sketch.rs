//! What a timeline shows, gathered by pixel, so that its size does not depend on the length of the trace.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use bytesize::ByteSize;
use cugate_core::{Nanos, Shape, text};
use cugate_trace::{Record, Refuser};

use super::closures::Closures;
use super::totals::Totals;
use crate::traces::{Input, Span, Survey, Window};

/// The width of the plot, in which each pixel is one column of shading.
pub const COLUMNS: usize = 786;
const MAX_CLIENTS: usize = 24;
const MAX_ROWS: usize = 8;
const MAX_METRICS: usize = 8;
/// Anything narrower than this many pixels is drawn as shading.
const WIDE: f64 = 3.0;
const LONGEST_TEXT: usize = 200;

/// Pixels from the left edge of the plot.
pub fn offset(window: &Window, time: Nanos) -> f64 {
    (time - window.span.start) as f64 / window.length().max(1) as f64 * COLUMNS as f64
}

/// That of a moment on the trace's own clock, if it is in the window.
fn column(window: &Window, at: Nanos) -> Option<usize> {
    window.cut(at, at).map(|span| (offset(window, span.start) as usize).min(COLUMNS - 1))
}

/// How much of each column some spans cover.
pub struct Shading(pub [f64; COLUMNS]);

impl Default for Shading {
    fn default() -> Self {
        Self([0.0; COLUMNS])
    }
}

impl Shading {
    fn add(&mut self, window: &Window, span: &Span) {
        let (start, end) = (offset(window, span.start), offset(window, span.end));
        for (column, sum) in self.0.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
            *sum += end.min(column as f64 + 1.0) - start.max(column as f64);
        }
    }
}

/// For each column with any, the first thing that happened in it and how many did.
#[derive(Default)]
pub struct Marks(pub BTreeMap<usize, (String, u64)>);

impl Marks {
    fn add(&mut self, window: &Window, at: Nanos, what: &str) {
        if let Some(column) = column(window, at) {
            self.0.entry(column).or_insert_with(|| (text::clip(what, LONGEST_TEXT).into(), 0)).1 += 1;
        }
    }
}

/// The last value in each column in which it changed.
#[derive(Default)]
pub struct Curve(pub BTreeMap<usize, f64>);

impl Curve {
    fn add(&mut self, window: &Window, at: Nanos, value: f64) {
        let column = column(window, at.max(window.origin + window.span.start));
        self.0.extend(column.filter(|_| value.is_finite()).map(|column| (column, value)));
    }
}

#[derive(Default)]
pub struct Row {
    pub queues: Vec<u32>,
    /// The end and the shape of each piece that gets a bar, by its start.
    pub bars: BTreeMap<Nanos, (Nanos, Arc<Shape>)>,
    pub narrow: Shading,
    /// Held, or with work and running none.
    pub waiting: Shading,
}

#[derive(Default)]
pub struct Lane {
    pub client: u32,
    pub rows: Vec<Row>,
    pub closed: Shading,
    /// Hints, and the beginnings of requests.
    pub hints: Marks,
    pub memory: Curve,
    pub refusals: Marks,
    /// For each queue, its row and the end of its latest work.
    queues: HashMap<u32, (usize, Nanos)>,
}

impl Lane {
    fn new(client: u32, queues: impl Iterator<Item = u32>) -> Self {
        let mut lane = Self { client, ..Self::default() };
        for (place, queue) in queues.enumerate() {
            let row = place.min(MAX_ROWS - 1);
            lane.rows.resize_with(row + 1, Row::default);
            lane.rows[row].queues.push(queue);
            lane.queues.insert(queue, (row, 0));
        }
        lane
    }

    fn work(&mut self, window: &Window, queue: u32, shape: Arc<Shape>, span: Span, delay: Nanos) {
        let Some((row, free_since)) = self.queues.get_mut(&queue) else { return };
        let row = &mut self.rows[*row];
        // Waiting behind its own work is no stall.
        let stall = span.start.saturating_sub(delay).max(*free_since).max(window.span.start)..span.start;
        *free_since = span.end.max(*free_since);
        if stall.end.saturating_sub(stall.start) > window.length() / COLUMNS as u64 {
            row.waiting.add(window, &stall);
        }
        let overlaps = row.bars.range(..span.end).next_back().is_some_and(|(_, (end, _))| *end > span.start);
        if overlaps || offset(window, span.end) - offset(window, span.start) < WIDE {
            row.narrow.add(window, &span);
        } else {
            row.bars.insert(span.start, (span.end, shape));
        }
    }

    fn take(&mut self, window: &Window, record: Record) {
        match record {
            Record::Work { queue, shape, issued, start, duration, .. } => {
                if let Some(span) = window.cut(start, start.saturating_add(duration)) {
                    self.work(window, queue, shape, span, start.saturating_sub(issued));
                }
            }
            Record::Held { queue, start, duration, .. } => {
                let found = self.queues.get(&queue).zip(window.cut(start, start.saturating_add(duration)));
                found.into_iter().for_each(|((row, _), span)| self.rows[*row].waiting.add(window, &span));
            }
            Record::Hint { at, key, value, .. } => self.hints.add(window, at, &format!("{key}={value}")),
            Record::RequestBegan { at, opening, .. } => {
                self.hints.add(window, at, &format!("request {} {}", opening.number, opening.name));
            }
            Record::Memory { at, bytes, .. } => self.memory.add(window, at, bytes as f64),
            Record::Refused { at, bytes, by, .. } => {
                let why = match by {
                    Refuser::Cap => "it passes the job's cap",
                    Refuser::Policy => "the policy refused it",
                    Refuser::Card => "the card is full",
                };
                self.refusals.add(window, at, &format!("an allocation of {} failed: {why}", ByteSize(bytes)));
            }
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Sketch {
    pub lanes: Vec<Lane>,
    pub clients_left_out: usize,
    pub log: Marks,
    /// By name and GPU.
    pub metrics: BTreeMap<(String, String), Curve>,
    pub has_more_metrics: bool,
}

impl Sketch {
    pub fn of(input: &mut Input, survey: &Survey, totals: &Totals) -> Result<Self> {
        let mut clients: Vec<_> = totals.clients.iter().filter(|(_, client)| !client.queues.is_empty()).collect();
        let clients_left_out = clients.len().saturating_sub(MAX_CLIENTS);
        clients.sort_by_key(|(_, client)| Reverse(client.gpu_time));
        clients.truncate(MAX_CLIENTS);
        clients.sort_by_key(|(id, _)| (&survey.who(**id).gpu, Reverse(survey.who(**id).priority), **id));
        let lanes = clients.into_iter().map(|(id, client)| Lane::new(*id, client.queues.iter().copied())).collect();
        let (mut sketch, mut closures) = (Self { lanes, clients_left_out, ..Self::default() }, Closures::default());
        let window = &survey.window;
        input.read(|record| {
            closures.follow(&record, window)?.into_iter().for_each(|closure| sketch.close(window, closure));
            sketch.take(window, record);
            Ok(())
        })?;
        closures.rest(window).for_each(|closure| sketch.close(window, closure));
        sketch.metrics.retain(|_, curve| !curve.0.is_empty());
        Ok(sketch)
    }

    fn lane(&mut self, client: u32) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.client == client)
    }

    fn close(&mut self, window: &Window, (client, span): (u32, Span)) {
        self.lane(client).into_iter().for_each(|lane| lane.closed.add(window, &span));
    }

    fn take(&mut self, window: &Window, mut record: Record) {
        match record {
            Record::Policy { at, kind, text } if kind == "log" => self.log.add(window, at, &text),
            Record::Metric { at, gpu, name, value } => {
                let key = (name, gpu);
                match self.metrics.len() < MAX_METRICS || self.metrics.contains_key(&key) {
                    true => self.metrics.entry(key).or_default().add(window, at, value),
                    false => self.has_more_metrics = true,
                }
            }
            _ => {
                if let Some(lane) = record.client_mut().and_then(|client| self.lane(*client)) {
                    lane.take(window, record);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_behind_its_own_work_is_no_stall() {
        let window = Window { origin: 0, span: 4..4 + COLUMNS as u64, is_open: true };
        let mut lane = Lane::new(1, [1].into_iter());
        for (span, delay) in [(10..20, 8), (20..30, 15), (35..40, 25), (50..60, 0)] {
            lane.work(&window, 1, Arc::default(), span, delay);
        }
        let waiting = (4..).zip(lane.rows[0].waiting.0).filter(|(_, cover)| *cover > 0.5).map(|(time, _)| time);
        assert_eq!(Vec::from_iter(waiting), Vec::from_iter((4..10).chain(30..35)));
    }
}
