//! `cugate policy test`: builds a project, and runs its unit tests and its scenarios, and replays its recordings.

use std::convert::Infallible;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use cugate_core::{Policy, text, units};
use cugate_quiet::say;
use cugate_simulate::Scenario;

use super::findings::{Findings, Kind};
use super::replay::Opened;
use crate::authoring::{OUTPUT, Project, RECORDINGS, SCENARIOS, UnitTests};
use crate::options::{LoaderArgs, RulesArgs};
use crate::parallel;
use crate::progress::Runs;
use crate::remote::PullArgs;
use crate::simulate::watched::Subject;
use crate::simulate::{notes, scenarios, settings};

/// Build a policy project, run its unit tests and its scenarios, and replay its recordings
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if a unit test fails, an expectation is missed or a recording makes it fault.\n\n\
    Examples:\n  cugate policy test mine\n  cugate policy test mine --policy priority"
)]
pub struct Args {
    /// The project, with its scenarios/*.toml and recordings/*.rec
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Test this policy instead, with no build and no unit tests
    #[arg(long, value_name = "NAME|FILE|REF")]
    policy: Option<String>,
    /// A setting of the policy, in place of a scenario's
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    loader: LoaderArgs,
    #[command(flatten)]
    pull: PullArgs,
}

/// The files in a folder that have this extension, by name. Hidden ones are left out, as editors' locks are such.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.with_context(|| format!("cannot read the folder {}", text::path(folder)))?,
    };
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    for within in paths.iter().filter(|path| path.is_dir()) {
        say(format_args!("{} is a folder, so nothing in it is run", text::path(within)));
    }
    paths.retain(|path| !path.is_dir() && path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)));
    paths.sort();
    Ok(paths)
}

/// The scenario's own bound on traps, watchdog hits or ejections replaces that of none.
fn judge(subject: &Subject, scenario: &Scenario, progress: &Runs) -> (Findings, usize) {
    let mut findings = Findings::of(subject, scenario, progress)
        .unwrap_or_else(|refusal| Findings::only(Kind::Refusal, text::block(&refusal.to_string())));
    if findings.outcome.streams.is_empty() {
        return (findings, 0);
    }
    let verdicts = scenario.judge(&findings.outcome);
    for verdict in &verdicts {
        let replaced = [("faults", Kind::Trap), ("watchdog-hits", Kind::Watchdog), ("ejections", Kind::Ejection)];
        findings.found.retain(|finding| !replaced.contains(&(&verdict.subject, finding.kind)));
        if !verdict.met {
            findings.add(Kind::Miss, notes::miss(verdict));
        }
    }
    (findings, verdicts.len())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let loader = args.loader.loader()?;
    args.pull.check_applies(args.policy.as_deref())?;
    let project = args.policy.is_none().then(|| Project::open(&args.dir)).transpose()?;
    let folder = args.dir.join(SCENARIOS);
    let paths = files_in(&folder, "toml")?;
    let scenarios: Vec<_> = paths.iter().map(|path| scenarios::read(path, None)).collect::<Result<_>>()?;

    let recordings = files_in(&args.dir.join(RECORDINGS), "rec")?;
    let recordings: Vec<_> = recordings.iter().map(|path| Opened::new(path)).collect::<Result<_>>()?;

    let (policy, content) = match &project {
        Some(project) => {
            let output = args.dir.join(OUTPUT);
            (super::build::build(project, &loader, &output)?, loader.read(&output)?.into())
        }
        None => {
            args.pull.load(&loader, args.policy.as_deref().unwrap_or_default()).map(|it| (it.policy, it.content))?
        }
    };
    settings::refuse_unknown(policy.description(), &args.set)?;
    settings::mention_unused(&args.set, &[policy.description()]);
    for (path, scenario) in paths.iter().zip(&scenarios) {
        // The settings are written for the project's own policy.
        match project {
            Some(_) => settings::refuse_unknown(policy.description(), &scenario.settings).context(text::path(path))?,
            None => settings::mention_unused(&scenario.settings, &[policy.description()]),
        }
    }

    let mut passes = Vec::new();
    match project.as_ref().map(Project::test).transpose()? {
        Some(UnitTests::Absent) => say("the project has no unit tests"),
        Some(ran) => {
            let passed = ran == UnitTests::Passed;
            writeln!(std::io::stdout(), "{}  unit tests", if passed { "ok  " } else { "FAIL" })?;
            passes.push(passed);
        }
        None => {}
    }

    let rules = args.rules.rules(&loader.limits);
    let subject = Subject { policy: &policy, settings: &args.set, rules, timed: false, calls: None, recorder: None };
    let Ok(judged) = {
        let progress = Runs::new("running the scenarios", scenarios.len());
        parallel::map(&scenarios, parallel::cores(), |it| Ok::<_, Infallible>(judge(&subject, it, &progress)))
    };
    for (path, (findings, expectations)) in paths.iter().zip(judged) {
        let met = if findings.failed() { String::new() } else { format!(" (expectations met: {expectations})") };
        findings.print(&(text::path(path) + &met))?;
        passes.push(!findings.failed());
    }

    for recording in &recordings {
        // Each has limits of its own.
        let policy = recording.loader(&args.loader)?.load_bytes(&content)?;
        let (name, findings) = recording.test(policy, &args.set)?;
        findings.print(&name)?;
        passes.push(!findings.failed());
    }

    let none = format!("there is no scenario in {}; save one there as NAME.toml", text::path(folder));
    ensure!(!passes.is_empty(), "nothing was tested: {none}");
    if paths.is_empty() {
        say(none);
    }
    let passed = passes.iter().filter(|passed| **passed).count();
    writeln!(std::io::stdout(), "\n{passed} of {} passed; scenarios run on a simulated GPU", passes.len())?;
    Ok(if passed == passes.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
