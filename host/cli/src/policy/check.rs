//! `cugate policy check`: what a policy is, what it costs, and whether it survives the scenarios.

use std::cell::LazyCell;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use cugate_core::units::{self, show_duration};
use cugate_core::{Policy, SECOND, StartError, text};
use cugate_simulate::{BUILT_IN, Scenario};
use cugate_wasm::WasmPolicy;

use super::findings::{Findings, Kind};
use super::random::{self, Search};
use crate::options::{LoaderArgs, RulesArgs};
use crate::parallel;
use crate::progress::Runs;
use crate::remote::PullArgs;
use crate::simulate::watched::{Calls, Subject};
use crate::simulate::{scenarios, settings};

/// Describe a policy, and try it on built-in and random simulated scenarios
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 on a trap, starvation or a watchdog hit.\n\n\
    Examples:\n  cugate policy check mine/policy.wasm --set slice=4ms\n  \
    cugate policy check mine/policy.wasm --random 1000 --seed 5000")]
pub struct Args {
    /// A bundled policy, a .wasm file or an oci:// reference
    #[arg(value_name = "NAME|FILE|REF")]
    policy: String,
    /// A setting of the policy
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    set: Vec<(String, String)>,
    /// A scenario to run; repeat it for several [default: every built-in one]
    #[arg(long, value_name = "NAME|FILE")]
    scenario: Vec<PathBuf>,
    #[command(flatten)]
    random: random::Args,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

fn describe(policy: &WasmPolicy) -> Result<()> {
    let (mut out, inspection) = (std::io::stdout(), policy.inspect());
    let ours = inspection.exports.iter().filter_map(|name| name.strip_prefix("cugate:scheduler/")?.split('@').next());
    writeln!(out, "{}\n", super::list::describe(policy.description()))?;
    writeln!(out, "sha256     {}", policy.sha256())?;
    writeln!(out, "interface  cugate:scheduler@{}", inspection.interface)?;
    writeln!(out, "exports    {}", text::line(&Vec::from_iter(ours).join(", ")))?;
    writeln!(out, "imports    {}\n", inspection.imports.join("\n           "))?;
    Ok(())
}

fn examine(subject: &Subject, scenario: &Scenario, progress: &Runs) -> Result<Findings, StartError> {
    let mut findings = Findings::of(subject, scenario, progress)?;
    findings.add_stalls(&subject.rules);
    let alone = LazyCell::new(|| cugate_simulate::alone(scenario));
    for (index, stream) in findings.outcome.streams.clone().iter().enumerate() {
        let stalled = findings.found.iter().any(|finding| finding.kind == Kind::Stall(index));
        if !stalled && stream.p50_ns == 0 && !stream.out_of_memory && alone[index].p50_ns > 0 {
            let name = text::line(&stream.name());
            findings.add(Kind::Unfinished, format!("starvation: `{name}` never got to the end of its work"));
        }
    }
    Ok(findings)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let loader = args.loader.loader()?;
    args.pull.check_applies([&*args.policy])?;
    let (policy, rules) = (args.pull.load(&loader, &args.policy)?.policy, args.rules.rules(&loader.limits));
    let seeds = args.random.seeds(!args.scenario.is_empty());
    let built_in = || BUILT_IN.iter().map(|(name, _)| name.into()).collect();
    let paths = if args.scenario.is_empty() { built_in() } else { args.scenario };
    let mut scenarios: Vec<_> = paths.iter().map(|path| scenarios::read(path, None)).collect::<Result<_>>()?;
    settings::refuse_unknown(policy.description(), &args.set)?;
    settings::mention_unused(&args.set, &[policy.description()]);
    // The watchdog judges progress over two `max-hold`s.
    let window = rules.max_hold.saturating_mul(2).saturating_add(rules.max_hold / 5).min(120 * SECOND);
    for scenario in &mut scenarios {
        settings::mention_unused(&scenario.settings, &[policy.description()]);
        scenario.set_duration(scenario.duration().max(window))?;
    }
    describe(&policy)?;

    let (calls, refused) = (Arc::new(Calls::default()), || format!("cannot start {}", text::line(&args.policy)));
    let subject =
        Subject { policy: &policy, settings: &args.set, rules, timed: false, calls: Some(&calls), recorder: None };
    let examined = {
        let progress = Runs::new("running the scenarios", scenarios.len());
        parallel::map(&scenarios, parallel::cores(), |it| examine(&subject, it, &progress)).with_context(refused)?
    };
    paths.iter().zip(&examined).try_for_each(|(path, findings)| findings.print(&text::path(path)))?;
    let search = Search { subject: Subject { calls: None, ..subject }, typed: &args.policy, window };
    let (random_passed, random_failed) = search.run(&seeds, &args.random.save_in)?;

    let (mut out, count, time) = (std::io::stdout(), calls.count.load(Relaxed), calls.time.load(Relaxed));
    writeln!(out, "\ncost per call: {} on average over {count} calls", show_duration(time / count.max(1)))?;
    let passed = examined.iter().filter(|findings| !findings.failed()).count() + random_passed;
    let all = examined.len() + random_passed + usize::from(random_failed);
    writeln!(out, "{passed} of {all} simulated scenarios passed")?;
    Ok(if passed == all { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
