//! Draws series of points as SVG.

use std::fmt::{Error, Result, Write};
use std::time::Duration;

use super::scale::Scale;
use crate::output::Kind;
use crate::simulate::figures::{Spread, Unit};
use crate::svg::{CHARACTER, INK, MUTED, RULE, escape};

const WIDTH: f64 = 760.0;
const LEFT: f64 = 86.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 66.0;
const BOTTOM: f64 = 420.0;
const LINE: f64 = 18.0;
/// The characters in a line of the whole width.
const FULL: usize = 118;
/// Of the legend, and of the notes.
const MOST_LINES: usize = 24;

/// These differ for the colour-blind too. Each shape goes with each colour once.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#444444"];
const SHAPES: [&str; 5] = [
    "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
    "m-4-4h8v8h-8z",
    "m0-5.5l5.5 10h-11z",
    "m0-6l6 6l-6 6l-6-6z",
    "m0 5.5l5.5-10h-11z",
];

const START: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" class="cugate-plot""#;

/// Somebody else's drawing is another kind of file.
pub const KIND: Kind = Kind { name: "plot", matches: |head| head.starts_with(START.as_bytes()) };

pub struct Chart<'a> {
    pub title: String,
    pub about: &'a str,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    pub notes: Vec<String>,
}

pub struct Axis {
    pub title: String,
    pub unit: Unit,
    /// The value with the GPU to itself.
    pub alone: Option<f64>,
}

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
}

pub struct Point {
    pub x: Spread,
    pub y: Spread,
    pub name: String,
    /// What tells it from the others of its series.
    pub label: String,
}

impl Axis {
    fn tick(&self, value: f64) -> String {
        match self.unit {
            Unit::Time => format!("{:?}", Duration::from_nanos(value.round() as u64)),
            Unit::Share => format!("{}%", (value * 1e8).round() / 1e6),
            _ => value.to_string(),
        }
    }

    fn caption(&self, scale: &Scale, characters: usize) -> String {
        let alone = self.alone.filter(|_| !matches!(self.unit, Unit::Share));
        let alone = alone.map(|alone| format!(" ({} alone)", self.unit.show(alone))).unwrap_or_default();
        escape(&self.title, characters) + &alone + if scale.is_logarithmic { ", log scale" } else { "" }
    }
}

impl Chart<'_> {
    pub fn draw(&self) -> std::result::Result<String, Error> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = Scale::over(points().flat_map(|point| [point.x.min, point.x.max]));
        let y = Scale::over(points().flat_map(|point| [point.y.min, point.y.max]));
        let mut canvas = Canvas { svg: String::new(), x, y, taken: Vec::new() };
        canvas.text((20.0, 28.0), INK, r#"font-size="16" font-weight="bold""#, &escape(&self.title, FULL))?;
        canvas.text((20.0, 47.0), MUTED, "", &escape(self.about, FULL))?;
        canvas.axes(self)?;
        self.series.iter().enumerate().try_for_each(|(index, series)| canvas.series(self, index, series))?;
        for (series, colour) in self.series.iter().zip(COLOURS.iter().cycle()) {
            series.points.iter().try_for_each(|point| canvas.label(point, colour))?;
        }
        let height = canvas.legend(self)?;
        let size = format!(r#"width="{WIDTH}" height="{height}""#);
        let font = r#"font-family="Helvetica, Arial, sans-serif" font-size="12""#;
        let frame = format!(r#"{START} {size} viewBox="0 0 {WIDTH} {height}" {font}>"#);
        Ok(format!("{frame}\n<rect {size} rx=\"6\" fill=\"white\"/>\n{}</svg>\n", canvas.svg))
    }
}

type Place = (f64, f64);

struct Canvas {
    svg: String,
    x: Scale,
    y: Scale,
    /// The middle and the width of each mark and label so far.
    taken: Vec<(Place, f64)>,
}

impl Canvas {
    fn across(&self, value: f64) -> f64 {
        LEFT + self.x.place(value) * (RIGHT - LEFT)
    }

    fn up(&self, value: f64) -> f64 {
        BOTTOM - self.y.place(value) * (BOTTOM - TOP)
    }

    fn place(&self, point: &Point) -> Place {
        (self.across(point.x.mean), self.up(point.y.mean))
    }

    fn text(&mut self, (x, y): Place, fill: &str, attributes: &str, escaped: &str) -> Result {
        writeln!(self.svg, r#"<text x="{x:.1}" y="{y:.1}" fill="{fill}" {attributes}>{escaped}</text>"#)
    }

    fn line(&mut self, through: &[Place], stroke: &str, attributes: &str) -> Result {
        let steps = through.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect::<Vec<_>>().join("L");
        writeln!(self.svg, r#"<path d="M{steps}" fill="none" stroke="{stroke}" {attributes}/>"#)
    }

    fn mark(&mut self, (x, y): Place, series: usize, inside: &str) -> Result {
        let (shape, fill) = (SHAPES[series % SHAPES.len()], COLOURS[series % COLOURS.len()]);
        writeln!(self.svg, r#"<path d="M{x:.1} {y:.1}{shape}" fill="{fill}" stroke="white">{inside}</path>"#)
    }

    fn axes(&mut self, chart: &Chart) -> Result {
        const MIDDLE: &str = r#"text-anchor="middle""#;
        const DASHED: &str = r#"stroke-dasharray="4 4""#;
        for tick in self.x.ticks().into_iter().filter(|_| !chart.series.is_empty()) {
            let x = self.across(tick);
            self.line(&[(x, TOP), (x, BOTTOM)], RULE, "")?;
            self.text((x, BOTTOM + 17.0), MUTED, MIDDLE, &chart.x.tick(tick))?;
        }
        for tick in self.y.ticks().into_iter().filter(|_| !chart.series.is_empty()) {
            let y = self.up(tick);
            self.line(&[(LEFT, y), (RIGHT, y)], RULE, "")?;
            self.text((LEFT - 7.0, y + 4.0), MUTED, r#"text-anchor="end""#, &chart.y.tick(tick))?;
        }
        if let Some(x) = chart.x.alone.filter(|alone| self.x.contains(*alone)).map(|alone| self.across(alone)) {
            self.line(&[(x, TOP), (x, BOTTOM)], MUTED, DASHED)?;
            self.text((x, TOP - 4.0), MUTED, MIDDLE, "alone")?;
        }
        if let Some(y) = chart.y.alone.filter(|alone| self.y.contains(*alone)).map(|alone| self.up(alone)) {
            self.line(&[(LEFT, y), (RIGHT, y)], MUTED, DASHED)?;
            self.text((LEFT + 5.0, y - 4.0), MUTED, "", "alone")?;
        }
        self.line(&[(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], MUTED, "")?;
        self.text((RIGHT, BOTTOM + 38.0), MUTED, r#"text-anchor="end""#, "better ↘")?;
        self.text(((LEFT + RIGHT) / 2.0, BOTTOM + 38.0), INK, MIDDLE, &chart.x.caption(&self.x, 72))?;
        let turned = format!(r#"{MIDDLE} transform="translate(24 {}) rotate(-90)""#, (TOP + BOTTOM) / 2.0);
        self.text((0.0, 0.0), INK, &turned, &chart.y.caption(&self.y, 48))
    }

    fn series(&mut self, chart: &Chart, index: usize, series: &Series) -> Result {
        let colour = COLOURS[index % COLOURS.len()];
        let places: Vec<_> = series.points.iter().map(|point| self.place(point)).collect();
        if places.len() > 1 {
            self.line(&places, colour, r#"stroke-width="1.5""#)?;
        }
        for (point, (x, y)) in series.points.iter().zip(places) {
            let sideways = [(self.across(point.x.min), y), (self.across(point.x.max), y)];
            for whisker in [sideways, [(x, self.up(point.y.min)), (x, self.up(point.y.max))]] {
                if whisker[0] != whisker[1] {
                    self.line(&whisker, colour, r#"stroke-opacity="0.4""#)?;
                }
            }
            let (latency, throughput) = (chart.y.unit.show(point.y.mean), chart.x.unit.show(point.x.mean));
            self.mark((x, y), index, &format!("<title>{}: {latency}, {throughput}</title>", escape(&point.name, 200)))?;
            self.taken.push(((x, y), 8.0));
        }
        Ok(())
    }

    /// Puts it in the first free corner of its point. With none free, the point's tooltip has to do.
    fn label(&mut self, point: &Point, colour: &str) -> Result {
        const LONGEST: usize = 28;
        let ((x, y), width) = (self.place(point), point.label.chars().count().min(LONGEST) as f64 * CHARACTER * 0.9);
        let aside = width / 2.0 + 7.0;
        let corners = [(aside, -9.0), (-aside, -9.0), (aside, 11.0), (-aside, 11.0), (0.0, -22.0), (0.0, 24.0)];
        let is_free = |(x, y): &Place| {
            let is_apart =
                |((at, up), other): &(Place, f64)| (x - at).abs() > (width + other) / 2.0 || (y - up).abs() > 11.0;
            x - width / 2.0 > LEFT && x + width / 2.0 < WIDTH && *y < BOTTOM - 6.0 && self.taken.iter().all(is_apart)
        };
        match corners.into_iter().map(|(right, down)| (x + right, y + down)).find(is_free) {
            Some((x, y)) if width > 0.0 => {
                self.taken.push(((x, y), width));
                self.text(
                    (x, y + 4.0),
                    colour,
                    r#"text-anchor="middle" font-size="11""#,
                    &escape(&point.label, LONGEST),
                )
            }
            _ => Ok(()),
        }
    }

    /// Returns the height of the whole.
    fn legend(&mut self, chart: &Chart) -> std::result::Result<f64, Error> {
        let (mut x, mut y) = (LEFT, BOTTOM + 68.0);
        for (index, series) in chart.series.iter().enumerate().take(MOST_LINES) {
            let width = series.name.chars().count().min(96) as f64 * CHARACTER + 36.0;
            if x > LEFT && x + width > WIDTH {
                (x, y) = (LEFT, y + LINE);
            }
            self.mark((x + 5.0, y - 4.0), index, "")?;
            self.text((x + 16.0, y), INK, "", &escape(&series.name, 96))?;
            x += width;
        }
        let more = |all: usize, what| (all > MOST_LINES).then(|| format!("{} more {what}", all - MOST_LINES));
        let notes = chart.notes.iter().take(MOST_LINES).cloned().chain(more(chart.notes.len(), "are not drawn"));
        for note in more(chart.series.len(), "lines are named only in their tooltips").into_iter().chain(notes) {
            y += LINE;
            self.text((LEFT, y), MUTED, "", &escape(&note, 104))?;
        }
        Ok(y + LINE)
    }
}
