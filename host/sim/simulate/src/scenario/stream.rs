//! From the streams of a job in a scenario file to the threads of its processes.

use std::sync::Arc;

use cugate_core::{Attributes, LaunchKind, MICROSECOND, Nanos, SECOND, Shape, name_hash};
use rustc_hash::FxHashMap;
use toml::Spanned;

use super::file::{self, MOST_LAUNCHES};
use super::source::{Result, Source};
use super::value::{Span, Text};
use super::{Arrivals, Marks, ProcessPlan, Program, Round, Script, Step};

const LAUNCH_CPU: Nanos = 5 * MICROSECOND;
const PAUSE: Nanos = 50 * MICROSECOND;

impl Source<'_> {
    pub(super) fn process(&mut self, streams: &[Spanned<file::Stream>]) -> Result<ProcessPlan> {
        // Of several with one name, the first counts.
        let places = streams.iter().enumerate().rev().map(|(place, stream)| (stream.get_ref().name(), place)).collect();
        let mut process = ProcessPlan::default();
        for stream in streams.iter().map(Spanned::get_ref) {
            let program = self.program(stream, &places, &mut process)?;
            process.queues.push(stream.cuda_priority.map_or(0, |priority| priority.0 as i32));
            process.threads.push(program);
        }
        Ok(process)
    }

    fn arrivals(&self, stream: &file::Stream) -> Result<Arrivals> {
        match (stream.rate, &stream.surge, &stream.period) {
            (Some(_), _, Some(period)) => {
                Err(self.at(period, "job.stream.period", "the stream has a `rate` too; keep one of them"))
            }
            (_, Some(surge), Some(_)) => {
                Err(self.at(surge, "job.stream.surge", "the stream has a `period`; give it a `rate` instead"))
            }
            (usual, Some(surge), None) => {
                let &file::Surge { every: Span(every), lasts: Span(lasts), rate } = surge.get_ref();
                if lasts > every {
                    return Err(self.at(surge, "job.stream.surge.lasts", "it is longer than `every`; shorten it"));
                }
                let [usual, high] = [usual.map_or(0.0, |rate| rate.0), rate.0].map(|rate| rate / SECOND as f64);
                Ok(Arrivals::Surging { every, lasts, usual, high })
            }
            (Some(rate), None, None) => Ok(Arrivals::Poisson { mean: SECOND as f64 / rate.0 }),
            (None, None, Some(period)) => Ok(Arrivals::Periodic(period.get_ref().0)),
            (None, None, None) => stream.burst.as_ref().map_or(Ok(Arrivals::BackToBack), |burst| {
                Err(self.at(burst, "job.stream.burst", "nothing says when one comes; add a `rate` or a `period`"))
            }),
        }
    }

    fn marks(&self, stream: &file::Stream) -> Result<Marks> {
        match (stream.requests.as_ref().filter(|requests| *requests.get_ref()), &stream.name) {
            (None, _) => Ok(if stream.hints { Marks::Hints } else { Marks::Nothing }),
            (Some(requests), _) if stream.hints => {
                Err(self.at(requests, "job.stream.requests", "requests reach a policy as hints too; remove `hints`"))
            }
            (_, Some(name)) if stream.name().len() > Attributes::MAX_TEXT => {
                Err(self.at(name, "job.stream.name", "a request's name has at most 256 bytes; shorten it"))
            }
            _ => Ok(Marks::Requests),
        }
    }

    fn program(
        &mut self,
        stream: &file::Stream,
        places: &FxHashMap<&str, usize>,
        process: &mut ProcessPlan,
    ) -> Result<Program> {
        let arrivals = self.arrivals(stream)?;
        let queue = process.queues.len();
        let find = |name: &Spanned<Text>| {
            let found = places.get(name.get_ref().0.as_str()).copied();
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
            let step = Step { cpu, duration: work.time.0.typical, queue, shape, chained: work.programmatic };
            if work.time.0.varies() {
                if stream.graph {
                    let problem = r#"a `graph` stream has fixed times; vary its `rounds`, or use kind = "graph""#;
                    return Err(self.at(&stream.work, "job.stream.work.time", problem));
                }
                process.times.insert(shape, work.time.0.clone());
            }
            steps.extend(std::iter::repeat_n(step, work.count.0 as usize));
        }
        if stream.shuffle {
            fastrand::Rng::with_seed(0).shuffle(&mut steps);
        }
        if stream.graph {
            steps = vec![process.add_graph(&steps, &self.gpu)];
        }
        Ok(Program {
            name: stream.name().into(),
            place: queue,
            arrivals,
            burst: stream.burst.as_ref().map(|burst| burst.get_ref().0.clone()).unwrap_or_default(),
            script: Script::default(),
            rounds: vec![Round {
                at: 0,
                pause: stream.pause.map_or(PAUSE, |pause| pause.0),
                steps,
                queues: vec![queue],
            }],
            rounds_per_request: stream.rounds.0.clone(),
            deadline: stream.deadline.map(|deadline| deadline.0),
            marks: self.marks(stream)?,
            waits_for,
            expected: self.own_expectations(&stream.expect, "job.stream.expect", stream.deadline.is_some())?,
        })
    }
}

fn shape(work: &file::Launches) -> Arc<Shape> {
    let name = work
        .name
        .clone()
        .map_or_else(|| format!("{:?}_{}ns", work.kind, work.time.0.typical).to_lowercase(), |name| name.0);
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
