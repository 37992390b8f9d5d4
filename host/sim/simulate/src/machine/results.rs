//! The figures of all GPUs, as one outcome.

use super::{Machine, uuid};
use crate::outcome::{Digest, GpuOutcome, Outcome, jain};
use crate::scenario::Scenario;

impl Machine<'_, '_> {
    /// Notes what the scheduler says of the policy. It forgets the last fault when another takes over.
    pub(super) fn keep_status(&mut self) {
        let (policy, outcome) = (self.scheduler.status(self.now()).policy, &mut self.outcome);
        (outcome.faults, outcome.watchdog_hits) = (policy.faults, policy.watchdog_hits);
        outcome.ignored_actions = policy.ignored_actions;
        outcome.last_fault = policy.last_fault.or(outcome.last_fault.take());
    }

    fn figures(&self) -> GpuOutcome {
        let duration = self.scenario.duration;
        let contexts = self.processes.iter().map(|process| process.context).chain(self.mps_server);
        let services: Vec<_> = self.jobs.iter().filter_map(|job| job.service(duration)).collect();
        GpuOutcome {
            uuid: uuid(self.place),
            jobs: services.len(),
            gpu_busy: contexts.map(|context| self.gpu.gpu_time(context)).sum::<u64>() as f64 / duration as f64,
            fairness: jain(&services),
            launches: self.outcome.launches,
        }
    }
}

fn mean(values: Vec<f64>) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The machines have run to the end.
pub(super) fn of(scenario: &Scenario, mut machines: Vec<Machine>) -> Outcome {
    let (mut all, mut digest) = (Outcome::default(), None::<Digest>);
    for machine in &mut machines {
        (0..machine.threads.len()).for_each(|thread| machine.abandon(thread));
        machine.keep_status();
        all.gpus.push(machine.figures());
        all.add(std::mem::take(&mut machine.outcome));
        match &mut digest {
            Some(digest) => digest.join(&machine.digest),
            None => digest = Some(std::mem::take(&mut machine.digest)),
        }
    }
    let mut tallies: Vec<_> = machines.into_iter().map(|machine| machine.tallies.into_iter()).collect();
    for job in &scenario.jobs {
        for _ in job.rows().names {
            let parts = job.gpus.iter().filter_map(|&place| tallies[place].next());
            let whole = parts.reduce(|mut whole, part| {
                whole.join(&part);
                whole
            });
            all.streams.extend(whole.map(|tally| tally.finish(scenario.duration)));
        }
    }
    Outcome {
        gpu_busy: mean(all.gpus.iter().map(|gpu| gpu.gpu_busy).collect()).unwrap_or(0.0),
        fairness: mean(all.gpus.iter().filter(|gpu| gpu.jobs > 1).map(|gpu| gpu.fairness).collect()).unwrap_or(1.0),
        digest: digest.unwrap_or_default().finish(),
        ..all
    }
}

impl Outcome {
    /// Adds the counts of one GPU.
    fn add(&mut self, part: Self) {
        self.launches += part.launches;
        self.held += part.held;
        self.moves += part.moves;
        self.moving_ns += part.moving_ns;
        self.faults += part.faults;
        self.watchdog_hits += part.watchdog_hits;
        self.ignored_actions += part.ignored_actions;
        self.idle_wakes += part.idle_wakes;
        self.last_fault = part.last_fault.or(self.last_fault.take());
        if let Some(part) = part.cost {
            let cost = self.cost.get_or_insert_default();
            cost.decisions += part.decisions;
            cost.deciding_ns += part.deciding_ns;
        }
    }
}
