//! Draws a report's timeline.

use std::fmt::{Error, Result, Write};
use std::time::Duration;

use bytesize::ByteSize;
use cugate_core::Nanos;
use cugate_core::units::show_duration;

use super::sketch::{self, COLUMNS, Curve, Lane, Marks, Row, Shading, Sketch};
use super::summary::Summary;
use crate::output::Kind;
use crate::svg::{CHARACTER, COLOURS, INK, MUTED, RULE, escape};
use crate::traces::{Span, Window};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 190.0;
const TOP: f64 = 50.0;
const ROW: f64 = 30.0;
/// The height of a row of marks or of a curve.
const STRIP: f64 = 18.0;
const PADDING: f64 = 10.0;

const REFUSED: &str = "#cf222e";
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

pub fn draw(sketch: &Sketch, summary: &Summary, window: &Window) -> std::result::Result<String, Error> {
    let strips = sketch.metrics.len() + usize::from(!sketch.log.0.is_empty());
    let policy = if strips > 0 { strips as f64 * STRIP + 2.0 * PADDING } else { 0.0 };
    let bottom = TOP + sketch.lanes.iter().map(height).sum::<f64>() + policy;

    let mut canvas = Canvas { svg: String::new(), summary, window };
    let full = bottom + 40.0;
    writeln!(canvas.svg, r#"{START}"{WIDTH}" height="{full}" viewBox="0 0 {WIDTH} {full}" {FONT}"#)?;
    writeln!(canvas.svg, r#"<rect width="{WIDTH}" height="{full}" rx="6" fill="white"/>"#)?;
    canvas.axis(bottom)?;
    let mut y = TOP;
    for (lane, colour) in sketch.lanes.iter().zip(COLOURS.iter().cycle()) {
        canvas.lane(lane, y, colour)?;
        y += height(lane);
    }
    if strips > 0 {
        canvas.policy(sketch, y)?;
    }
    canvas.events(bottom)?;
    canvas.legend(bottom + 24.0, sketch)?;
    Ok(canvas.svg + "</svg>\n")
}

/// Whether it has a strip for hints, and one for memory.
fn strips(lane: &Lane) -> [bool; 2] {
    [!lane.hints.0.is_empty(), !lane.memory.0.is_empty() || !lane.refusals.0.is_empty()]
}

fn height(lane: &Lane) -> f64 {
    lane.rows.len() as f64 * ROW + strips(lane).map(f64::from).iter().sum::<f64>() * STRIP + 2.0 * PADDING
}

struct Canvas<'a> {
    svg: String,
    summary: &'a Summary<'a>,
    window: &'a Window,
}

impl Canvas<'_> {
    fn offset(&self, time: Nanos) -> f64 {
        sketch::offset(self.window, time)
    }

    fn label(&mut self, y: f64, escaped: &str) -> Result {
        self.text((LEFT - 8.0, y), MUTED, r#"text-anchor="end""#, escaped)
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

    fn lane(&mut self, lane: &Lane, mut y: f64, colour: &str) -> Result {
        let Some(client) = self.summary.clients.iter().find(|row| row.id == lane.client) else { return Ok(()) };
        self.line((16.0, y), (LEFT + COLUMNS as f64, y), RULE, "")?;
        self.shade(&lane.closed, y + 1.0, height(lane) - 2.0, CLOSED)?;
        let one_row = lane.rows.len() == 1;
        let name = escape(client.name, if one_row { 21 } else { 13 });
        self.text((16.0, y + 23.0), colour, r#"font-size="13" font-weight="bold""#, &name)?;
        let share = format!("{:.0}% of GPU", client.gpu_busy * 100.0);
        let priority = format!("priority {}", client.priority);
        let lines = if one_row { vec![format!("{priority}, {share}")] } else { vec![priority, share] };
        for (index, line) in lines.iter().enumerate() {
            self.text((16.0, y + 38.0 + 14.0 * index as f64), MUTED, "", line)?;
        }

        y += PADDING;
        for row in &lane.rows {
            match row.queues[..] {
                _ if one_row => {}
                [id] => self.label(y + 18.0, &format!("stream {id}"))?,
                _ => self.label(y + 18.0, &format!("{} more", row.queues.len()))?,
            }
            self.row(row, y, colour)?;
            y += ROW;
        }
        let [has_hints, has_memory] = strips(lane);
        if has_hints {
            self.label(y + 13.0, "hints, requests")?;
            self.marks(&lane.hints, y, colour)?;
            y += STRIP;
        }
        if has_memory {
            let most = lane.memory.0.values().fold(0.0, |most, bytes| bytes.max(most));
            self.label(y + 13.0, &format!("memory, to {}", ByteSize(most as u64)))?;
            self.curve(&lane.memory, y, colour, |bytes| ByteSize(bytes as u64).to_string())?;
            self.marks(&lane.refusals, y, REFUSED)?;
        }
        Ok(())
    }

    fn row(&mut self, row: &Row, y: f64, colour: &str) -> Result {
        let (top, bar) = (y + 3.0, ROW - 8.0);
        for (&start, (end, shape)) in &row.bars {
            let (x, width) = (LEFT + self.offset(start), self.offset(*end) - self.offset(start));
            let name = cugate_trace::display_name(shape);
            write!(
                self.svg,
                r#"<rect x="{x:.1}" y="{top}" width="{:.1}" height="{bar}" rx="1.5" fill="{colour}">"#,
                width - 0.6
            )?;
            writeln!(self.svg, "<title>{} ({})</title></rect>", escape(&name, 100), show_duration(end - start))?;
            let room = ((width - 8.0) / CHARACTER) as usize;
            if room >= name.len().clamp(2, 8) {
                self.text((x + 4.0, top + 15.0), "white", "", &escape(&name, room))?;
            }
        }
        self.shade(&row.narrow, top, bar, colour)?;
        self.shade(&row.waiting, top + bar + 1.0, 3.0, WAITING)
    }

    /// The policy's log and metrics.
    fn policy(&mut self, sketch: &Sketch, mut y: f64) -> Result {
        self.line((16.0, y), (LEFT + COLUMNS as f64, y), RULE, "")?;
        self.text((16.0, y + 23.0), INK, r#"font-size="13" font-weight="bold""#, "policy")?;
        y += PADDING;
        if !sketch.log.0.is_empty() {
            self.label(y + 13.0, "log")?;
            self.marks(&sketch.log, y, INK)?;
            y += STRIP;
        }
        for ((name, gpu), curve) in &sketch.metrics {
            self.label(y + 13.0, &escape(name, 18))?;
            self.curve(curve, y, MUTED, |value| format!("{value} ({name}, {gpu})"))?;
            y += STRIP;
        }
        Ok(())
    }

    /// A tick for each column, with its text beside it where there is room.
    fn marks(&mut self, marks: &Marks, y: f64, colour: &str) -> Result {
        let nexts = marks.0.keys().copied().skip(1).chain([COLUMNS]);
        for ((&column, (first, count)), next) in marks.0.iter().zip(nexts) {
            let (x, more) =
                (LEFT + column as f64, if *count > 1 { format!(", and {} more", count - 1) } else { "".into() });
            write!(self.svg, r#"<rect x="{x}" y="{}" width="1.5" height="11" fill="{colour}">"#, y + 4.0)?;
            writeln!(self.svg, "<title>{}{more}</title></rect>", escape(first, 200))?;
            let room = (((next - column) as f64 - 8.0) / CHARACTER) as usize;
            if room >= first.len().clamp(2, 8) {
                self.text((x + 4.0, y + 13.0), colour, r#"font-size="10""#, &escape(first, room))?;
            }
        }
        Ok(())
    }

    /// Steps between zero and its extremes.
    fn curve(&mut self, curve: &Curve, y: f64, colour: &str, show: impl Fn(f64) -> String) -> Result {
        let Some(((first, _), (_, &last))) = curve.0.first_key_value().zip(curve.0.last_key_value()) else {
            return Ok(());
        };
        let (least, most) = curve.0.values().fold((0f64, 0f64), |(least, most), it| (least.min(*it), most.max(*it)));
        // Halves, so that the distance between two finite values is finite.
        let part = |value: f64| (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0).max(f64::MIN_POSITIVE);
        let level = |value| y + STRIP - 2.0 - part(value) * (STRIP - 5.0);
        write!(self.svg, r#"<path fill="none" stroke="{colour}" d="M{} {:.1}"#, LEFT + *first as f64, level(0.0))?;
        for (column, value) in &curve.0 {
            write!(self.svg, "H{}V{:.1}", LEFT + *column as f64, level(*value))?;
        }
        let title = escape(&format!("at most {}; at the end {}", show(most), show(last)), 200);
        writeln!(self.svg, r#"H{}"><title>{title}</title></path>"#, LEFT + COLUMNS as f64)
    }

    /// Fills each column as strongly as it is covered, and faintly if it is touched at all.
    fn shade(&mut self, Shading(cover): &Shading, y: f64, height: f64, colour: &str) -> Result {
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
        for event in self.summary.events.iter().filter(|event| event.kind != "log") {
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

    fn legend(&mut self, y: f64, sketch: &Sketch) -> Result {
        let mut x = LEFT;
        for (colour, height, label) in
            [(MUTED, 12.0, "on the GPU"), (CLOSED, 12.0, "closed"), (WAITING, 3.0, "waiting")]
        {
            let top = y - 4.0 - height / 2.0;
            writeln!(self.svg, r#"<rect x="{x}" y="{top}" width="16" height="{height}" rx="1.5" fill="{colour}"/>"#)?;
            self.text((x + 21.0, y), MUTED, "", label)?;
            x += 36.0 + label.len() as f64 * 6.0;
        }
        let Summary { estimated, dropped, cut, .. } = *self.summary;
        let notes = [
            (estimated > 0, "times are estimated".to_owned()),
            (dropped > 0, format!("{dropped} records dropped")),
            (cut.is_some(), "the trace is cut".to_owned()),
            (sketch.clients_left_out > 0, format!("{} smaller clients left out", sketch.clients_left_out)),
            (sketch.has_more_metrics, "some metrics left out".to_owned()),
        ];
        let notes: Vec<_> = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note).collect();
        self.text((LEFT + COLUMNS as f64, y), MUTED, r#"text-anchor="end""#, &notes.join("; "))
    }
}
