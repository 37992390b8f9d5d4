//! The live state, retold to one who comes late: as hooks for a policy, and as events for another scheduler.

use super::Scheduler;
use crate::event::{Decision, Event};
use crate::policy::{Action, Fault, Hook, Policy};
use crate::requests::{BARE, Summary};
use crate::residency::{Direction, Lodging};
use crate::shadow::Step;
use crate::stay::Whereabouts;
use crate::types::{Opening, Pending, Request};
use crate::world::{World, sorted};

impl Scheduler {
    /// What brings a shadow up to the present. The launches that are held or running are left out.
    pub fn briefing(&self) -> Vec<Step> {
        let (world, mut steps) = (&self.world, Vec::new());
        for job in sorted(&world.jobs).iter().map(|id| &world.jobs[id]) {
            for &client in &job.clients {
                let state = &world.clients[&client];
                steps.push(Step::Event(Event::ClientJoined { job: job.job.clone(), client: state.client.clone() }));
                steps.push(Step::Event(Event::Memory { client, bytes: state.memory }));
                if world.card.in_use {
                    let (lodger, free) = (&state.lodger, world.card.free);
                    let (footprint, wants, returning) = (lodger.footprint, lodger.wants, lodger.returning);
                    let lodging = Lodging { footprint, wants, refusals: 0, returning, free };
                    steps.push(Step::Event(Event::Lodging(client, lodging)));
                }
                let (mode, stopped, cause) = (state.mode, state.stopped, state.cause);
                steps.push(Step::Decision(Decision::ClientMode { client, mode, stopped, cause }));
                for (&queue, state) in state.queues.iter().map(|id| (id, &world.queues[id])) {
                    let (thread, cuda_priority) = (state.queue.thread, state.queue.cuda_priority);
                    steps.push(Step::Event(Event::QueueOpened { queue, client, thread, cuda_priority }));
                    steps.push(Step::Decision(Decision::QueueMode {
                        queue,
                        mode: state.published,
                        cause: state.cause,
                    }));
                    steps.extend(state.busy.then_some(Step::Event(Event::Busy(queue))));
                    steps.push(Step::Event(Event::Pending(queue, state.pending)));
                }
            }
            steps.push(Step::Event(Event::OtherGpus(job.job.id, job.other_gpus.clone())));
            steps.extend(job.hints.events(job.job.id).map(Step::Event));
            for ((client, number), request) in job.requests.all().into_iter().filter(|(key, _)| *key != BARE) {
                let Request { thread, name, arrival, deadline, .. } = request.clone();
                let (waited, allowed) = (world.now - arrival, deadline.map(|at| at - arrival));
                steps.push(Step::Event(Event::RequestBegan(client, Opening { number, thread, name, waited, allowed })));
            }
        }
        steps
    }
}

/// Tells a fresh instance the live state. Held launches follow once its modes are known.
pub(super) fn replay(world: &World, policy: &mut dyn Policy, actions: &mut Vec<Action>) -> Result<(), Fault> {
    let mut tell = |hook: Hook<'_>| policy.call(world.now, hook, actions);
    if let Some(free) = world.card.free {
        tell(Hook::CardChanged(free))?;
    }
    for id in sorted(&world.jobs) {
        let job = &world.jobs[&id];
        tell(Hook::JobJoined(&job.job))?;
        for client in job.clients.iter().map(|client| &world.clients[client]) {
            tell(Hook::ClientJoined(&client.client))?;
            for queue in &client.queues {
                tell(Hook::QueueOpened(&world.queues[queue].queue))?;
            }
        }
        if !job.other_gpus.is_empty() {
            tell(Hook::GpusChanged(id, &job.other_gpus))?;
        }
        if job.memory > 0 {
            tell(Hook::MemoryChanged(id, job.memory))?;
        }
        if let Some(Whereabouts { on_card, off_card, fixed }) = job.stay.told {
            tell(Hook::ResidencyChanged { job: id, on_card, off_card, fixed })?;
        }
        if let Some(moving) = job.stay.moving {
            tell(Hook::MoveBegan { job: id, out: moving.direction == Direction::Out })?;
        }
        if job.stay.lacks > 0 {
            tell(Hook::RoomWanted(id, job.stay.lacks))?;
        }
        for (key, value) in job.hints.iter() {
            tell(Hook::Hint { job: id, key, value })?;
        }
        for (key, value) in job.requests.summary().hints(Summary::default(), world.now) {
            tell(Hook::Hint { job: id, key, value: &value })?;
        }
        for (_, request) in job.requests.all() {
            tell(Hook::RequestBegan(request))?;
        }
        let queues = job.clients.iter().flat_map(|client| &world.clients[client].queues);
        for (index, state) in queues.map(|queue| &world.queues[queue]).filter(|state| state.busy).enumerate() {
            tell(Hook::QueueBusy(id, state.queue.id))?;
            if index == 0 {
                tell(Hook::JobBusy(id))?;
            }
            if state.pending != Pending::default() {
                tell(Hook::PendingChanged { job: id, queue: state.queue.id, pending: state.pending })?;
            }
            for asked in &state.running {
                tell(Hook::LaunchStarted(&asked.launch))?;
            }
        }
    }
    Ok(())
}
