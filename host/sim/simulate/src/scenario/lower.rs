//! From the text of a scenario file to a [`Scenario`], or to the line and key that are wrong.

use std::sync::Arc;

use cugate_core::Placement;
use cugate_sim_gpu::Spec;
use rustc_hash::FxHashSet;
use toml::Spanned;

use super::file::{self, File, Header, Table, VERSION};
use super::source::{Result, Source};
use super::value::Text;
use super::{Identity, JobPlan, Scenario, ScenarioError};

const MOST_THREADS: i64 = 16_384;

impl Scenario {
    /// The most bytes in a scenario file.
    pub const LARGEST_FILE: usize = 1 << 20;

    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > Self::LARGEST_FILE {
            return Err(ScenarioError::TooLarge);
        }
        Source { text, gpu: Spec::H100, gpus: 1, launches: 0, threads: 0 }.scenario()
    }
}

impl Source<'_> {
    fn scenario(mut self) -> Result<Scenario> {
        match self.read::<Header>()?.version {
            None => return Err(self.error(0, Some("version"), "it is missing; begin the file with `version = 1`")),
            Some(version) if version.get_ref().0 != VERSION.to_string() => {
                return Err(self.at(&version, "version", "this cugate reads version 1; use that, or a newer cugate"));
            }
            Some(_) => {}
        }
        let file: File = self.read()?;
        self.gpu.slice = file.gpu.slice.map_or(self.gpu.slice, |slice| slice.0);
        self.gpu.switch = file.gpu.switch.map_or(self.gpu.switch, |switch| switch.0);
        self.gpu.memory = file.gpu.memory.map_or(self.gpu.memory, |size| size.0);
        self.gpus = file.gpu.count.0 as usize;
        let usual = Scenario::default();
        let mut scenario = Scenario {
            about: file.about.0,
            settings: file.settings.iter().map(|(key, value)| (key.clone(), value.get_ref().0.clone())).collect(),
            placement: file.placement.as_ref().map_or(usual.placement, |placement| *placement.get_ref()),
            seed: file.seed.0 as u64,
            gpu: self.gpu,
            gpus: self.gpus,
            mps: file.gpu.mps,
            move_rate: file.gpu.move_rate.map_or(usual.move_rate, |rate| rate.0),
            reloads: file.reload_at.iter().map(|at| at.0).collect(),
            expected: self.overall_expectations(&file.expect)?,
            ..usual
        };
        if let Some(duration) = &file.duration {
            scenario.set_duration(duration.get_ref().0).map_err(|error| self.at(duration, "duration", error))?;
        }
        let mut names = FxHashSet::default();
        for job in &file.job {
            let name = &job.get_ref().name;
            if !names.insert(&name.get_ref().0) {
                return Err(self.at(name, "job.name", "another job has this name; rename one, or use `count`"));
            }
            scenario.jobs.push(self.job(job, scenario.jobs.len())?);
        }
        let processes: usize = scenario.jobs.iter().map(|job| job.copies as usize * job.processes.len()).sum();
        match file.placement.filter(|_| scenario.placement == Placement::Embedded) {
            _ if processes == 0 => Err(self.error(0, Some("job"), "there is none; add a [[job]] table")),
            Some(placement) if processes > 1 => {
                Err(self.at(&placement, "placement", "embedded means one process; keep one job, or use \"shared\""))
            }
            _ => Ok(scenario),
        }
    }

    /// Returns the keys and values that it set.
    fn set(
        &self,
        identity: &mut Identity,
        values: &[(&str, Option<&Spanned<Text>>)],
        labels: &Table,
    ) -> Result<Vec<(String, String)>> {
        let values = values.iter().filter_map(|(key, value)| Some((key.to_string(), (*value)?)));
        let all = values.chain(labels.iter().map(|(key, value)| (format!("label.{key}"), value)));
        all.map(|(key, value)| match identity.set(&key, &value.get_ref().0) {
            Ok(()) => Ok((key, value.get_ref().0.clone())),
            Err(error) => Err(self.at(value, &format!("job.{}", key.replacen("label.", "labels.", 1)), error)),
        })
        .collect()
    }

    fn job(&mut self, table: &Spanned<file::Job>, position: usize) -> Result<JobPlan> {
        let (job, mut identity, mut changes) = (table.get_ref(), Identity::default(), Vec::new());
        let values = [("name", Some(&job.name)), ("priority", job.priority.as_ref()), ("weight", job.weight.as_ref())];
        let owner = [("user", job.user.as_ref()), ("tenant", job.tenant.as_ref())];
        self.set(&mut identity, &[&values[..], &owner].concat(), &job.labels)?;
        let mut changed = identity.clone();
        for change in &job.change {
            let values = [
                ("priority", change.priority.as_ref()),
                ("weight", change.weight.as_ref()),
                ("tenant", change.tenant.as_ref()),
            ];
            let pairs = self.set(&mut changed, &values, &change.labels)?;
            changes.extend(pairs.into_iter().map(|(key, value)| (change.at.0, key, value)));
        }
        if let Some(stop) = job.stop.as_ref().filter(|stop| stop.get_ref().0 <= job.start.0) {
            return Err(self.at(stop, "job.stop", "it is not after `start`; give a later time"));
        }
        let memory = job.memory.as_ref().map_or(0, |size| size.get_ref().0);
        let swappable = job.swappable.as_ref().filter(|swappable| *swappable.get_ref());
        if let Some(size) =
            job.memory.as_ref().filter(|_| memory.saturating_mul(job.processes.0 as u64) > self.gpu.memory)
        {
            return Err(self.at(
                size,
                "job.memory",
                "its processes do not fit the GPU; give less, or raise `gpu.memory`",
            ));
        } else if let Some(swappable) = swappable.filter(|_| memory == 0) {
            return Err(self.at(swappable, "job.swappable", "the job has nothing to move; give it some `memory`"));
        }
        if let Some(gpus) = job.gpus.as_ref().filter(|gpus| gpus.get_ref().0.iter().any(|gpu| *gpu >= self.gpus)) {
            let problem = format!("GPUs count from 0, and the last is {}; raise `count` in [gpu]", self.gpus - 1);
            return Err(self.at(gpus, "job.gpus", problem));
        }
        let gpus = job.gpus.as_ref().map_or(vec![0], |gpus| gpus.get_ref().0.clone());
        self.threads += job.count.0 * job.processes.0 * (gpus.len() * job.stream.len()) as i64;
        if job.stream.is_empty() {
            return Err(self.at(table, "job.stream", "the job has none; add a [[job.stream]] table below it"));
        } else if self.threads > MOST_THREADS {
            return Err(self.at(
                table,
                "job.count",
                format!("there are over {MOST_THREADS} streams in all; use fewer"),
            ));
        }
        let process = self.process(&job.stream)?;
        let has_deadline = process.threads.iter().any(|program| program.deadline.is_some());
        let processes = std::iter::repeat_n(Arc::new(process), job.processes.0 as usize).collect();
        let stop = job.stop.as_ref().map(|stop| stop.get_ref().0);
        Ok(JobPlan {
            identity,
            position,
            copies: job.count.0 as u32,
            gpus,
            start: job.start.0,
            stop,
            changes,
            memory,
            swappable: swappable.is_some(),
            processes,
            expected: self.own_expectations(&job.expect, "job.expect", has_deadline)?,
        })
    }
}
