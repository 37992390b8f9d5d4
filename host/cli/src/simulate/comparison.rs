//! Runs every variant on every seed.

use anyhow::{Context, Result};
use cugate_core::{MILLISECOND, Policy, Rules};
use cugate_recording::Reserved;
use cugate_simulate::{Outcome, Scenario};
use cugate_wasm::WasmPolicy;

use super::results::{Results, Row};
use super::variants::Variant;
use super::watched::Subject;
use super::{notes, scenarios};
use crate::progress::Runs;
use crate::{parallel, record};

pub struct Comparison<'a> {
    pub scenario: &'a Scenario,
    pub seeds: Vec<u64>,
    /// Each as it was given, and loaded.
    pub policies: &'a [(&'a str, WasmPolicy)],
    pub rules: Rules,
    pub timed: bool,
    /// How many are kept of each run.
    pub log_lines: usize,
}

impl Comparison<'_> {
    /// `seed` is an index.
    pub fn scenario(&self, variant: &Variant, seed: usize) -> Result<Scenario> {
        let mut scenario = self.scenario.clone();
        scenario.set_seed(self.seeds[seed]);
        variant.jobs.iter().try_for_each(|(target, value)| scenarios::set(&mut scenario, target, value))?;
        Ok(scenario)
    }

    pub fn subject<'a>(&'a self, variant: &'a Variant) -> Subject<'a> {
        let (_, policy) = &self.policies[variant.policy];
        Subject {
            policy,
            settings: &variant.settings,
            rules: self.rules,
            timed: self.timed,
            calls: None,
            recorder: None,
        }
    }

    fn run_one(&self, variant: &Variant, scenario: &Scenario, progress: &Runs) -> Result<Outcome> {
        let (typed, _) = self.policies[variant.policy];
        self.subject(variant)
            .run(scenario, progress, None)
            .with_context(|| format!("cannot start {}", variant.label(typed)))
    }

    /// Runs each variant for a moment, so that a bad value is refused before the long runs and costs no earlier output.
    pub fn try_out(&self, variants: &[Variant]) -> Result<Vec<Outcome>> {
        let progress = Runs::new("starting", variants.len());
        parallel::map(variants, parallel::cores(), |variant| {
            let mut scenario = self.scenario(variant, 0)?;
            scenario.set_duration(MILLISECOND)?;
            self.run_one(variant, &scenario, &progress)
        })
    }

    pub fn run(&self, variants: Vec<Variant>) -> Result<Results> {
        let seeds: Vec<_> = (0..self.seeds.len()).collect();
        let runs: Vec<_> = variants.iter().flat_map(|variant| seeds.iter().map(move |seed| (variant, *seed))).collect();
        let progress = Runs::new("simulating", runs.len() + seeds.len());
        // Runs that are timed must not slow each other.
        let threads = if self.timed { 1 } else { parallel::cores() };
        let mut outcomes = parallel::map(&runs, threads, |(variant, seed)| {
            let scenario = self.scenario(variant, *seed)?;
            let mut outcome = self.run_one(variant, &scenario, &progress)?;
            notes::shorten_log(&mut outcome, self.log_lines);
            let missed: Vec<_> = scenario.judge(&outcome).into_iter().filter(|verdict| !verdict.met).collect();
            anyhow::Ok((missed, outcome))
        })?
        .into_iter();
        let alone = parallel::map(&seeds, parallel::cores(), |seed| {
            let streams = cugate_simulate::alone(&self.scenario(&variants[0], *seed)?);
            progress.advance(Runs::STEPS);
            anyhow::Ok(streams)
        })?;

        let row = |variant: Variant| {
            let (typed, policy) = &self.policies[variant.policy];
            let (misses, runs) = outcomes.by_ref().take(seeds.len()).unzip();
            Ok(Row {
                typed: typed.to_string(),
                name: policy.description().name.clone(),
                sha256: policy.sha256().into(),
                settings: policy.description().resolve(&self.subject(&variant).settings_in(self.scenario))?,
                misses: self.scenario.has_expectations().then_some(misses),
                runs,
                variant,
            })
        };
        let rows = variants.into_iter().map(row).collect::<Result<_>>()?;
        let (about, duration) = (self.scenario.about.clone(), self.scenario.duration());
        Ok(Results { about, duration, seeds: self.seeds.clone(), alone, rows })
    }

    /// Runs each row again, one after another, so that its instances are numbered in the order of the rows.
    pub fn record(&self, reserved: Reserved, rows: &[Row]) -> Result<()> {
        let (writer, progress) = (record::start(reserved)?, Runs::new("recording", rows.len()));
        let recorder = writer.recorder().patient();
        for row in rows {
            let subject = Subject { recorder: Some(&recorder), ..self.subject(&row.variant) };
            subject.run(&self.scenario(&row.variant, row.shown())?, &progress, None)?;
        }
        Ok(writer.finish()?)
    }
}
