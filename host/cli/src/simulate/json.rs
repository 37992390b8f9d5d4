//! The results of a simulation, for programs. Keys are only added.

use std::collections::BTreeMap;

use cugate_core::{Nanos, Pairs};
use cugate_simulate::{Outcome, StreamOutcome, Verdict};
use serde::Serialize;

use super::figures::{OF_HEALTH, OF_MOVES, OF_RUN, OF_STREAM, Spread};
use super::notes;
use super::results::{Results, Row};

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    simulated: bool,
    about: &'a str,
    duration_ns: Nanos,
    seeds: &'a [u64],
    alone: &'a [StreamOutcome],
    #[serde(skip_serializing_if = "Option::is_none")]
    alone_spread: Option<Vec<StreamSpread<'a>>>,
    policies: Vec<PolicyReport<'a>>,
}

#[derive(Serialize)]
struct PolicyReport<'a> {
    /// As it was given.
    policy: &'a str,
    label: String,
    name: &'a str,
    sha256: &'a str,
    settings: BTreeMap<&'a str, &'a str>,
    jobs: BTreeMap<&'a str, &'a str>,
    /// Why its figures are not the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// That of the first seed, or of the first on which the policy was ejected.
    #[serde(flatten)]
    run: RunReport<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<RunReport<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spread: Option<RunSpread<'a>>,
}

#[derive(Serialize)]
struct RunReport<'a> {
    seed: u64,
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    missed_expectations: Option<&'a Vec<Verdict>>,
}

type Spreads = BTreeMap<&'static str, Option<Spread>>;

#[derive(Serialize)]
struct RunSpread<'a> {
    streams: Vec<StreamSpread<'a>>,
    #[serde(flatten)]
    figures: Spreads,
}

#[derive(Serialize)]
struct StreamSpread<'a> {
    job: &'a str,
    stream: &'a str,
    #[serde(flatten)]
    figures: Spreads,
}

pub fn report(results: &Results) -> anyhow::Result<String> {
    let alone_spread = || (0..results.alone[0].len()).filter_map(|index| stream_spread(results.alone(index))).collect();
    crate::json::pretty(&Report {
        version: 1,
        simulated: true,
        about: &results.about,
        duration_ns: results.duration,
        seeds: &results.seeds,
        alone: &results.alone[0],
        alone_spread: (results.seeds.len() > 1).then(alone_spread),
        policies: results.rows.iter().map(|row| policy(results, row)).collect(),
    })
}

fn policy<'a>(results: &Results, row: &'a Row) -> PolicyReport<'a> {
    let table = |pairs: &'a Pairs| pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let run = |index: usize| RunReport {
        seed: results.seeds[index],
        outcome: &row.runs[index],
        missed_expectations: row.misses.as_ref().map(|misses| &misses[index]),
    };
    let spread = || {
        let figures = OF_RUN.iter().chain(&OF_HEALTH).chain(&OF_MOVES);
        RunSpread {
            streams: (0..results.alone[0].len()).filter_map(|index| stream_spread(row.stream(index))).collect(),
            figures: figures.map(|figure| (figure.key, figure.spread(&row.runs))).collect(),
        }
    };
    PolicyReport {
        policy: &row.typed,
        label: row.marked_label(),
        name: &row.name,
        sha256: &row.sha256,
        settings: table(&row.settings),
        jobs: table(&row.variant.jobs),
        warning: notes::ejection(results, row),
        run: run(row.ejected().unwrap_or(0)),
        runs: (row.runs.len() > 1).then(|| (0..row.runs.len()).map(run).collect()),
        spread: (row.counted().len() > 1).then(spread),
    }
}

fn stream_spread<'a>(runs: impl Iterator<Item = &'a StreamOutcome> + Clone) -> Option<StreamSpread<'a>> {
    let figures = OF_STREAM.iter().map(|figure| (figure.key, figure.spread(runs.clone()))).collect();
    runs.clone().next().map(|first| StreamSpread { job: &first.job, stream: &first.stream, figures })
}
