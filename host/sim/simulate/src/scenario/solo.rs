//! The scenarios in which each row of an outcome has the machine to itself.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{JobPlan, ProcessPlan, Program, Round, Scenario};

impl Scenario {
    /// In the order of the rows.
    pub(crate) fn solos(&self) -> impl Iterator<Item = Self> {
        self.jobs.iter().flat_map(JobPlan::solos).map(|job| Self {
            about: String::new(),
            settings: Vec::new(),
            reloads: Vec::new(),
            expected: Vec::new(),
            gpus: job.gpus.len(),
            jobs: vec![job],
            ..*self
        })
    }
}

impl JobPlan {
    fn solos(&self) -> impl Iterator<Item = Self> {
        let rows = self.rows();
        // The programs of each row, by process.
        let mut parts = vec![vec![Vec::new(); self.processes.len()]; rows.names.len()];
        for (number, process) in self.processes.iter().enumerate() {
            process.threads.iter().for_each(|program| parts[rows.of(program)][number].push(program));
        }
        let only = |(process, programs): (&Arc<ProcessPlan>, Vec<&Program>)| {
            if programs.len() == process.threads.len() { process.clone() } else { Arc::new(process.only(&programs)) }
        };
        parts.into_iter().map(move |part| Self {
            identity: self.identity.clone(),
            copies: 1,
            gpus: (0..self.gpus.len()).collect(),
            changes: Vec::new(),
            processes: self.processes.iter().zip(part).map(only).collect(),
            expected: Vec::new(),
            ..*self
        })
    }
}

impl ProcessPlan {
    /// With these threads, and no queue or shape that they do not use.
    fn only(&self, programs: &[&Program]) -> Self {
        let mut threads: Vec<Program> = programs.iter().map(|&program| program.clone()).collect();
        let (mut part, mut queues, mut shapes) = (Self::default(), FxHashMap::default(), FxHashMap::default());
        for step in threads.iter_mut().flat_map(|program| &mut program.rounds).flat_map(|round| &mut round.steps) {
            step.queue = *queues.entry(step.queue).or_insert_with_key(|&queue| {
                part.queues.push(self.queues[queue]);
                part.queues.len() - 1
            });
            step.shape = *shapes.entry(step.shape).or_insert_with_key(|&shape: &usize| {
                let place = part.shapes.len();
                part.shapes.push(self.shapes[shape].clone());
                part.graphs.extend(self.graphs.get(&shape).map(|pieces| (place, pieces.clone())));
                part.times.extend(self.times.get(&shape).map(|time| (place, time.clone())));
                place
            });
        }
        for program in &mut threads {
            program.rounds.iter_mut().for_each(Round::note_queues);
            program.waits_for = program.waits_for.and_then(|queue| queues.get(&queue).copied());
        }
        Self { threads, ..part }
    }
}
