//! `cugate explain`: where the time of a trace's slowest requests went.

mod account;
mod habits;
mod requests;
mod surroundings;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cugate_core::Nanos;
use serde::Serialize;

use self::account::Part;
use self::habits::{Habit, Habits};
use self::requests::{Ranking, Wanted};
use crate::traces::{Input, Survey, WindowArgs};
use crate::{json, output};

const EXAMPLES: &str = "Examples:
  cugate explain trace.json --from 2s
  cugate simulate --policy fair --timeline run.json && cugate explain run.json --job serve";

/// Say where the time of a trace's slowest requests went
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file written by `--trace` or `--timeline`
    trace: PathBuf,
    /// Whose requests; repeat it for several [default: the jobs that mark theirs, or else those of the top priority]
    #[arg(long, value_name = "NAME")]
    job: Vec<String>,
    /// Take those that missed their deadlines by most, in place of the slowest
    #[arg(long)]
    late: bool,
    /// How many, up to 100
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=100))]
    top: u8,
    #[command(flatten)]
    window: WindowArgs,
    /// Print JSON, with every part
    #[arg(long)]
    json: bool,
}

/// `--json` prints this, so fields are only added. Times count from the trace's first launch.
#[derive(Serialize)]
struct Explanation<'a> {
    version: u32,
    simulated: bool,
    /// Whether the time of any work around these requests is an estimate.
    estimated: bool,
    /// Whether the trace has several jobs, without which it cannot say whose work a request waited for.
    has_other_jobs: bool,
    dropped: u64,
    cut: Option<&'a str>,
    finished: bool,
    /// Of the chosen jobs, in the window.
    requests: u64,
    late: u64,
    never_ended: u64,
    p50_ns: Nanos,
    p99_ns: Nanos,
    slowest: Vec<Slow<'a>>,
}

#[derive(Serialize)]
struct Slow<'a> {
    job: &'a str,
    client: u32,
    known_from: Habit,
    number: Option<u64>,
    name: &'a str,
    arrival_ns: Nanos,
    latency_ns: Nanos,
    /// From its arrival.
    deadline_ns: Option<Nanos>,
    /// The longest first. They add up to the latency.
    parts: Vec<Part<'a>>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut input, mut habits) = (Input::open(&args.trace)?, Habits::default());
    let survey = Survey::of(&mut input, &args.window, |record| habits.watch(record))?;
    let chosen = habits.choose(&survey, &args.job)?;
    let wanted = Wanted { top: args.top.into(), is_late: args.late };
    let Ranking { slowest, latencies, late, never_ended } = Ranking::of(&mut input, &survey, &chosen, wanted)?;
    let remedy = "a request must begin and end in the trace, and arrive within --from and --span";
    ensure!(latencies.total() > 0, "there is no request to explain: {remedy}");
    let all = surroundings::gather(&mut input, &survey, &slowest)?;
    let estimated = all.iter().any(|it| it.is_estimated);
    let slowest = slowest.iter().zip(all).map(|(request, surroundings)| Slow {
        job: survey.who(request.client).name(),
        client: request.client,
        known_from: chosen[&request.client].habit,
        number: request.number,
        name: &request.name,
        arrival_ns: request.arrival.saturating_sub(survey.window.origin),
        latency_ns: request.latency(),
        deadline_ns: request.allowed,
        parts: account::parts(request, surroundings, &survey),
    });
    let mut jobs = survey.clients.values().map(|who| &who.job);
    let explanation = Explanation {
        version: 1,
        simulated: survey.clients.values().any(|who| who.gpu.contains("simulated")),
        estimated,
        has_other_jobs: jobs.next().is_some_and(|first| jobs.any(|job| job != first)),
        dropped: survey.dropped,
        cut: input.cut.as_deref(),
        finished: input.finished,
        requests: latencies.total(),
        late,
        never_ended,
        p50_ns: latencies.percentile(50),
        p99_ns: latencies.percentile(99),
        slowest: slowest.collect(),
    };
    output::print(&if args.json { json::pretty(&explanation)? } else { text::render(&explanation) })?;
    Ok(ExitCode::SUCCESS)
}
