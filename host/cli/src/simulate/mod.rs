//! `cugate simulate`: compares policies and settings on a scenario, in virtual time.

mod choices;
mod comparison;
mod csv;
mod figures;
mod json;
pub mod notes;
mod plot;
mod results;
pub mod scenarios;
pub mod settings;
mod table;
mod timeline;
mod variants;
pub mod watched;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cugate_core::units::{self, ValueError};
use cugate_core::{Nanos, Policy, text};
use cugate_quiet::say;

use self::choices::{Choices, Named};
use self::comparison::Comparison;
use self::results::Results;
use self::timeline::Timeline;
use self::variants::MOST_RUNS;
use crate::options::{LoaderArgs, RulesArgs};
use crate::output::{self, Output};
use crate::record::{self, RecordArgs};
use crate::remote::PullArgs;

/// Of each policy's log, without `--full-log`.
const LOG_LINES: usize = 20;
/// With it, of all runs together.
const ALL_LOG_LINES: usize = 1_000_000;

const EXAMPLES: &str = "Examples:
  cugate simulate --policy passthrough --policy priority --scenario inference-vs-training
  cugate simulate --policy priority min-share=2% --policy priority min-share=20% --seeds 10
  cugate simulate --policy fair --sweep turn=1ms,2ms,4ms,8ms --csv turns.csv --plot turns.svg
  cugate simulate --policy priority --scenario serve.json --scenario train.json --job 1.priority=10";

/// Compare policies and settings on a scenario in virtual time, without a GPU
#[derive(clap::Args)]
#[command(after_help = format!("{}\n{EXAMPLES}", scenarios::listing()))]
pub struct Args {
    #[command(flatten)]
    choices: Choices,
    /// A built-in scenario, a TOML file or a trace; the jobs of several run together
    #[arg(long, value_name = "NAME|FILE", default_value = "inference-vs-training")]
    scenario: Vec<PathBuf>,
    /// Runs everything on this many seeds, from the scenario's on, and shows the mean and the spread
    #[arg(long, value_name = "N", default_value = "1", value_parser = seeds)]
    seeds: usize,
    /// How long to simulate [default: the scenario's]
    #[arg(long, value_parser = units::duration)]
    duration: Option<Nanos>,
    /// Replays only this much of the end of each trace, to leave out start-up
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    last: Option<Nanos>,
    /// Prints JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// Writes a line for each stream of each run
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    plot: plot::Args,
    /// Writes a trace of the run, for Perfetto or `cugate report`
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    #[command(flatten)]
    record: RecordArgs,
    /// Prints up to 10,000 lines of each policy's log, in place of 20
    #[arg(long)]
    full_log: bool,
    /// Also measures the real time that the run and its decisions take, and so uses one core
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

fn seeds(typed: &str) -> Result<usize, ValueError> {
    let count = typed.trim().parse().ok().filter(|count| (1..=MOST_RUNS).contains(count));
    count.ok_or_else(|| ValueError::new(typed, "a number of seeds; give how many, from 1 to 10000"))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut scenario = scenarios::combined(&args.scenario, args.last)?;
    if let Some(duration) = args.duration {
        scenario.set_duration(duration).context("--duration")?;
    }
    let (loader, named) = (args.loader.loader()?, &args.choices.policies.0);
    args.pull.check_applies(named.iter().map(|named| named.typed.as_str()))?;
    let load = |named: &Named| args.pull.load(&loader, &named.typed).map_err(|error| named.with_remedy(error));
    let policies = named.iter().map(|named| Ok((named.typed.as_str(), load(named)?.policy)));
    let policies: Vec<_> = policies.collect::<Result<_>>()?;
    let descriptions: Vec<_> = policies.iter().map(|(_, policy)| policy.description()).collect();
    let variants = variants::expand(&args.choices, &descriptions, args.seeds)?;
    settings::mention_unused(&scenario.settings, &descriptions);

    let seeds = (0..args.seeds as u64).map(|step| scenario.seed().wrapping_add(step)).collect();
    let rules = args.rules.rules(&loader.limits);
    let log_lines = if args.full_log || args.json { ALL_LOG_LINES / (variants.len() * args.seeds) } else { LOG_LINES };
    let comparison =
        Comparison { scenario: &scenario, seeds, policies: &policies, rules, timed: args.timing, log_lines };
    args.plot.choose(&comparison.try_out(&variants)?[0].streams)?;
    let csv = args.csv.as_deref().map(|path| Output::open(path, &csv::KIND)).transpose()?;
    let plot = args.plot.plot.as_deref().map(|path| Output::open(path, &plot::KIND)).transpose()?;
    for (output, other) in [(&csv, &args.plot.plot), (&csv, &args.timeline), (&plot, &args.timeline)] {
        if let Some((output, path)) = output.as_ref().zip(other.as_ref()).filter(|(_, path)| path.is_file()) {
            ensure!(!output.is_at(path), "two outputs name {}; give each its own file", text::path(path));
        }
    }
    let others = [&args.csv, &args.plot.plot, &args.timeline].into_iter().flatten();
    let recording = args.record.order("simulate", &loader.limits, others)?.map(record::reserve).transpose()?;
    let timeline = args.timeline.as_deref().map(|path| Timeline::create(path, &args.scenario)).transpose()?;

    let results = comparison.run(variants)?;
    remark(&results, &args);
    let report = if args.json { json::report(&results)? } else { table::report(&results) };
    // A failure of one output does not cost the others.
    let written = [
        output::print(&report),
        csv.map_or(Ok(()), |output| output.write(csv::report(&results))),
        plot.map_or(Ok(()), |output| output.write(args.plot.draw(&results)?)),
        timeline.map_or(Ok(()), |timeline| timeline.write(&comparison, &results.rows)),
        recording.map_or(Ok(()), |reserved| comparison.record(reserved, &results.rows)),
    ];
    written.into_iter().collect::<Result<()>>().map(|()| ExitCode::SUCCESS)
}

/// What goes to standard error. JSON has the logs in it.
fn remark(results: &Results, args: &Args) {
    for row in &results.rows {
        if args.json {
            notes::ejection(results, row).into_iter().for_each(say);
            continue;
        }
        let (remedy, shown) = (if args.full_log { "--timeline keeps them" } else { "see --full-log" }, row.shown());
        for line in notes::log(&row.runs[shown], remedy) {
            say(format_args!("{}{}: {line}", row.label(), results.with_seed(shown)));
        }
    }
    let is_constant = |row: &results::Row| row.runs.iter().all(|run| run.streams == row.runs[0].streams);
    if results.seeds.len() > 1 && results.rows.iter().all(is_constant) {
        say("every seed gave the same figures; a seed varies only what a scenario leaves to chance, as with a `rate`");
    }
}
