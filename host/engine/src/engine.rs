//! Translates between a client's view and the scheduler's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::shadow::Step;
use cugate_core::status::GpuStatus;
use cugate_core::tenure::{Appointment, Tenure};
use cugate_core::text::clip;
use cugate_core::*;
use cugate_ipc::message::Report;
use cugate_ipc::page::{Flag, MAX_PEERS, SLOTS, SharedPage};
use cugate_recording::Recorder;
use cugate_trace::{Gauges, Reason, Record};
use rustc_hash::FxHashMap;

use crate::rivalry::Rivalry;
use crate::timed::bounded;

/// The most GPU time that one report may claim.
const MAX_GPU_TIME: Nanos = 24 * 3600 * SECOND;

/// What the engine's owner should pass on.
pub enum Output {
    Notice(Notice),
    /// A decision about a client, for its trace or the engine's.
    Decision(ClientId, Record),
    /// A record that a client sent for the engine's trace.
    Reported(Record),
    /// A metric of the policy, for every trace that is kept of this GPU.
    Metric(Record),
}

struct Member {
    page: Arc<SharedPage>,
    job: JobId,
    /// By the client's own numbers.
    queues: FxHashMap<u32, QueueId>,
    mode: Mode,
    stopped: bool,
    traced: bool,
}

pub struct Engine {
    scheduler: Scheduler,
    rules: Rules,
    traced: bool,
    members: FxHashMap<ClientId, Member>,
    /// Each queue's client, and its number there.
    queues: FxHashMap<QueueId, (ClientId, u32)>,
    last_queue: QueueId,
    /// How many members are in each mode.
    modes: [usize; 4],
    /// How many members are traced.
    traced_members: usize,
    gauges: Gauges,
    rivalry: Rivalry,
    decisions: Vec<Decision>,
    pub outputs: Vec<Output>,
    /// Present while a shadow follows: what the scheduler has heard and decided, until the owner takes it.
    pub tap: Option<Vec<(Nanos, Step)>>,
    /// Records each policy that it is given from then on.
    pub recorder: Option<Recorder>,
}

impl Engine {
    /// If `traced`, every client is asked for its trace records.
    pub fn new(device: Device, placement: Placement, rules: Rules, traced: bool) -> Self {
        Self {
            scheduler: Scheduler::new(device, placement, rules),
            rules,
            traced,
            members: FxHashMap::default(),
            queues: FxHashMap::default(),
            last_queue: 0,
            modes: [0; 4],
            traced_members: 0,
            gauges: Gauges::default(),
            rivalry: Rivalry::default(),
            decisions: Vec::new(),
            outputs: Vec::new(),
            tap: None,
            recorder: None,
        }
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    fn bound(&self, appointment: Appointment) -> Appointment {
        let policy = bounded(appointment.policy, self.rules);
        let policy = if let Some(recorder) = &self.recorder { recorder.wrap(policy) } else { policy };
        Appointment { policy, ..appointment }
    }

    /// [`Self::conclude`] must come next.
    pub fn prepare(&mut self, now: Nanos, appointment: Appointment) -> Result<Candidate, StartError> {
        self.scheduler.prepare(now, self.bound(appointment))
    }

    /// Puts the candidate in charge, or without one goes on as before.
    pub fn conclude(&mut self, now: Nanos, candidate: Option<Candidate>) {
        match candidate {
            Some(candidate) => self.scheduler.commit(candidate),
            None => self.scheduler.abandon(),
        }
        self.carry_out(now);
    }

    pub fn set_standby(&mut self, standby: Option<Appointment>) {
        self.scheduler.set_standby(standby.map(|standby| self.bound(standby)));
    }

    pub fn set_several_users(&mut self, several: bool) {
        self.scheduler.set_several_users(several);
    }

    pub fn dismiss(&mut self, now: Nanos, name: &str, sha256: &str, cause: &str) {
        self.scheduler.dismiss(now, name, sha256, cause);
        self.carry_out(now);
    }

    pub fn take_tenures(&mut self, now: Nanos) -> Vec<Tenure> {
        self.scheduler.take_tenures(now)
    }

    /// If `traced`, the client wants the decisions about it.
    pub fn join(&mut self, now: Nanos, job: Job, client: Client, page: Arc<SharedPage>, traced: bool) {
        page.set_mode(Mode::Open, false);
        page.closures.note(now, false);
        page.contested_until.store(0, Relaxed);
        page.terms.set(Default::default());
        page.set_flag(Flag::Traced, self.traced);
        page.set_flag(Flag::AskAllocations, self.rules.refuse_allocations);
        page.peers.store(MAX_PEERS as u32, Relaxed);
        if traced {
            self.gauges.repeat();
        }
        let traced = traced || self.traced;
        self.traced_members += usize::from(traced);
        self.members.insert(
            client.id,
            Member { page, job: job.id, queues: FxHashMap::default(), mode: Mode::Open, stopped: false, traced },
        );
        self.modes[Mode::Open as usize] += 1;
        self.count_peers();
        self.handle(now, Event::ClientJoined { job, client });
    }

    /// Leaves the client's gate open, in case it lives on.
    pub fn leave(&mut self, now: Nanos, client: ClientId) {
        self.handle(now, Event::ClientLeft(client));
        let Some(member) = self.members.remove(&client) else { return };
        member.page.set_mode(Mode::Open, false);
        member.page.closures.note(now, false);
        self.rivalry.remove(now, client, &member.page);
        self.modes[member.mode as usize] -= 1;
        self.traced_members -= usize::from(member.traced);
        for queue in member.queues.values() {
            self.queues.remove(queue);
        }
        self.count_peers();
    }

    fn count_peers(&self) {
        let peers = self.members.len().saturating_sub(1);
        if peers <= MAX_PEERS {
            self.members.values().for_each(|member| member.page.peers.store(peers as u32, Relaxed));
        }
    }

    pub fn is_engaged(&self, client: ClientId) -> bool {
        self.scheduler.is_engaged(client)
    }

    pub fn has_moves(&self) -> bool {
        self.scheduler.has_moves()
    }

    /// Whether some clients are open and others are not. An open one may then be waiting for a gate to close.
    pub fn is_tiered(&self) -> bool {
        (1..self.members.len()).contains(&self.modes[Mode::Open as usize])
    }

    pub fn is_open(&self, client: ClientId) -> bool {
        self.members.get(&client).is_some_and(|member| member.mode == Mode::Open)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Acts on an event that no client has reported, so a hint is the operator's.
    pub fn handle(&mut self, now: Nanos, event: Event) {
        if let Event::Hint { job, key, value } = &event {
            let members = self.members.iter().filter(|(_, member)| member.traced && member.job == *job);
            if let Some(client) = members.map(|(id, _)| *id).min() {
                let hint =
                    Record::Hint { client, at: now, key: key.clone(), value: value.clone(), from_operator: true };
                self.outputs.push(Output::Decision(client, hint));
            }
        }
        self.step(now, event);
    }

    fn step(&mut self, now: Nanos, event: Event) {
        if let Some(tap) = &mut self.tap {
            tap.push((now, Step::Event(event.clone())));
        }
        self.scheduler.handle(now, event);
        self.carry_out(now);
    }

    /// Acts on a report. One that makes no sense is dropped.
    pub fn receive(&mut self, now: Nanos, client: ClientId, report: Report) {
        let changes_work = matches!(report, Report::Busy(_) | Report::Idle(_) | Report::QueueClosed(_));
        match self.translate(now, client, report) {
            Some(event) => self.step(now, event),
            None => self.carry_out(now),
        }
        if changes_work && let Some(member) = self.members.get(&client) {
            self.rivalry.set(now, client, &member.page, !member.stopped && self.scheduler.is_busy(client));
        }
    }

    pub fn advance(&mut self, now: Nanos) {
        self.scheduler.advance(now);
        self.carry_out(now);
    }

    pub fn next_wake(&self) -> Option<Nanos> {
        let sample = self.gauges.due(&self.scheduler).filter(|_| self.traced_members > 0);
        self.scheduler.next_wake().into_iter().chain(sample).min()
    }

    pub fn status(&self, now: Nanos) -> GpuStatus {
        self.scheduler.status(now)
    }

    fn translate(&mut self, now: Nanos, client: ClientId, report: Report) -> Option<Event> {
        let member = self.members.get_mut(&client)?;
        let id = |number: u32| member.queues.get(&number).copied();
        Some(match report {
            Report::QueueOpened { queue: number, thread, cuda_priority } => {
                if id(number).is_some() || member.queues.len() >= SLOTS {
                    return None;
                }
                let queue = loop {
                    // After four billion queues the ids start over.
                    self.last_queue = self.last_queue.wrapping_add(1).max(1);
                    if !self.queues.contains_key(&self.last_queue) {
                        break self.last_queue;
                    }
                };
                member.queues.insert(number, queue);
                member.page.set_queue_mode(number, None);
                self.queues.insert(queue, (client, number));
                Event::QueueOpened { queue, client, thread, cuda_priority }
            }
            Report::QueueClosed(number) => {
                let queue = member.queues.remove(&number)?;
                self.handle(now, Event::QueueClosed(queue));
                self.queues.remove(&queue);
                return None;
            }
            Report::Busy(queue) => Event::Busy(id(queue)?),
            Report::Idle(queue) => Event::Idle(id(queue)?),
            Report::Waits { queue, other } => Event::Waits { queue: id(queue)?, other: id(other)? },
            Report::Synchronized { thread } => Event::Synchronized { client, thread },
            Report::Ask { shape, .. } if shape.name.len() > Shape::MAX_NAME => return None,
            Report::Ask { queue, ticket, thread, shape, estimate } => {
                Event::Ask { queue: id(queue)?, ticket, thread, shape, estimate: estimate.min(MAX_GPU_TIME) }
            }
            Report::Completed { queue, launches, gpu_time, through } => {
                Event::Completed { queue: id(queue)?, launches, gpu_time: gpu_time.min(MAX_GPU_TIME), through }
            }
            Report::Hint { key, value } | Report::EarlierHint { key, value } => {
                let bounded = |text: &str| clip(text, Attributes::MAX_TEXT).into();
                Event::Hint { job: member.job, key: bounded(&key), value: bounded(&value) }
            }
            Report::RequestBegan(opening) => Event::RequestBegan(
                client,
                Opening { name: clip(&opening.name, Attributes::MAX_TEXT).into(), ..opening },
            ),
            Report::RequestEnded(number) => Event::RequestEnded(client, number),
            Report::Pending(queue, Pending { launches, time }) => {
                Event::Pending(id(queue)?, Pending { launches, time: time.min(MAX_GPU_TIME) })
            }
            Report::Memory(bytes) => Event::Memory { client, bytes },
            Report::UngatedGraphs(total) => Event::UngatedGraphs { client, total },
            Report::Lodging(lodging) => Event::Lodging(client, lodging),
            Report::Moved(moved) => Event::Moved(client, moved),
            // Caps are the arbiter's business.
            Report::CapTaken(_) | Report::Refusals(_) => return None,
            Report::Allocate { ticket, bytes } => {
                self.tap.iter_mut().for_each(|tap| tap.push((now, Step::Allocation(client, bytes))));
                member.page.answer_allocation(ticket, self.scheduler.allow_allocation(now, client, bytes));
                return None;
            }
            Report::Trace(mut record) => {
                // A client may not forge records about others: its own id is written in, and only the engine's owner
                // writes those that name a client or tell of a policy.
                if self.traced && record.is_clients_own() {
                    record.client_mut().into_iter().for_each(|subject| *subject = client);
                    self.outputs.push(Output::Reported(*record));
                }
                return None;
            }
        })
    }

    fn carry_out(&mut self, now: Nanos) {
        self.scheduler.take_decisions(&mut self.decisions);
        if let Some(tap) = &mut self.tap {
            tap.extend(self.decisions.iter().map(|decision| (now, Step::Decision(decision.clone()))));
        }
        for decision in self.decisions.drain(..) {
            let (client, number) = match decision {
                Decision::ClientMode { client, .. } | Decision::Terms { client, .. } => (client, 0),
                Decision::QueueMode { queue, .. } | Decision::Release { queue, .. } => match self.queues.get(&queue) {
                    Some(&owner) => owner,
                    None => continue,
                },
                Decision::Notice(notice) => {
                    self.outputs.push(Output::Notice(notice));
                    continue;
                }
            };
            let Some(member) = self.members.get_mut(&client) else { continue };
            let reason = |cause| member.traced.then(|| Reason::of(cause, &self.scheduler));
            let record = match decision {
                Decision::ClientMode { mode, stopped, cause, .. } => {
                    member.page.set_mode(mode, stopped);
                    member.page.closures.note(now, stopped);
                    member.stopped = stopped;
                    self.rivalry.set(now, client, &member.page, !stopped && self.scheduler.is_busy(client));
                    self.modes[std::mem::replace(&mut member.mode, mode) as usize] -= 1;
                    self.modes[mode as usize] += 1;
                    reason(cause).map(|reason| Record::Mode { client, queue: None, at: now, mode, stopped, reason })
                }
                Decision::QueueMode { mode, cause, .. } => {
                    member.page.set_queue_mode(number, mode);
                    let (queue, mode) = (Some(number), mode.unwrap_or(member.mode));
                    reason(cause).map(|reason| Record::Mode { client, queue, at: now, mode, stopped: false, reason })
                }
                Decision::Release { ticket, waited, held_by, released_by, .. } => {
                    member.page.release(number, ticket, waited > 0);
                    member.page.bell.ring();
                    (waited > 0).then_some(held_by).and_then(reason).map(|reason| {
                        let (start, released_by) = (now.saturating_sub(waited), released_by.into());
                        Record::Held { client, queue: number, start, duration: waited, reason, released_by }
                    })
                }
                Decision::Terms { terms, .. } => {
                    member.page.terms.set(terms);
                    None
                }
                Decision::Notice(_) => None,
            };
            self.outputs.extend(record.map(|record| Output::Decision(client, record)));
        }
        if self.traced_members > 0 {
            let metrics = self.gauges.sample(now, &self.scheduler, &self.scheduler.device().uuid);
            self.outputs.extend(metrics.into_iter().map(Output::Metric));
        }
    }
}
