//! `cugate simulate`: compares policies on a scenario, in virtual time.

pub mod scenarios;
pub mod table;
mod timeline;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use cugate_core::{Nanos, Policy, text, units};
use cugate_simulate::{Outcome, Run, StreamOutcome};
use cugate_wasm::WasmPolicy;
use serde::Serialize;

use crate::json;
use crate::options::{LoaderArgs, RulesArgs};
use crate::remote::PullArgs;
use timeline::Timeline;

const EXAMPLES: &str = "Examples:
  cugate simulate --policy passthrough --policy priority --scenario inference-vs-training
  cugate simulate --policy priority --scenario serve.json --scenario train.json --job 1.priority=10";

/// Compare policies on a scenario in virtual time, without a GPU
#[derive(clap::Args)]
#[command(after_help = format!("{}\n{EXAMPLES}", scenarios::listing()))]
pub struct Args {
    /// A bundled policy, a .wasm file or an oci:// reference; repeat it to compare several
    #[arg(long, value_name = "NAME|FILE|REF", required = true)]
    policy: Vec<String>,
    /// A setting, for each policy that has it
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    set: Vec<(String, String)>,
    /// A built-in scenario, a TOML file or a trace; the jobs of several run together
    #[arg(long, value_name = "NAME|FILE", default_value = "inference-vs-training")]
    scenario: Vec<PathBuf>,
    /// Overrides name, priority, weight or label.KEY of a job, given by its name or its position from 1
    #[arg(long, value_name = "JOB.KEY=VALUE", value_parser = units::pair)]
    job: Vec<(String, String)>,
    /// How long to simulate [default: the scenario's]
    #[arg(long, value_parser = units::duration)]
    duration: Option<Nanos>,
    /// Replays only this much of the end of each trace, to leave out start-up
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    last: Option<Nanos>,
    /// Prints JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// Writes a trace of the run, for Perfetto or `cugate report`
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Also measures the real time that the run and its decisions take
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    simulated: bool,
    about: String,
    duration_ns: Nanos,
    alone: Vec<StreamOutcome>,
    policies: Vec<PolicyReport>,
}

#[derive(Serialize)]
struct PolicyReport {
    /// As it was given.
    policy: String,
    name: String,
    sha256: String,
    #[serde(flatten)]
    outcome: Outcome,
}

fn declares(policy: &WasmPolicy, key: &str) -> bool {
    policy.description().settings.iter().any(|setting| setting.key == key)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut scenario = scenarios::combined(&args.scenario, args.last)?;
    if let Some(duration) = args.duration {
        scenario.set_duration(duration).context("--duration")?;
    }
    for (target, value) in &args.job {
        scenarios::set(&mut scenario, target, value)?;
    }
    let loader = args.loader.loader()?;
    let rules = args.rules.rules(&loader.limits);
    args.pull.check_applies(args.policy.iter().map(String::as_str))?;
    let load = |typed: &String| Ok(args.pull.load(&loader, typed)?.policy);
    let policies: Vec<_> = args.policy.iter().map(load).collect::<anyhow::Result<_>>()?;
    if let Some(unknown) = args.set.iter().find(|(key, _)| !policies.iter().any(|policy| declares(policy, key))) {
        let refusals =
            policies.iter().filter_map(|policy| policy.description().resolve(std::slice::from_ref(unknown)).err());
        bail!("{}", refusals.map(|error| text::line(&error.to_string())).collect::<Vec<_>>().join("\n  "));
    }

    let mut timeline = args.timeline.as_deref().map(|path| Timeline::create(path, &args.scenario)).transpose()?;
    let mut reports = Vec::new();
    for (typed, policy) in args.policy.iter().zip(&policies) {
        let settings = args.set.iter().filter(|(key, _)| declares(policy, key)).cloned().collect();
        let mut sink = timeline.as_mut().map(|timeline| timeline.sink((policies.len() > 1).then_some(typed)));
        let run = Run {
            scenario: &scenario,
            rules,
            policy: &|| Box::new(policy.duplicate()),
            settings: &settings,
            timeline: sink.as_mut().map(|sink| sink as _),
            timed: args.timing,
        };
        let outcome = run.run().with_context(|| format!("cannot start {}", text::line(typed)))?;
        let (name, sha256) = (policy.description().name.clone(), policy.sha256().into());
        reports.push(PolicyReport { policy: typed.clone(), name, sha256, outcome });
    }
    timeline.map(Timeline::finish).transpose()?;

    let (duration_ns, alone) = (scenario.duration(), cugate_simulate::alone(&scenario));
    let report = Report { version: 1, simulated: true, about: scenario.about, duration_ns, alone, policies: reports };
    if args.json {
        writeln!(std::io::stdout(), "{}", json::pretty(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    for PolicyReport { policy, outcome, .. } in &report.policies {
        outcome.messages.iter().for_each(|message| eprintln!("cugate: {}: {message}", text::line(policy)));
    }
    write!(std::io::stdout(), "{}", table::report(&report))?;
    Ok(ExitCode::SUCCESS)
}
