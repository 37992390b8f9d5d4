//! From the text of a scenario file to a [`Scenario`], or to the line and key that are wrong.

use std::sync::Arc;

use cugate_core::{Attributes, LaunchKind, MICROSECOND, Nanos, Placement, SECOND, Shape, name_hash};
use cugate_sim_gpu::Spec;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::file::{self, File, Header, MOST_LAUNCHES, Table, VERSION};
use super::value::Text;
use super::{Arrivals, JobPlan, MOVE_RATE, ProcessPlan, Program, Round, Scenario, ScenarioError, Step};

const LAUNCH_CPU: Nanos = 5 * MICROSECOND;
const PAUSE: Nanos = 50 * MICROSECOND;
const MOST_THREADS: i64 = 16_384;

type Result<T> = std::result::Result<T, ScenarioError>;

struct Source<'a> {
    text: &'a str,
    gpu: Spec,
    launches: i64,
    threads: i64,
}

impl Scenario {
    /// The most bytes in a scenario file.
    pub const LARGEST_FILE: usize = 1 << 20;

    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > Self::LARGEST_FILE {
            return Err(ScenarioError::TooLarge);
        }
        Source { text, gpu: Spec::H100, launches: 0, threads: 0 }.scenario()
    }
}

impl Source<'_> {
    fn error(&self, offset: usize, key: Option<&str>, problem: impl ToString) -> ScenarioError {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ScenarioError::File { line, key: key.map(Into::into), problem: problem.to_string() }
    }

    fn at<T>(&self, value: &Spanned<T>, key: &str, problem: impl ToString) -> ScenarioError {
        self.error(value.span().start, Some(key), problem)
    }

    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.text).map_err(|mut error| {
            let offset = error.span().map_or(0, |span| span.start);
            // Without its input, the error names the path of its key.
            error.set_input(None);
            let shown = error.to_string();
            let path = shown.trim_end().rsplit_once("\nin `").and_then(|(_, path)| path.strip_suffix('`'));
            // A syntax error has no path, but its line begins with the key.
            let start = self.text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let typed = self.text[start..].lines().next().and_then(|line| Some(line.split_once('=')?.0.trim()));
            let key = path.or(typed).map(|key| cugate_core::text::clip(key, 80));
            self.error(offset, key, cugate_core::text::clip(error.message(), 400))
        })
    }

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
        let mut scenario = Scenario {
            about: file.about.0,
            duration: 8 * SECOND,
            placement: file.placement.as_ref().map_or(Placement::Shared, |placement| *placement.get_ref()),
            seed: file.seed.0 as u64,
            gpu: self.gpu,
            mps: file.gpu.mps,
            move_rate: file.gpu.move_rate.map_or(MOVE_RATE, |rate| rate.0),
            reloads: file.reload_at.iter().map(|at| at.0).collect(),
            jobs: Vec::new(),
        };
        if let Some(duration) = &file.duration {
            scenario.set_duration(duration.get_ref().0).map_err(|error| self.at(duration, "duration", error))?;
        }
        for job in &file.job {
            let name = &job.get_ref().name;
            if scenario.jobs.iter().any(|other| other.attributes.name == name.get_ref().0) {
                return Err(self.at(name, "job.name", "another job has this name; rename one, or use `count`"));
            }
            scenario.add_job(self.job(job)?);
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

    /// Sets attributes, and returns the keys and values that it set.
    fn set(
        &self,
        attributes: &mut Attributes,
        values: &[(&str, Option<&Spanned<Text>>)],
        labels: &Table,
    ) -> Result<Vec<(String, String)>> {
        let values = values.iter().filter_map(|(key, value)| Some((key.to_string(), (*value)?)));
        let all = values.chain(labels.iter().map(|(key, value)| (format!("label.{key}"), value)));
        all.map(|(key, value)| match attributes.set(&key, &value.get_ref().0) {
            Ok(()) => Ok((key, value.get_ref().0.clone())),
            Err(error) => Err(self.at(value, &format!("job.{}", key.replacen("label.", "labels.", 1)), error)),
        })
        .collect()
    }

    fn job(&mut self, table: &Spanned<file::Job>) -> Result<JobPlan> {
        let (job, mut attributes, mut changes) = (table.get_ref(), Attributes::default(), Vec::new());
        let values = [("name", Some(&job.name)), ("priority", job.priority.as_ref()), ("weight", job.weight.as_ref())];
        self.set(&mut attributes, &values, &job.labels)?;
        let mut changed = attributes.clone();
        for change in &job.change {
            let values = [("priority", change.priority.as_ref()), ("weight", change.weight.as_ref())];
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
        self.threads += job.count.0 * job.processes.0 * job.stream.len() as i64;
        if job.stream.is_empty() {
            return Err(self.at(table, "job.stream", "the job has none; add a [[job.stream]] table below it"));
        } else if self.threads > MOST_THREADS {
            return Err(self.at(
                table,
                "job.count",
                format!("there are over {MOST_THREADS} streams in all; use fewer"),
            ));
        }
        let mut process = ProcessPlan::default();
        for stream in &job.stream {
            let program = self.program(stream.get_ref(), &job.stream, &mut process)?;
            process.queues.push(stream.get_ref().cuda_priority.map_or(0, |priority| priority.0 as i32));
            process.threads.push(program);
        }
        let processes = std::iter::repeat_n(Arc::new(process), job.processes.0 as usize).collect();
        let stop = job.stop.as_ref().map(|stop| stop.get_ref().0);
        Ok(JobPlan {
            attributes,
            position: 0,
            copies: job.count.0 as u32,
            start: job.start.0,
            stop,
            changes,
            memory,
            swappable: swappable.is_some(),
            processes,
        })
    }

    fn program(
        &mut self,
        stream: &file::Stream,
        siblings: &[Spanned<file::Stream>],
        process: &mut ProcessPlan,
    ) -> Result<Program> {
        let arrivals = match (stream.rate, &stream.period) {
            (Some(_), Some(period)) => {
                return Err(self.at(period, "job.stream.period", "the stream has a `rate` too; keep one of them"));
            }
            (Some(rate), None) => Arrivals::Poisson { mean: SECOND as f64 / rate.0 },
            (None, Some(period)) => Arrivals::Periodic(period.get_ref().0),
            (None, None) => Arrivals::BackToBack,
        };
        let queue = process.queues.len();
        let find = |name: &Spanned<Text>| {
            let found = siblings.iter().position(|other| other.get_ref().name.0 == name.get_ref().0);
            let problem = "no other stream of this job has that name; give one that does";
            found.filter(|other| *other != queue).ok_or_else(|| self.at(name, "job.stream.waits-for", problem))
        };
        let waits_for = stream.waits_for.as_ref().map(find).transpose()?;
        self.launches += stream.work.get_ref().iter().map(|work| work.count.0).sum::<i64>();
        if stream.work.get_ref().is_empty() {
            return Err(self.at(&stream.work, "job.stream.work", "it is empty; add some, as in { time = \"1ms\" }"));
        } else if self.launches > MOST_LAUNCHES {
            let problem = format!("the scenario lists over {MOST_LAUNCHES} launches; use `rounds` to repeat them");
            return Err(self.at(&stream.work, "job.stream.work", problem));
        }
        let mut steps = Vec::new();
        for work in stream.work.get_ref() {
            let (shape, cpu) = (process.add_shape(shape(work), &self.gpu), work.cpu.map_or(LAUNCH_CPU, |cpu| cpu.0));
            let step = Step { cpu, duration: work.time.0, queue, shape, chained: work.programmatic };
            steps.extend(std::iter::repeat_n(step, work.count.0 as usize));
        }
        if stream.shuffle {
            fastrand::Rng::with_seed(0).shuffle(&mut steps);
        }
        if stream.graph {
            steps = vec![process.add_graph(&steps, &self.gpu)];
        }
        Ok(Program {
            name: stream.name.0.clone(),
            arrivals,
            rounds: vec![Round { at: 0, pause: stream.pause.map_or(PAUSE, |pause| pause.0), steps }],
            rounds_per_request: stream.rounds.0 as u32,
            deadline: stream.deadline.map(|deadline| deadline.0),
            hints: stream.hints,
            waits_for,
        })
    }
}

fn shape(work: &file::Launches) -> Arc<Shape> {
    let name =
        work.name.clone().map_or_else(|| format!("{:?}_{}ns", work.kind, work.time.0).to_lowercase(), |name| name.0);
    let mut shape = Shape { kind: work.kind, name_hash: name_hash(&name), name: name.into(), ..Shape::default() };
    if work.kind == LaunchKind::Kernel {
        // Unless it says otherwise, a kernel fills the GPU.
        shape.grid = [work.blocks.map_or(4096, |blocks| blocks.0 as u32), 1, 1];
        shape.block = [work.threads.map_or(256, |threads| threads.0 as u32), 1, 1];
        shape.shared_memory = work.shared_memory.0 as u32;
        shape.registers = work.registers.map_or(32, |registers| registers.0 as u32);
    }
    Arc::new(shape)
}
