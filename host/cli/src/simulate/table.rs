//! The results of a simulation, for people.

use cugate_core::units::show_duration;
use cugate_core::{SECOND, text};
use cugate_simulate::{Outcome, StreamOutcome};

use super::figures::{Figure, OF_HEALTH, OF_MOVES, OF_RUN, OF_STREAM, Spread, Unit};
use super::notes;
use super::results::{Results, Row};
use crate::table::render;

static OF_COST: [Figure<Outcome>; 2] = [
    Figure {
        key: "",
        heading: Some("launches/real s"),
        unit: Unit::Count,
        of: |run| Some((run.launches as f64 * SECOND as f64 / run.cost?.elapsed_ns.max(1) as f64).round()),
    },
    Figure {
        key: "",
        heading: Some("per decision"),
        unit: Unit::Time,
        of: |run| run.cost.map(|cost| (cost.deciding_ns / cost.decisions.max(1)) as f64),
    },
];

fn cell<'a, T: 'a>(figure: &Figure<T>, runs: impl IntoIterator<Item = &'a T>) -> String {
    match figure.spread(runs) {
        None => "-".into(),
        Some(Spread { mean, sd: 0.0, .. }) => figure.unit.show(mean),
        Some(Spread { mean, sd, .. }) => format!("{} ±{}", figure.unit.show(mean), figure.unit.show(sd)),
    }
}

fn streams(results: &Results) -> String {
    let figures = || OF_STREAM.iter().filter(|figure| figure.heading.is_some());
    let line = |name: String, policy: String, runs: Vec<&StreamOutcome>| {
        [name, policy].into_iter().chain(figures().map(|figure| cell(figure, runs.iter().copied()))).collect::<Vec<_>>()
    };
    let lines = results.alone[0].iter().enumerate().flat_map(|(index, stream)| {
        let shared = move |row: &Row| line(String::new(), row.marked_label(), row.stream(index).collect());
        let alone = line(stream.name(), "(alone)".into(), results.alone(index).collect());
        [alone].into_iter().chain(results.rows.iter().map(shared))
    });
    let header: Vec<_> = ["job", "policy"].into_iter().chain(figures().filter_map(|figure| figure.heading)).collect();
    render(&header, |column| column >= 2, lines)
}

fn policies(results: &Results) -> String {
    let any = |has: fn(&Outcome) -> bool| results.rows.iter().flat_map(|row| &row.runs).any(has);
    let moves = if any(|run| run.moves > 0) { &OF_MOVES[..] } else { &[] };
    let cost = if any(|run| run.cost.is_some()) { &OF_COST[..] } else { &[] };
    let line = |row: &Row| {
        let mut line = vec![row.marked_label()];
        line.extend(OF_RUN.iter().map(|figure| cell(figure, row.counted())));
        line.extend(OF_HEALTH.iter().map(|figure| cell(figure, &row.runs)));
        line.extend(moves.iter().chain(cost).map(|figure| cell(figure, row.counted())));
        line
    };
    let figures = OF_RUN.iter().chain(&OF_HEALTH).chain(moves).chain(cost);
    let header: Vec<_> = ["policy"].into_iter().chain(figures.filter_map(|figure| figure.heading)).collect();
    render(&header, |column| column >= 1, results.rows.iter().map(line))
}

pub fn report(results: &Results) -> String {
    let about = if results.about.is_empty() { String::new() } else { format!(": {}", text::line(&results.about)) };
    let mut heading = format!("{} on a simulated GPU{about}", show_duration(results.duration));
    if results.seeds.len() > 1 {
        heading += &format!("\nThe mean ± the standard deviation, over {} seeds", results.seeds.len());
    }
    let lines = |note: fn(&Results, &Row) -> Option<String>| {
        results.rows.iter().filter_map(|row| note(results, row)).collect::<Vec<_>>().join("\n")
    };
    let parts = [heading, streams(results), policies(results), lines(notes::ejection), lines(notes::expectations)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
