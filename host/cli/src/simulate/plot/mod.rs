//! `--plot`: whose latency is set against whose throughput, and the points that come of that.

mod draw;
mod scale;

use std::path::PathBuf;

use anyhow::{Result, bail};
use cugate_core::text;
use cugate_core::units::show_duration;
use cugate_simulate::StreamOutcome;

pub use self::draw::KIND;
use self::draw::{Axis, Chart, Point, Series};
use super::choices::show;
use super::figures::{Figure, P50, P50_QUEUED, P99, P99_QUEUED, Spread, Unit};
use super::results::{Results, Row};
use super::variants::named;

#[derive(clap::Args)]
#[group(id = "plotting")]
pub struct Args {
    /// Draws latency against throughput, as SVG
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Whose latency is drawn [default: the one with the shortest rounds, among those with a deadline if any has one]
    #[arg(long, value_name = "JOB[/STREAM]", requires = "plot")]
    plot_latency: Option<String>,
    /// Whose throughput is drawn; repeat it for the mean of several [default: all the others]
    #[arg(long, value_name = "JOB[/STREAM]", requires = "plot")]
    plot_throughput: Vec<String>,
    /// Which latency is drawn
    #[arg(
        long,
        value_name = "FIGURE",
        value_enum,
        ignore_case = true,
        default_value = "p99-queued",
        requires = "plot"
    )]
    plot_figure: Latency,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Latency {
    P50,
    P99,
    P50Queued,
    P99Queued,
}

impl Latency {
    fn figure(self) -> (Figure<StreamOutcome>, &'static str) {
        match self {
            Self::P50 => (P50, "p50 of a round"),
            Self::P99 => (P99, "p99 of a round"),
            Self::P50Queued => (P50_QUEUED, "p50 of a request, queued"),
            Self::P99Queued => (P99_QUEUED, "p99 of a request, queued"),
        }
    }
}

/// The indices of the streams of a job, or of one stream.
fn find(flag: &str, typed: &str, streams: &[StreamOutcome]) -> Result<Vec<usize>> {
    let is_named = |index: &usize| [&streams[*index].job, &streams[*index].name()].contains(&&typed.trim().into());
    let found: Vec<_> = (0..streams.len()).filter(is_named).collect();
    if found.is_empty() {
        let known = text::line(&streams.iter().map(StreamOutcome::name).collect::<Vec<_>>().join(", "));
        bail!(
            "{flag}: the scenario has no job or stream `{}`; it has: {}",
            text::line(typed),
            text::clip(&known, 2000)
        );
    }
    Ok(found)
}

impl Args {
    /// The stream whose latency is drawn, and those whose throughput is.
    pub fn choose(&self, alone: &[StreamOutcome]) -> Result<(usize, Vec<usize>)> {
        let all = || (0..alone.len()).collect::<Vec<_>>();
        let candidates = self.plot_latency.as_ref().map_or(Ok(all()), |typed| find("--plot-latency", typed, alone))?;
        let haste = |stream: &StreamOutcome| (stream.p50_ns == 0, stream.deadline_misses.is_none(), stream.p50_ns);
        let latency = candidates.into_iter().min_by_key(|index| haste(&alone[*index])).unwrap_or(0);
        let mut throughput = Vec::new();
        for typed in &self.plot_throughput {
            throughput.extend(find("--plot-throughput", typed, alone)?);
        }
        if throughput.is_empty() {
            throughput = all().into_iter().filter(|index| *index != latency || alone.len() == 1).collect();
        }
        throughput.sort_unstable();
        throughput.dedup();
        Ok((latency, throughput))
    }

    pub fn draw(&self, results: &Results) -> Result<String> {
        let (streams, (figure, figure_name)) = (&results.alone[0], self.plot_figure.figure());
        let (latency, throughput) = self.choose(streams)?;
        let names = throughput.iter().map(|index| streams[*index].name()).collect::<Vec<_>>();
        let (title, unit) = match &names[..] {
            [one] => (format!("{one}: requests a second"), Unit::Rate),
            [_, _] | [_, _, _] => (format!("{}: mean throughput, against each alone", names.join(", ")), Unit::Share),
            _ => (format!("{} streams: mean throughput, against each alone", names.len()), Unit::Share),
        };
        let runs = |row: &Row| {
            let runs = row.counted().iter().zip(&results.alone);
            Spread::of(runs.map(|(run, alone)| rate(&throughput, &run.streams, alone)))
        };
        let alone = Spread::of(results.alone.iter().map(|alone| rate(&throughput, alone, alone)));
        let x = Axis { title, unit, alone: alone.map(|alone| alone.mean) };
        let title = format!("{}: {figure_name}", streams[latency].name());
        let y = Axis { title, unit: Unit::Time, alone: figure.spread(results.alone(latency)).map(|alone| alone.mean) };

        let mut notes = Vec::new();
        if results.seeds.len() > 1 {
            notes.push(format!("Means of {} seeds. Whiskers reach the least and the most.", results.seeds.len()));
        }
        let mut series = Vec::<Series>::new();
        for row in &results.rows {
            let Some((x, y)) = runs(row).zip(figure.spread(row.stream(latency))) else {
                let cause = if row.ejected().is_some() { "it was ejected" } else { "no request finished" };
                notes.push(format!("Not drawn, because {cause}: {}", row.label()));
                continue;
            };
            let name = named(&row.typed, &row.variant.series);
            let point = Point { x, y, name: row.label(), label: show(row.variant.point.as_slice()) };
            match series.last_mut().filter(|last| last.name == name) {
                Some(last) => last.points.push(point),
                None => series.push(Series { name, points: vec![point] }),
            }
        }
        let title = format!("Latency against throughput, in {} on a simulated GPU", show_duration(results.duration));
        Ok(Chart { title, about: &results.about, x, y, series, notes }.draw()?)
    }
}

/// Of one stream, requests a second. Those of several do not add up, so each counts as a part of what it does alone.
fn rate(chosen: &[usize], streams: &[StreamOutcome], alone: &[StreamOutcome]) -> Option<f64> {
    if let [one] = chosen {
        return Some(streams[*one].throughput);
    }
    let parts = chosen.iter().map(|index| streams[*index].throughput / alone[*index].throughput);
    Spread::of(parts.filter(|part| part.is_finite()).map(Some)).map(|parts| parts.mean)
}
