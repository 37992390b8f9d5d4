//! From a recorded trace to a [`Scenario`]: each wait for the GPU ends a round of its thread.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cugate_core::{Attributes, MICROSECOND, MILLISECOND, Nanos};
use cugate_sim_gpu::Spec;
use cugate_trace::Record;

use super::script::{Lulls, Said, Script, Timing};
use super::strands::{Launch, Strand};
use super::{Arrivals, Identity, JobPlan, LONGEST, ProcessPlan, Program, Round, Scenario, ScenarioError, Step};

/// A launch this long after the last one ended begins a round, whether or not a wait was recorded.
const REST: Nanos = 5 * MILLISECOND;

#[derive(Default)]
struct Recording {
    priorities: BTreeMap<u32, i32>,
    all: Strand,
}

impl Scenario {
    /// Replays a trace, or only its `last` part. Each job should have had the GPU to itself when it was recorded.
    pub fn replay(records: impl IntoIterator<Item = Record>, last: Option<Nanos>) -> Result<Self, ScenarioError> {
        let (mut jobs, mut places) = (Vec::<(Attributes, Vec<u32>)>::new(), HashMap::new());
        let mut clients = BTreeMap::<u32, Recording>::new();
        for record in records {
            match record {
                Record::Client { client, name, job, mut attributes, .. } => {
                    if attributes.name.is_empty() {
                        attributes.name = name;
                    }
                    let place = *places.entry(job).or_insert(jobs.len());
                    jobs.resize_with(jobs.len().max(place + 1), Default::default);
                    jobs[place].0 = attributes;
                    jobs[place].1.push(client);
                }
                Record::Queue { client, queue, cuda_priority } => {
                    clients.entry(client).or_default().priorities.insert(queue, cuda_priority);
                }
                Record::Work { client, queue, thread, shape, issued, start, duration, .. } => {
                    let (end, duration) = (start.saturating_add(duration).max(issued), duration.clamp(1, LONGEST));
                    clients.entry(client).or_default().all.launches.push(Launch {
                        queue,
                        thread,
                        shape,
                        issued,
                        end,
                        duration,
                    });
                }
                Record::Synchronized { client, thread, at } => {
                    clients.entry(client).or_default().all.waits.push((at, thread))
                }
                Record::Hint { client, at, key, value, .. } => {
                    clients.entry(client).or_default().all.said.push((at, Said::Hint(key, value)));
                }
                Record::RequestBegan { client, at, opening } => {
                    clients.entry(client).or_default().all.said.push((at, Said::Began(opening)));
                }
                Record::RequestEnded { client, at, number } => {
                    clients.entry(client).or_default().all.said.push((at, Said::Ended(number)));
                }
                _ => {}
            }
        }
        let launches = || clients.values().flat_map(|client| &client.all.launches);
        let end = launches().map(|launch| launch.end).max().ok_or(ScenarioError::NoWork)?;
        let cut = end.saturating_sub(last.unwrap_or(LONGEST).min(LONGEST));
        let begin =
            launches().map(|launch| launch.issued).filter(|at| *at >= cut).min().ok_or(ScenarioError::NoWork)?;
        let mut scenario = Self { duration: (end - begin).max(MILLISECOND), ..Self::default() };
        let jobs = jobs.into_iter().filter_map(|(attributes, members)| {
            let recordings = members.iter().filter_map(|client| clients.remove(client));
            let processes: Vec<_> =
                recordings.filter_map(|client| client.process(begin, scenario.duration, &scenario.gpu)).collect();
            let identity = Identity { attributes, ..Identity::default() };
            (!processes.is_empty()).then(|| JobPlan {
                identity,
                copies: 1,
                gpus: vec![0],
                processes,
                ..JobPlan::default()
            })
        });
        let jobs = jobs.collect();
        scenario.add_jobs(jobs);
        Some(scenario).filter(|scenario| !scenario.jobs.is_empty()).ok_or(ScenarioError::NoWork)
    }
}

impl Recording {
    fn process(mut self, begin: Nanos, span: Nanos, gpu: &Spec) -> Option<Arc<ProcessPlan>> {
        self.all.launches.retain(|launch| launch.issued >= begin);
        self.all.launches.sort_by_key(|launch| launch.issued);
        self.all.waits.sort_unstable();
        self.all.said.sort_by_key(|(at, _)| *at);
        let (mut process, strands) = (ProcessPlan::default(), std::mem::take(&mut self.all).split());
        let is_alone = strands.len() == 1;
        for (place, strand) in strands.into_iter().enumerate() {
            let program = self.program(strand, &mut process, begin, span, gpu)?;
            let name = if is_alone { String::new() } else { format!("thread-{}", place + 1) };
            process.threads.push(Program { name, place, ..program });
        }
        Some(Arc::new(process))
    }

    /// Adds the strand's queues and shapes to the process. Gives nothing if it has no launch.
    fn program(
        &self,
        strand: Strand,
        process: &mut ProcessPlan,
        begin: Nanos,
        span: Nanos,
        gpu: &Spec,
    ) -> Option<Program> {
        let Strand { launches, waits, said } = strand;
        let mut ends = said.iter().filter(|(_, said)| said.ends_request()).map(|(at, _)| *at).peekable();
        let (lulls, mut timings, mut rounds) = (Lulls::of(&said), Vec::<Timing>::new(), Vec::<Round>::new());
        let (mut queues, mut shapes) = (HashMap::new(), HashMap::new());
        let mut waits = waits.into_iter().map(|(at, _)| at).peekable();
        let (mut issued, mut ended) = (begin, begin);
        for launch in launches {
            let waited = std::iter::from_fn(|| waits.next_if(|at| *at <= launch.issued)).last();
            // A request that ended after all work had must have waited for it, though in a way that we do not see.
            let served = std::iter::from_fn(|| ends.next_if(|at| *at <= launch.issued)).last() >= Some(ended);
            if waited.is_some() || served || rounds.is_empty() || launch.issued > ended.saturating_add(REST) {
                let rested = waited.unwrap_or(ended);
                timings.last_mut().into_iter().for_each(|timing| timing.rested = rested);
                timings.push(Timing { issued: Vec::new(), rested });
                let pause = lulls.outside(rested..launch.issued);
                rounds.push(Round { at: launch.issued - begin, pause, ..Round::default() });
                issued = launch.issued;
            }
            let queue = *queues.entry(launch.queue).or_insert_with(|| {
                process.queues.push(self.priorities.get(&launch.queue).copied().unwrap_or(0));
                process.queues.len() - 1
            });
            let key = (launch.shape.kind, launch.shape.name.clone(), launch.shape.grid, launch.shape.block);
            let shape = *shapes.entry(key).or_insert_with(|| process.add_shape(launch.shape, gpu));
            let cpu = (launch.issued - issued).max(MICROSECOND);
            rounds.last_mut()?.steps.push(Step { cpu, duration: launch.duration, queue, shape, chained: false });
            timings.last_mut()?.issued.push(launch.issued);
            (issued, ended) = (launch.issued, ended.max(launch.end));
        }
        // The shortest pauses are the program's own work between rounds. The rest is waiting for a request, which a
        // program that has fallen behind would not do.
        let mut pauses: Vec<_> = rounds.iter().skip(1).map(|round| round.pause).collect();
        pauses.sort_unstable();
        let own = pauses.get(pauses.len() / 20).copied().unwrap_or(0);
        rounds.iter_mut().for_each(|round| round.pause = round.pause.min(own));
        rounds.iter_mut().for_each(Round::note_queues);
        timings.last_mut()?.rested = waits.next().unwrap_or(ended);
        let (arrivals, script) = (Arrivals::Recorded { span }, Script::new(said, &timings, begin, span));
        Some(Program { arrivals, rounds, script, ..Program::default() })
    }
}
