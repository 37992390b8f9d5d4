//! The random scenarios of `policy check`.

mod draft;
mod generate;
mod keep;
mod shrink;
mod unscheduled;

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cugate_core::units::{ValueError, show_duration};
use cugate_core::{Nanos, text};
use cugate_simulate::Scenario;

use self::draft::{Table, Value};
use super::findings::{Findings, Kind, longest_stall};
use crate::parallel;
use crate::progress::Runs;
use crate::simulate::watched::Subject;

const USUAL: u64 = 20;
const MOST: u64 = 1_000_000;
/// Runs for shrinking.
const MOST_TRIES: usize = 400;

#[derive(clap::Args)]
#[group(id = "randomness")]
pub struct Args {
    /// How many random scenarios to run [default: 20, or with --scenario and no --seed, 0]
    #[arg(long, value_name = "N", value_parser = count)]
    random: Option<u64>,
    /// The seed of the first random scenario; each later one has the next [default: 0]
    #[arg(long, value_name = "N", value_parser = seed)]
    seed: Option<u64>,
    /// The folder for the smallest random scenario that fails
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub save_in: PathBuf,
}

fn count(typed: &str) -> Result<u64, ValueError> {
    let count = typed.trim().parse().ok().filter(|count| *count <= MOST);
    count.ok_or_else(|| ValueError::new(typed, "a number of scenarios; give one from 0 to 1000000"))
}

fn seed(typed: &str) -> Result<u64, ValueError> {
    typed.trim().parse().map_err(|_| ValueError::new(typed, "a seed; give a whole number from 0"))
}

impl Args {
    pub fn seeds(&self, has_scenarios: bool) -> Vec<u64> {
        let count = self.random.unwrap_or(if has_scenarios && self.seed.is_none() { 0 } else { USUAL });
        (0..count).map(|step| self.seed.unwrap_or(0).wrapping_add(step)).collect()
    }
}

pub struct Search<'a> {
    pub subject: Subject<'a>,
    /// The policy as it was given.
    pub typed: &'a str,
    /// The time that the watchdog needs to judge progress.
    pub window: Nanos,
}

impl Search<'_> {
    /// Stops at the first that fails. Returns how many passed, and whether one failed.
    pub fn run(&self, seeds: &[u64], folder: &Path) -> Result<(usize, bool)> {
        let (Some(first), Some(last)) = (seeds.first(), seeds.last()) else { return Ok((0, false)) };
        let searched = {
            let progress = Runs::new("running random scenarios", seeds.len());
            parallel::map(seeds, parallel::cores(), |seed| {
                match self.examine(&generate::scenario(*seed, self.window), &progress) {
                    Ok(findings) if !findings.failed() => Ok(()),
                    examined => Err((*seed, examined.map(|findings| findings.found[0].kind))),
                }
            })
        };
        let Err((seed, kind)) = searched else {
            Findings::default().print(&format!("random scenarios, with the seeds {first} to {last}"))?;
            return Ok((seeds.len(), false));
        };
        let kind = kind.with_context(|| format!("cannot run {} on the random seed {seed}", text::line(self.typed)))?;
        let (draft, findings) = self.shrink(generate::scenario(seed, self.window), kind)?;
        findings.print(&format!("the random scenario with the seed {seed}, made smaller"))?;
        keep::keep(self, seed, &draft, &findings, folder)?;
        Ok((seed.wrapping_sub(*first) as usize, true))
    }

    fn examine(&self, draft: &Table, progress: &Runs) -> Result<Findings> {
        let (scenario, rules) = (Scenario::parse(&draft.to_toml())?, self.subject.rules);
        let mut findings = Findings::of(&self.subject, &scenario, progress)?;
        findings.add_stalls(&rules);
        // In a crowd, a fair part of a minimum share can take about `max-hold` to finish one long kernel.
        let streams = &findings.outcome.streams;
        let is_brief = |index: usize| streams[index].longest_stall_ns <= 2 * longest_stall(&rules);
        findings.found.retain(|finding| !matches!(finding.kind, Kind::Stall(index) if is_brief(index)));
        if findings.found.iter().any(|finding| matches!(finding.kind, Kind::Stall(_))) {
            // A stream can starve with no policy too, as behind a higher CUDA priority.
            let anyway = unscheduled::run(&scenario, rules)?.streams;
            let is_blameless = |index: usize| anyway[index].longest_stall_ns > longest_stall(&rules) / 4;
            findings.found.retain(|finding| !matches!(finding.kind, Kind::Stall(index) if is_blameless(index)));
        }
        Ok(findings)
    }

    /// The result fails in the same way, and under `policy test` too.
    fn shrink(&self, draft: Table, kind: Kind) -> Result<(Table, Findings)> {
        let progress = Runs::new("shrinking a scenario that failed", MOST_TRIES);
        let mut draft = shrink::shrink(draft, MOST_TRIES, |draft| {
            let found = self.examine(draft, &progress).ok()?.found;
            Some(found.iter().any(|finding| discriminant(&finding.kind) == discriminant(&kind)))
        });
        let findings = self.examine(&draft, &progress)?;
        if let Kind::Stall(index) = findings.found[0].kind
            && let Some(job) = draft.job(&findings.outcome.streams[index].job)
        {
            let bound = Value::text(format_args!("<= {}", show_duration(longest_stall(&self.subject.rules))));
            job.set("expect.longest-stall", bound);
        }
        Ok((draft, findings))
    }
}
