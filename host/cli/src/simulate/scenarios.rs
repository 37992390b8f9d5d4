//! Finds and reads the scenarios that the user names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use cugate_core::{Nanos, text};
use cugate_quiet::say;
use cugate_simulate::{BUILT_IN, Scenario, ScenarioError};
use cugate_trace::{MAX_SIZE, ReadError, Reader};

pub fn listing() -> String {
    let about = |toml| Scenario::parse(toml).map(|scenario| scenario.about).unwrap_or_default();
    let lines: String = BUILT_IN.iter().map(|(name, toml)| format!("  {name}\n      {}\n", about(toml))).collect();
    format!("Built-in scenarios:\n{lines}")
}

/// A built-in name wins over a file of that name, which `./NAME` selects.
pub fn read(path: &Path, last: Option<Nanos>) -> anyhow::Result<Scenario> {
    if let Some((_, toml)) = BUILT_IN.iter().find(|(name, _)| path.as_os_str() == *name) {
        return Ok(Scenario::parse(toml)?);
    }
    let shown = text::path(path);
    let mut head = Vec::new();
    let unreadable = |error| {
        let names = BUILT_IN.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        anyhow!("cannot read {shown}: {error}; give a TOML file, a trace, or a built-in scenario: {names}")
    };
    // A pipe can be opened and read only once.
    let file = File::open(path).map_err(unreadable)?;
    (&file).take(Scenario::LARGEST_FILE as u64 + 1).read_to_end(&mut head).map_err(unreadable)?;
    let start: Vec<_> = head.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
    let scenario = match start[..] {
        [b'{', ..] | [b'['] | [b'[', b'{' | b']' | b','] => {
            ensure!(file.metadata()?.len() <= MAX_SIZE, ReadError::TooLarge { path: path.into() });
            let (mut reader, mut failure) = (Reader::new(head.as_slice().chain(file), path)?, Ok(()));
            let records = reader.by_ref().map_while(|record| record.map_err(|error| failure = Err(error)).ok());
            let scenario = Scenario::replay(records, last);
            failure?;
            if let Some(cause) = reader.cut() {
                say(format_args!("the trace {shown} is cut, so its replay lacks work: {}", text::line(cause)));
            }
            scenario
        }
        _ if head.len() > Scenario::LARGEST_FILE => Err(ScenarioError::TooLarge),
        _ => Scenario::parse(str::from_utf8(&head).map_err(|_| anyhow!("{shown} is not UTF-8; save it as UTF-8"))?),
    };
    scenario.context(shown)
}

pub fn combined(paths: &[PathBuf], last: Option<Nanos>) -> anyhow::Result<Scenario> {
    let (first, others) = paths.split_first().context("give a --scenario")?;
    let mut scenario = read(first, last)?;
    for path in others {
        scenario.combine(read(path, last)?)?;
    }
    Ok(scenario)
}

/// Applies one `--job JOB.KEY=VALUE`. Both a job's name and a label's key may have dots.
pub fn set(scenario: &mut Scenario, target: &str, value: &str) -> anyhow::Result<()> {
    let flag = format!("--job {}", text::line(target));
    let dot = target.find(".label.").or(target.rfind('.'));
    let dot = dot.with_context(|| format!("{flag} names no job; write it as in --job serve.priority=10"))?;
    scenario.set(&target[..dot], &target[dot + 1..], value).context(flag)
}
