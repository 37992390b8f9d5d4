//! A report's timeline. Its size is bounded by its pixels, not by the length of the trace.

use std::cmp::Reverse;
use std::fmt::{Error, Result, Write};
use std::time::Duration;

use cugate_core::Nanos;
use cugate_core::units::show_duration;

use super::window::{Client, Queue, Span, Window, total};
use crate::output::Kind;
use crate::svg::{CHARACTER, COLOURS, INK, MUTED, RULE, escape};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 190.0;
/// The width of the plot, in which each pixel is one column of shading.
const COLUMNS: usize = 786;
const TOP: f64 = 50.0;
const ROW: f64 = 30.0;
const CLIENT_PADDING: f64 = 10.0;
const MAX_CLIENTS: usize = 24;
const MAX_ROWS: usize = 8;
/// Anything narrower than this many pixels is drawn as shading.
const WIDE: f64 = 3.0;

const WAITING: &str = "#f59e0b";
const CLOSED: &str = "#fbd5d0";

const START: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="#;
const FONT: &str = r#"font-family="Helvetica, Arial, sans-serif" font-size="11">"#;

/// Somebody else's drawing is another kind of file.
pub const KIND: Kind = Kind {
    name: "timeline",
    matches: |head| {
        let head = String::from_utf8_lossy(head);
        head.lines().next().is_some_and(|line| line.starts_with(START) && line.ends_with(FONT))
    },
};

pub fn draw(window: &Window) -> std::result::Result<String, Error> {
    let mut clients: Vec<_> = window.clients.iter().filter(|(_, client)| !client.queues.is_empty()).collect();
    let left_out = clients.len().saturating_sub(MAX_CLIENTS);
    clients.sort_by_cached_key(|(_, client)| Reverse(total(client.work().map(|work| &work.span))));
    clients.truncate(MAX_CLIENTS);
    clients.sort_by_key(|(id, client)| (client.gpu, Reverse(client.attributes.priority), **id));
    let bottom = TOP + clients.iter().map(|(_, client)| height(client)).sum::<f64>();

    let mut canvas = Canvas { svg: String::new(), window };
    let full = bottom + 40.0;
    writeln!(canvas.svg, r#"{START}"{WIDTH}" height="{full}" viewBox="0 0 {WIDTH} {full}" {FONT}"#)?;
    writeln!(canvas.svg, r#"<rect width="{WIDTH}" height="{full}" rx="6" fill="white"/>"#)?;
    canvas.axis(bottom)?;
    let mut y = TOP;
    for ((_, client), colour) in clients.into_iter().zip(COLOURS.iter().cycle()) {
        canvas.client(client, y, colour)?;
        y += height(client);
    }
    canvas.events(bottom)?;
    canvas.legend(bottom + 24.0, left_out)?;
    Ok(canvas.svg + "</svg>\n")
}

fn height(client: &Client) -> f64 {
    client.queues.len().min(MAX_ROWS) as f64 * ROW + 2.0 * CLIENT_PADDING
}

struct Canvas<'a> {
    svg: String,
    window: &'a Window<'a>,
}

impl Canvas<'_> {
    /// Pixels from the left edge of the plot.
    fn offset(&self, time: Nanos) -> f64 {
        (time - self.window.span.start) as f64 / self.window.length().max(1) as f64 * COLUMNS as f64
    }

    fn text(&mut self, (x, y): (f64, f64), fill: &str, attributes: &str, escaped: &str) -> Result {
        writeln!(self.svg, r#"<text x="{x:.1}" y="{y}" fill="{fill}" {attributes}>{escaped}</text>"#)
    }

    fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), stroke: &str, attributes: &str) -> Result {
        writeln!(self.svg, r#"<path d="M{x1:.1} {y1}L{x2:.1} {y2}" stroke="{stroke}" {attributes}/>"#)
    }

    fn axis(&mut self, bottom: f64) -> Result {
        let Span { start, end } = self.window.span;
        let least = self.window.length() / 10 + 1;
        let step = [1, 2, 5, 10]
            .map(|m| m * 10u64.pow(least.ilog10()))
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or(least);
        for tick in (start.div_ceil(step)..=end / step).map(|n| n * step) {
            let (x, label) = (LEFT + self.offset(tick), format!("{:?}", Duration::from_nanos(tick)));
            self.line((x, TOP - 4.0), (x, bottom), RULE, r#"stroke-width="0.6""#)?;
            self.text((x, TOP - 9.0), MUTED, r#"text-anchor="middle""#, if tick == 0 { "0" } else { &label })?;
        }
        self.line((16.0, bottom), (LEFT + COLUMNS as f64, bottom), RULE, "")
    }

    fn client(&mut self, client: &Client, y: f64, colour: &str) -> Result {
        self.line((16.0, y), (LEFT + COLUMNS as f64, y), RULE, "")?;
        self.shade(client.closed.iter(), y + 1.0, height(client) - 2.0, CLOSED)?;
        let one_row = client.queues.len() == 1;
        self.text(
            (16.0, y + 23.0),
            colour,
            r#"font-size="13" font-weight="bold""#,
            &escape(client.name(), if one_row { 21 } else { 13 }),
        )?;
        let share = format!("{:.0}% of GPU", self.window.busy(client) * 100.0);
        let priority = format!("priority {}", client.attributes.priority);
        let lines = if one_row { vec![format!("{priority}, {share}")] } else { vec![priority, share] };
        for (index, line) in lines.iter().enumerate() {
            self.text((16.0, y + 38.0 + 14.0 * index as f64), MUTED, "", line)?;
        }

        let queues: Vec<_> = client.queues.iter().collect();
        for row in 0..queues.len().min(MAX_ROWS) {
            let shown = if row + 1 == MAX_ROWS { &queues[row..] } else { &queues[row..=row] };
            let y = y + CLIENT_PADDING + row as f64 * ROW;
            if !one_row {
                let label =
                    if let [(id, _)] = shown { format!("stream {id}") } else { format!("{} more", shown.len()) };
                self.text((LEFT - 8.0, y + 18.0), MUTED, r#"text-anchor="end""#, &label)?;
            }
            self.row(&shown.iter().map(|(_, queue)| *queue).collect::<Vec<_>>(), y, colour)?;
        }
        Ok(())
    }

    fn row(&mut self, queues: &[&Queue], y: f64, colour: &str) -> Result {
        let (top, bar) = (y + 3.0, ROW - 8.0);
        let (mut narrow, mut drawn_to) = (Vec::new(), 0);
        for work in queues.iter().flat_map(|queue| &queue.work) {
            let x = self.offset(work.span.start);
            let width = self.offset(work.span.end) - x;
            if width < WIDE || work.span.start < drawn_to {
                narrow.push(&work.span);
                continue;
            }
            drawn_to = work.span.end;
            let (x, name) = (LEFT + x, cugate_trace::display_name(work.shape));
            write!(
                self.svg,
                r#"<rect x="{x:.1}" y="{top}" width="{:.1}" height="{bar}" rx="1.5" fill="{colour}">"#,
                width - 0.6
            )?;
            writeln!(
                self.svg,
                "<title>{} ({})</title></rect>",
                escape(&name, 100),
                show_duration(total([&work.span]))
            )?;
            let room = ((width - 8.0) / CHARACTER) as usize;
            if room >= name.len().clamp(2, 8) {
                self.text((x + 4.0, top + 15.0), "white", "", &escape(&name, room))?;
            }
        }
        self.shade(narrow.into_iter(), top, bar, colour)?;
        let pixel = self.window.length() / COLUMNS as u64;
        let stalls = queues.iter().flat_map(|queue| queue.stalls(self.window.span.start));
        let stalls: Vec<_> = stalls.filter(|stall| stall.end - stall.start > pixel).collect();
        self.shade(queues.iter().flat_map(|queue| &queue.held).chain(&stalls), top + bar + 1.0, 3.0, WAITING)
    }

    /// Fills each column as strongly as the spans cover it, and faintly if they touch it at all.
    fn shade<'s>(&mut self, spans: impl Iterator<Item = &'s Span>, y: f64, height: f64, colour: &str) -> Result {
        let mut cover = [0.0; COLUMNS];
        for span in spans {
            let (start, end) = (self.offset(span.start), self.offset(span.end));
            for (column, sum) in cover.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
                *sum += end.min(column as f64 + 1.0) - start.max(column as f64);
            }
        }
        let tenths = cover.map(|sum| if sum > 0.0 { (sum * 10.0).round().clamp(2.0, 10.0) as u8 } else { 0 });
        let mut x = LEFT;
        for run in tenths.chunk_by(u8::eq) {
            let (width, opacity) = (run.len(), f64::from(run[0]) / 10.0);
            if opacity > 0.0 {
                write!(self.svg, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}" "#)?;
                writeln!(self.svg, r#"opacity="{opacity}" shape-rendering="crispEdges"/>"#)?;
            }
            x += width as f64;
        }
        Ok(())
    }

    /// A dashed line for each swap, fault and watchdog hit, labelled where there is room.
    fn events(&mut self, bottom: f64) -> Result {
        let (mut line_free, mut label_free) = (0.0, 0.0);
        for event in self.window.events.iter().filter(|event| event.kind != "log") {
            let x = LEFT + self.offset(event.at_ns);
            if x >= line_free {
                self.line((x, TOP), (x, bottom), INK, r#"stroke-dasharray="3 3""#)?;
                line_free = x + 4.0;
            }
            let room = 40.min(((WIDTH - x) / CHARACTER) as usize);
            if x >= label_free {
                let label = escape(&format!("{}: {}", event.kind, event.text), room);
                self.text((x - 4.0, 22.0), INK, "", &format!("▾ {label}"))?;
                label_free = x + (label.len() + 3) as f64 * CHARACTER;
            }
        }
        Ok(())
    }

    fn legend(&mut self, y: f64, left_out: usize) -> Result {
        let mut x = LEFT;
        for (colour, height, label) in
            [(MUTED, 12.0, "on the GPU"), (CLOSED, 12.0, "closed"), (WAITING, 3.0, "waiting")]
        {
            let top = y - 4.0 - height / 2.0;
            writeln!(self.svg, r#"<rect x="{x}" y="{top}" width="16" height="{height}" rx="1.5" fill="{colour}"/>"#)?;
            self.text((x + 21.0, y), MUTED, "", label)?;
            x += 36.0 + label.len() as f64 * 6.0;
        }
        let notes = [
            (self.window.estimated, "times are estimated".to_owned()),
            (self.window.dropped, format!("{} records dropped", self.window.dropped)),
            (self.window.cut.is_some().into(), "the trace is cut".to_owned()),
            (left_out as u64, format!("{left_out} smaller clients left out")),
        ];
        let notes: Vec<_> = notes.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| note).collect();
        self.text((LEFT + COLUMNS as f64, y), MUTED, r#"text-anchor="end""#, &notes.join("; "))
    }
}
