//! `cugate policy replay`: plays a recording to a policy or two, and says where they part or fault.

mod report;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use cugate_core::text::{block, line, path};
use cugate_core::{Pairs, Policy, units};
use cugate_quiet::say;
use cugate_recording::{Contender, Instance, Recording, ReplayError, replay};
use cugate_wasm::{Limits, Loader, WasmPolicy};

use self::report::{InstanceReport, PartReport, PolicyReport, Report, Verdict};
use super::findings::{Findings, Kind};
use crate::json;
use crate::options::LoaderArgs;
use crate::remote::PullArgs;

const AFTER_HELP: &str = "Exits with 4 if a policy faults, or else with 3 if a decision differs.

Examples:
  cugate policy replay serve.rec
  cugate policy replay serve.rec --policy mine/policy.wasm --faults-only
  cugate policy replay serve.rec --policy priority --policy mine/policy.wasm";

/// Play a recording's inputs to a policy, without a GPU
///
/// One policy is compared with the recorded decisions, and two with each other. With none, it lists what the
/// recording holds.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// What `--record` wrote
    file: PathBuf,
    /// A bundled policy, a .wasm file or an oci:// reference; give it twice to compare two
    #[arg(long, value_name = "NAME|FILE|REF")]
    policy: Vec<String>,
    /// A setting in place of the recorded one, for each policy that has it
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair, requires = "policy")]
    set: Vec<(String, String)>,
    /// An instance to replay; repeat it for several [default: those of the policy's name, or else all]
    #[arg(long, value_name = "N")]
    instance: Vec<usize>,
    /// Look only for faults, and let the policy decide otherwise
    #[arg(long, requires = "policy")]
    faults_only: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

/// A recording that has inputs.
pub struct Opened<'a> {
    file: &'a Path,
    recording: Recording,
}

fn cannot_replay(file: &Path) -> String {
    format!("cannot replay {}", path(file))
}

impl<'a> Opened<'a> {
    pub fn new(file: &'a Path) -> anyhow::Result<Self> {
        let recording = Recording::open(file).map_err(|error| anyhow!("{}: {error}", cannot_replay(file)))?;
        let why = match &recording.losses {
            losses if losses.inputs > 0 => {
                "all were left out; record with a greater --record-size, on a disk with room"
            }
            _ if recording.finished => {
                "no job used a GPU, or it was killed within 0.2 s of that; record while one does"
            }
            _ => "it is cut or damaged before the first, or no job has used a GPU yet; copy it again later",
        };
        ensure!(!recording.instances.is_empty(), "{}: it holds no inputs, because {why}", cannot_replay(file));
        Ok(Self { file, recording })
    }

    /// It has the recorded limits, except those that the user sets.
    pub fn loader(&self, flags: &LoaderArgs) -> anyhow::Result<Loader> {
        let mut limits = Limits::default();
        for (key, value) in &self.recording.about.limits {
            limits.set(key, value).with_context(|| format!("{}; upgrade cugate", cannot_replay(self.file)))?;
        }
        flags.loader_over(limits)
    }

    /// The instances to replay, with their numbers.
    fn choose(&self, numbers: &[usize], contenders: &[Contender]) -> anyhow::Result<Vec<(usize, &Instance)>> {
        let mut chosen: Vec<_> = (1..).zip(&self.recording.instances).collect();
        if let Some(number) = numbers.iter().find(|number| !(1..=chosen.len()).contains(number)) {
            bail!("{} has no instance {number}; give one from 1 to {}", path(self.file), chosen.len());
        }
        let is_namesake = |(_, instance): &(usize, &Instance)| {
            contenders.iter().any(|contender| contender.policy.description().name == instance.head.policy)
        };
        if !numbers.is_empty() {
            chosen.retain(|(number, _)| numbers.contains(number));
        } else if chosen.iter().any(is_namesake) {
            chosen.retain(is_namesake);
        }
        Ok(chosen)
    }

    /// Each policy comes with its name as it was typed.
    fn replay(
        &self,
        policies: &[(&str, WasmPolicy)],
        set: &Pairs,
        numbers: &[usize],
        compares: bool,
    ) -> anyhow::Result<Report> {
        let mut contenders = contenders(policies, set)?;
        let mut instances = Vec::new();
        for (number, instance) in self.choose(numbers, &contenders)? {
            let mut parts = Vec::new();
            for part in &instance.parts {
                let replayed =
                    replay(&self.recording, &instance.head, part, &mut contenders).map_err(|error| match error {
                        ReplayError::Read(error) => anyhow!("{}: {error}", cannot_replay(self.file)),
                        ReplayError::Settings(index, why) => anyhow!(
                            "cannot start {} with the settings of instance {number}: {}; change them with --set",
                            line(policies[index].0),
                            block(&why)
                        ),
                    })?;
                parts.push(PartReport::new(part, replayed, compares));
            }
            instances.push(InstanceReport::new(number, &instance.head, parts));
        }
        let policies = policies.iter().map(|(typed, policy)| PolicyReport::new(typed, policy)).collect();
        Ok(Report::new(&self.recording, policies, instances))
    }

    /// For `policy test`, where a policy may decide otherwise than it once did, but must not fault. Gives a heading too.
    pub fn test(&self, policy: WasmPolicy, set: &Pairs) -> anyhow::Result<(String, Findings)> {
        let name = policy.description().name.clone();
        let report = self.replay(&[(&name, policy)], set, &[], false)?;
        let mut findings = Findings::default();
        if let Some(fault) = report.parts().flat_map(|part| part.faults.iter().flatten()).next() {
            findings.add(Kind::Trap, text::fault("traps: expected 0, found one", fault, true));
            return Ok((path(self.file), findings));
        }
        let is_unchanged = |it: &&InstanceReport| it.sha256 == report.policies[0].sha256;
        let mut parts = report.instances.iter().filter(is_unchanged).flat_map(|it| &it.parts);
        if parts.any(|part| part.recorded_fault.is_some()) {
            let why = "as it took real time or inputs that are left out";
            say(format_args!("{}: this very policy faulted there and does not now, {why}", path(self.file)));
        }
        Ok((format!("{} (inputs replayed: {})", path(self.file), report.inputs(|_| true)), findings))
    }
}

fn contenders(policies: &[(&str, WasmPolicy)], set: &Pairs) -> anyhow::Result<Vec<Contender>> {
    let refusal = |policy: &WasmPolicy, pair| policy.description().resolve(std::slice::from_ref(pair)).err();
    for pair in set {
        let refusals: Vec<_> = policies.iter().filter_map(|(_, policy)| refusal(policy, pair)).collect();
        let lines = || refusals.iter().map(|error| line(&error.to_string())).collect::<Vec<_>>().join("\n");
        ensure!(refusals.len() < policies.len(), "{}", lines());
    }
    let contender = |(_, policy): &(&str, WasmPolicy)| Contender {
        policy: Box::new(policy.duplicate()),
        settings: set.iter().filter(|pair| refusal(policy, pair).is_none()).cloned().collect(),
    };
    Ok(policies.iter().map(contender).collect())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.policy.len() <= 2, "a replay compares two policies at most; give --policy once or twice");
    args.pull.check_applies(args.policy.iter().map(String::as_str))?;
    let opened = Opened::new(&args.file)?;
    let (loader, mut policies) = (opened.loader(&args.loader)?, Vec::new());
    for typed in &args.policy {
        policies.push((typed.as_str(), args.pull.load(&loader, typed)?.policy));
    }
    let report = opened.replay(&policies, &args.set, &args.instance, !args.faults_only)?;
    let shown = if args.json { json::pretty(&report)? } else { text::report(&report) };
    writeln!(std::io::stdout(), "{shown}")?;
    Ok(ExitCode::from(match report.verdict {
        Verdict::Ok => 0,
        Verdict::Parted => 3,
        Verdict::Faulted => 4,
    }))
}
