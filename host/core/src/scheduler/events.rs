//! Applies each event to the live state, and tells the policy.

use super::Scheduler;
use crate::cause::Cause;
use crate::event::Event;
use crate::pacer::weight;
use crate::policy::Hook;
use crate::requests::BARE;
use crate::types::*;
use crate::world::Asked;

/// The most launches of a client that are held at once. Each blocks a thread, so a real client has far fewer.
const MAX_HELD: usize = 4096;

fn with_launch(Pending { launches, time }: Pending, launch: &Launch) -> Pending {
    Pending { launches: launches.saturating_add(1), time: time.saturating_add(weight(launch.estimate)) }
}

impl Scheduler {
    pub(super) fn on_event(&mut self, event: Event) {
        if !self.is_current(&event) {
            return;
        }
        match event {
            Event::ClientJoined { job, client } => self.join(job, client),
            Event::ClientLeft(client) => self.leave(client),
            Event::JobChanged(id, attributes) => self.change_job(id, |job| job.attributes = attributes),
            Event::TenantChanged(id, tenant) => self.change_job(id, |job| job.tenant = tenant),
            Event::OtherGpus(job, others) if self.world.job(job).other_gpus != others => {
                self.tell(Hook::GpusChanged(job, &others));
                self.world.job(job).other_gpus = others;
            }
            Event::OtherGpus(..) => {}
            Event::RequestBegan(client, opening) => self.begin_request(client, opening),
            Event::RequestEnded(client, number) => {
                let job = self.world.client(client).client.job;
                self.end_request(job, (client, number));
            }
            Event::Pending(queue, reported) => {
                let held = self.world.queue(queue).held.iter().map(|asked| &asked.launch);
                let pending = held.fold(reported, with_launch);
                self.set_pending(queue, pending);
            }
            Event::QueueOpened { queue: id, client, thread, cuda_priority } => {
                let queue = Queue { id, client, job: self.world.client(client).client.job, thread, cuda_priority };
                self.world.add_queue(queue);
                self.tell(Hook::QueueOpened(&queue));
            }
            Event::QueueClosed(queue) => self.close_queue(queue),
            Event::Busy(queue) => self.become_busy(queue),
            Event::Idle(queue) if self.world.queue(queue).held.is_empty() => self.become_idle(queue),
            Event::Idle(_) => {}
            Event::Waits { queue, other } => {
                let job = self.world.queue(queue).queue.job;
                self.tell(Hook::QueueWaits { job, queue, other });
            }
            Event::Synchronized { client, thread } => {
                let job = self.world.client(client).client.job;
                self.tell(Hook::Synchronized { job, client, thread });
            }
            Event::Ask { queue, ticket, thread, shape, estimate } => {
                self.last_launch += 1;
                let state = self.world.queue(queue);
                let job = state.queue.job;
                if !state.busy {
                    self.become_busy(queue);
                    self.settle();
                }
                self.ask(Launch { id: self.last_launch, job, queue, thread, shape, estimate }, ticket);
            }
            Event::Completed { queue, launches, gpu_time, through } => {
                self.complete(queue, launches, gpu_time, through);
            }
            Event::Hint { job, key, value } => {
                self.tell(Hook::Hint { job, key: &key, value: &value });
                self.read_hint(job, &key, &value);
                self.world.job(job).hints.keep(key, value);
            }
            Event::Memory { client, bytes } => self.set_memory(client, bytes),
            Event::Lodging(client, lodging) => self.lodge(client, lodging),
            Event::Moved(client, moved) => self.moved(client, moved),
            Event::ByHand(job, direction) => {
                self.world.job(job).stay.by_hand = Some(direction);
                self.world.card.changed = true;
            }
            Event::UngatedGraphs { client, total } => {
                let state = self.world.client(client);
                let (more, job) = (u64::from(total).saturating_sub(state.meter.ungated_graphs), state.client.job);
                state.meter.ungated_graphs += more;
                self.world.job(job).meter.ungated_graphs += more;
            }
        }
    }

    /// Whether the event's ids are live, or new where they have to be.
    fn is_current(&self, event: &Event) -> bool {
        let (jobs, clients, queues) = (&self.world.jobs, &self.world.clients, &self.world.queues);
        match event {
            Event::ClientJoined { job, client } => client.job == job.id && !clients.contains_key(&client.id),
            Event::ClientLeft(client)
            | Event::Synchronized { client, .. }
            | Event::RequestBegan(client, _)
            | Event::RequestEnded(client, _)
            | Event::Memory { client, .. }
            | Event::Lodging(client, _)
            | Event::Moved(client, _)
            | Event::UngatedGraphs { client, .. } => clients.contains_key(client),
            Event::JobChanged(job, _)
            | Event::TenantChanged(job, _)
            | Event::OtherGpus(job, _)
            | Event::ByHand(job, _)
            | Event::Hint { job, .. } => jobs.contains_key(job),
            Event::Pending(queue, _) => queues.get(queue).is_some_and(|state| state.busy),
            Event::QueueOpened { queue, client, .. } => clients.contains_key(client) && !queues.contains_key(queue),
            Event::QueueClosed(queue) | Event::Busy(queue) | Event::Idle(queue) | Event::Completed { queue, .. } => {
                queues.contains_key(queue)
            }
            Event::Waits { queue, other } => queues.contains_key(queue) && queues.contains_key(other),
            Event::Ask { queue, ticket, .. } => queues.get(queue).is_some_and(|state| *ticket > state.last_ticket),
        }
    }

    fn join(&mut self, job: Job, client: Client) {
        if !self.world.jobs.contains_key(&job.id) {
            self.tell(Hook::JobJoined(&job));
            self.world.add_job(job);
        }
        self.tell(Hook::ClientJoined(&client));
        self.world.add_client(client);
    }

    fn change_job(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        change(&mut self.world.job(id).job);
        let job = self.world.job(id).job.clone();
        self.tell(Hook::JobChanged(&job));
    }

    fn leave(&mut self, id: ClientId) {
        while let Some(&queue) = self.world.client(id).queues.first() {
            self.close_queue(queue);
        }
        self.set_memory(id, 0);
        let job = self.world.client(id).client.job;
        self.end_requests_of(job, id);
        self.tell(Hook::ClientLeft(job, id));
        self.world.clients.remove(&id);
        (self.world.card.last_departure, self.world.card.changed) = (Some(self.world.now), true);
        let clients = &mut self.world.job(job).clients;
        clients.remove(&id);
        if clients.is_empty() {
            self.end_request(job, BARE);
            self.tell(Hook::JobLeft(job));
            self.world.set_moving(job, None);
            self.note_departure(job);
            self.world.jobs.remove(&job);
            self.exemptions.cancel(job);
        }
    }

    fn close_queue(&mut self, id: QueueId) {
        let job = self.world.queue(id).queue.job;
        let hook = Hook::QueueClosed(job, id);
        self.release_through(id, LaunchId::MAX, hook.name());
        self.become_idle(id);
        self.apply_actions();
        self.tell(hook);
        self.world.remove_queue(id, Cause { by: hook.name(), job, at: self.world.now });
    }

    fn become_busy(&mut self, id: QueueId) {
        let state = self.world.queue(id);
        let job = state.queue.job;
        if !state.busy {
            self.world.set_busy(id, true);
            self.tell(Hook::QueueBusy(job, id));
            if self.world.job(job).busy_queues == 1 {
                self.tell(Hook::JobBusy(job));
            }
        }
    }

    fn set_pending(&mut self, queue: QueueId, pending: Pending) {
        let state = self.world.queue(queue);
        if std::mem::replace(&mut state.pending, pending) != pending {
            let job = state.queue.job;
            self.tell(Hook::PendingChanged { job, queue, pending });
        }
    }

    fn become_idle(&mut self, id: QueueId) {
        self.set_pending(id, Pending::default());
        if !self.world.queue(id).running.is_empty() {
            self.complete(id, 0, 0, Ticket::MAX);
        }
        let state = self.world.queue(id);
        let job = state.queue.job;
        if state.busy {
            self.world.set_busy(id, false);
            self.tell(Hook::QueueIdle(job, id));
            if self.world.job(job).busy_queues == 0 {
                self.tell(Hook::JobIdle(job));
            }
        }
    }

    /// Holds or releases a launch. Its queue must be busy, and the scheduler settled.
    fn ask(&mut self, launch: Launch, ticket: Ticket) {
        let id = launch.queue;
        let mode = self.world.mode_of(id);
        let state = self.world.queue(id);
        state.last_ticket = ticket;
        let (client, behind_others) = (state.queue.client, !state.held.is_empty());
        let client = self.world.client(client);
        let (metered, room) = (!client.stopped, client.held < MAX_HELD);
        let told = mode == Mode::Ask;
        let (hook, since) = (Hook::Launch(&launch), self.world.now);
        let runs = if told { self.tell(hook) == Some(true) } else { mode.runs() };
        let held_by =
            if told { Cause { by: hook.name(), job: launch.job, at: since } } else { self.world.cause_of(id) };
        let asked = Asked { launch, ticket, since, held_by, told, metered };
        if !runs && room {
            let pending = with_launch(self.world.queue(id).pending, &asked.launch);
            self.world.hold(asked);
            return self.set_pending(id, pending);
        }
        if behind_others {
            self.release_through(id, LaunchId::MAX, held_by.by);
        }
        if told && !runs {
            self.tell(Hook::LaunchStarted(&asked.launch));
        }
        self.world.release(asked, held_by.by);
    }

    fn complete(&mut self, id: QueueId, launches: u32, gpu_time: Nanos, through: Ticket) {
        let (now, queue) = (self.world.now, self.world.queue(id).queue);
        let through = self.world.finish(id, through);
        self.world.client(queue.client).meter.completed(now, launches, gpu_time);
        let job = self.world.job(queue.job);
        job.meter.completed(now, launches, gpu_time);
        job.progress.completed(gpu_time);
        self.seat.iter_mut().for_each(|seat| seat.worked = true);
        self.tell(Hook::Completed(Work { job: queue.job, queue: id, launches, gpu_time, through }));
    }

    fn set_memory(&mut self, id: ClientId, bytes: u64) {
        let bytes = bytes.min(MOST_BYTES);
        let client = self.world.client(id);
        let (before, id) = (std::mem::replace(&mut client.memory, bytes), client.client.job);
        if before != bytes {
            let job = self.world.job(id);
            job.memory = job.memory - before + bytes;
            let (total, is_swappable) = (job.memory, job.stay.told.is_some());
            self.world.card.changed |= is_swappable;
            self.tell(Hook::MemoryChanged(id, total));
        }
    }
}
