//! `cugate policy check`: what a policy is, what it costs, and whether it survives the scenarios.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Context;
use cugate_core::units::{self, show_duration};
use cugate_core::{Action, Description, Fault, Hook, Nanos, Policy, SECOND, Setup, StartError, text};
use cugate_simulate::{BUILT_IN, Outcome, Run, Scenario};
use cugate_wasm::WasmPolicy;

use crate::options::{LoaderArgs, RulesArgs};
use crate::remote::PullArgs;
use crate::simulate::{scenarios, table};

/// Describe a policy, and test it on simulated scenarios
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 on a trap, starvation or a watchdog hit.\n\n\
    Example:\n  cugate policy check mine/policy.wasm --set slice=4ms")]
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
    rules: RulesArgs,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

#[derive(Default)]
struct Calls {
    count: AtomicU64,
    time: AtomicU64,
}

/// A policy whose hooks are timed.
struct Timed(WasmPolicy, Arc<Calls>);

impl Policy for Timed {
    fn description(&self) -> &Description {
        self.0.description()
    }

    fn sha256(&self) -> &str {
        self.0.sha256()
    }

    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError> {
        self.0.start(now, setup, actions)
    }

    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        let began = Instant::now();
        let answer = self.0.call(now, hook, actions);
        self.1.time.fetch_add(began.elapsed().as_nanos() as Nanos, Relaxed);
        self.1.count.fetch_add(1, Relaxed);
        answer
    }

    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        self.0.save(now)
    }
}

fn problems(scenario: &Scenario, outcome: &Outcome, max_hold: Nanos) -> Vec<String> {
    let mut problems = Vec::new();
    if outcome.faults > 0 {
        let last = text::block(outcome.last_fault.as_deref().unwrap_or_default());
        problems.push(format!("traps: {}; {last}", outcome.faults));
    }
    if outcome.watchdog_hits > 0 {
        let remedy = format!("let waiting work run, on a timer, within every {}", show_duration(max_hold / 2));
        problems.push(format!("watchdog hits: {}; {remedy}", outcome.watchdog_hits));
    }
    for (index, stream) in outcome.streams.iter().enumerate() {
        let name = text::line(&table::stream_name(stream));
        if stream.longest_stall_ns > max_hold / 10 * 9 {
            problems
                .push(format!("starvation: `{name}` finished nothing for {}", show_duration(stream.longest_stall_ns)));
        } else if stream.p50_ns == 0 && !stream.out_of_memory && cugate_simulate::alone(scenario)[index].p50_ns > 0 {
            problems.push(format!("starvation: `{name}` never got to the end of its work"));
        }
    }
    problems
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let loader = args.loader.loader()?;
    args.pull.check_applies([&*args.policy])?;
    let (policy, rules) = (args.pull.load(&loader, &args.policy)?.policy, args.rules.rules(&loader.limits));
    let built_in = || BUILT_IN.iter().map(|(name, _)| name.into()).collect();
    let paths = if args.scenario.is_empty() { built_in() } else { args.scenario };
    let scenarios: Vec<_> = paths.iter().map(|path| scenarios::read(path, None)).collect::<Result<_, _>>()?;
    policy.description().resolve(&args.set).map_err(|error| anyhow::anyhow!(text::line(&error.to_string())))?;

    let (mut out, inspection) = (std::io::stdout(), policy.inspect());
    let optional =
        [(inspection.state, ", state"), (inspection.memory, ", memory"), (inspection.residency, ", residency-hooks")];
    writeln!(out, "{}\n", super::list::describe(policy.description()))?;
    writeln!(out, "sha256     {}", policy.sha256())?;
    writeln!(out, "interface  cugate:scheduler@{}", inspection.interface)?;
    writeln!(out, "exports    hooks{}", optional.map(|(has, name)| if has { name } else { "" }).concat())?;
    writeln!(out, "imports    {}\n", inspection.imports.join("\n           "))?;

    let (calls, mut failed) = (Arc::new(Calls::default()), 0);
    for (path, mut scenario) in paths.iter().zip(scenarios) {
        // The watchdog judges progress over two `max-hold`s.
        let window = rules.max_hold.saturating_mul(2).saturating_add(rules.max_hold / 5).min(120 * SECOND);
        scenario.set_duration(scenario.duration().max(window))?;
        let timed = || Box::new(Timed(policy.duplicate(), calls.clone())) as _;
        let run = Run { scenario: &scenario, rules, policy: &timed, settings: &args.set, timeline: None, timed: false };
        let (problems, messages) = match run.run() {
            Ok(outcome) => (problems(&scenario, &outcome, rules.max_hold), outcome.messages),
            Err(StartError::Fault(fault)) => {
                (vec![format!("it trapped while taking over: {}", text::block(&fault.0))], vec![])
            }
            Err(error) => return Err(error).with_context(|| format!("cannot start {}", text::line(&args.policy))),
        };
        let verdict = if problems.is_empty() { "ok  " } else { "FAIL" };
        writeln!(out, "{verdict}  {}", text::path(path))?;
        for line in problems.iter().chain(messages.iter().take(if problems.is_empty() { 0 } else { 4 })) {
            writeln!(out, "      {}", line.replace('\n', "\n      "))?;
        }
        failed += usize::from(!problems.is_empty());
    }
    let (count, time) = (calls.count.load(Relaxed), calls.time.load(Relaxed));
    writeln!(out, "\ncost per call: {} on average over {count} calls", show_duration(time / count.max(1)))?;
    writeln!(out, "{} of {} simulated scenarios passed", paths.len() - failed, paths.len())?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
