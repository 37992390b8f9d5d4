//! The live state: jobs, clients, queues and launches, and the decisions that keep clients in step.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use crate::cause::Cause;
use crate::event::Decision;
use crate::hints::Hints;
use crate::meter::Meter;
use crate::progress::{Activity, Company, Peaks, Progress};
use crate::requests::Requests;
use crate::residency::{Direction, Footprint, Moved};
use crate::stay::{Card, Lodger, Stay};
use crate::timers::Timers;
use crate::types::*;
use crate::watchdog::Strikes;

/// Bounds what a client that never reports completion can make us remember.
const MAX_RUNNING: usize = 8192;

pub struct JobState {
    pub job: Job,
    pub mode: Mode,
    /// Of the last change to the mode that its clients have.
    cause: Cause,
    pub clients: BTreeSet<ClientId>,
    pub hints: Hints,
    pub requests: Requests,
    pub other_gpus: Vec<String>,
    pub busy_queues: usize,
    moving_clients: usize,
    pub memory: u64,
    pub exempt: bool,
    pub progress: Progress,
    pub strikes: Strikes,
    pub meter: Meter,
    pub stay: Stay,
}

impl JobState {
    /// The mode that all its queues have whatever the policy has set. A move has to wait for its work to finish.
    fn imposed_mode(&self) -> Option<Mode> {
        match self.stay.moving {
            _ if self.exempt => Some(Mode::Open),
            Some(_) => Some(if self.mode.runs() { self.mode } else { Mode::Gated }),
            None => None,
        }
    }
}

pub struct ClientState {
    pub client: Client,
    pub queues: BTreeSet<QueueId>,
    pub busy_queues: usize,
    /// Queues with a mode of their own other than closed. Any such keeps the gate open.
    unclosed_queues: usize,
    /// Queues with a launch held and none running.
    stuck_queues: usize,
    pub held: usize,
    running: usize,
    moving: bool,
    /// As last published.
    pub mode: Mode,
    pub stopped: bool,
    /// Of the last change to `mode`.
    pub cause: Cause,
    pub memory: u64,
    pub lodger: Lodger,
    pub meter: Meter,
}

pub struct QueueState {
    pub queue: Queue,
    mode: Option<Mode>,
    pub published: Option<Mode>,
    /// Of the last change to that.
    pub cause: Cause,
    pub busy: bool,
    stuck: bool,
    pub last_ticket: Ticket,
    pub held: VecDeque<Asked>,
    /// Released launches that a policy was told of, until they finish.
    pub running: VecDeque<Asked>,
    /// As last reported, with the launches that were held then or have been since.
    pub pending: Pending,
}

pub struct Asked {
    pub launch: Launch,
    pub ticket: Ticket,
    pub since: Nanos,
    pub held_by: Cause,
    /// Whether the current instance of the policy knows of it.
    pub told: bool,
    /// Whether its wait is its own, rather than part of its client's stop.
    pub metered: bool,
}

/// Methods that take an id expect a live one.
#[derive(Default)]
pub struct World {
    pub now: Nanos,
    pub jobs: FxHashMap<JobId, JobState>,
    pub clients: FxHashMap<ClientId, ClientState>,
    pub queues: FxHashMap<QueueId, QueueState>,
    /// Every held launch with its queue and the time it came, oldest first.
    pub held: BTreeMap<LaunchId, (QueueId, Nanos)>,
    /// Since when each stopped client has had work.
    pub stopped: Timers,
    /// When the watchdog's window began. There is none while no job stalls.
    pub window_start: Option<Nanos>,
    company: Company,
    stalled_jobs: usize,
    peaks: Peaks,
    pub card: Card,
    /// How many jobs are moving.
    pub moves: usize,
    pub decisions: Vec<Decision>,
    changed_clients: Vec<(ClientId, Cause)>,
    changed_queues: Vec<(QueueId, Cause)>,
    /// Queues whose held launches need another look, because their mode may have changed.
    pub unsettled: VecDeque<QueueId>,
}

fn live<T>(map: &mut FxHashMap<u32, T>, id: u32) -> &mut T {
    map.get_mut(&id).expect("ids are checked on entry")
}

impl World {
    pub fn job(&mut self, id: JobId) -> &mut JobState {
        live(&mut self.jobs, id)
    }

    pub fn client(&mut self, id: ClientId) -> &mut ClientState {
        live(&mut self.clients, id)
    }

    pub fn queue(&mut self, id: QueueId) -> &mut QueueState {
        live(&mut self.queues, id)
    }

    pub fn add_job(&mut self, job: Job) {
        let state = JobState {
            job,
            mode: Mode::Open,
            cause: Cause::default(),
            clients: BTreeSet::new(),
            hints: Hints::new(),
            requests: Requests::default(),
            other_gpus: Vec::new(),
            busy_queues: 0,
            moving_clients: 0,
            memory: 0,
            exempt: false,
            progress: Progress::new(),
            strikes: Strikes::default(),
            stay: Stay::default(),
            meter: Meter::new(self.now),
        };
        self.jobs.insert(state.job.id, state);
        self.peaks.jobs = self.peaks.jobs.max(self.jobs.len());
    }

    pub fn add_client(&mut self, client: Client) {
        let id = client.id;
        self.job(client.job).clients.insert(id);
        let cause = self.job(client.job).cause;
        let state = ClientState {
            client,
            queues: BTreeSet::new(),
            busy_queues: 0,
            unclosed_queues: 0,
            stuck_queues: 0,
            held: 0,
            running: 0,
            moving: false,
            mode: Mode::Open,
            stopped: false,
            cause: Cause::default(),
            memory: 0,
            lodger: Lodger::default(),
            meter: Meter::new(self.now),
        };
        self.clients.insert(id, state);
        self.changed_clients.push((id, cause));
        self.card.changed = true;
    }

    pub fn add_queue(&mut self, queue: Queue) {
        self.client(queue.client).queues.insert(queue.id);
        let state = QueueState {
            queue,
            mode: None,
            published: None,
            cause: Cause::default(),
            busy: false,
            stuck: false,
            last_ticket: 0,
            held: VecDeque::new(),
            running: VecDeque::new(),
            pending: Pending::default(),
        };
        self.queues.insert(queue.id, state);
    }

    /// The queue must be idle.
    pub fn remove_queue(&mut self, id: QueueId, cause: Cause) {
        self.set_queue_mode(id, None, cause);
        let client = self.queue(id).queue.client;
        self.client(client).queues.remove(&id);
        self.queues.remove(&id);
    }

    pub fn set_busy(&mut self, id: QueueId, busy: bool) {
        let state = self.queue(id);
        let (was, queue) = (std::mem::replace(&mut state.busy, busy), state.queue);
        recount(&mut self.client(queue.client).busy_queues, was, busy);
        recount(&mut self.job(queue.job).busy_queues, was, busy);
        self.review_client(queue.client);
    }

    pub fn mode_of(&self, id: QueueId) -> Mode {
        let state = &self.queues[&id];
        let job = &self.jobs[&state.queue.job];
        job.imposed_mode().or(state.mode).unwrap_or(job.mode)
    }

    /// What gave a queue the mode that it has, as last published.
    pub fn cause_of(&self, id: QueueId) -> Cause {
        let state = &self.queues[&id];
        let inherited = self.clients[&state.queue.client].cause;
        if state.published.is_some() || state.cause.at > inherited.at { state.cause } else { inherited }
    }

    pub fn set_job_mode(&mut self, id: JobId, mode: Mode, cause: Cause) {
        let job = live(&mut self.jobs, id);
        if std::mem::replace(&mut job.mode, mode) != mode {
            job.cause = if job.exempt { job.cause } else { cause };
            self.changed_clients.extend(job.clients.iter().map(|&client| (client, cause)));
        }
    }

    pub fn set_queue_mode(&mut self, id: QueueId, mode: Option<Mode>, cause: Cause) {
        let state = self.queue(id);
        let (was, client) = (std::mem::replace(&mut state.mode, mode), state.queue.client);
        if was != mode {
            let unclosed = |mode: Option<Mode>| mode.is_some_and(|mode| mode != Mode::Closed);
            recount(&mut self.client(client).unclosed_queues, unclosed(was), unclosed(mode));
            self.changed_queues.push((id, cause));
            self.changed_clients.push((client, cause));
        }
    }

    /// An exempt job is open whatever the policy has set, and returns to that afterwards.
    pub fn set_exempt(&mut self, id: JobId, exempt: bool) {
        self.job(id).exempt = exempt;
        self.reimpose(id, Cause::WATCHDOG);
    }

    /// Ends any exemption, because the policy has gone.
    pub fn pardon(&mut self, id: JobId) {
        self.job(id).exempt = false;
        self.reimpose(id, Cause::CHANGE);
    }

    pub fn set_moving(&mut self, id: JobId, moving: Option<Moved>) {
        let was = std::mem::replace(&mut self.job(id).stay.moving, moving);
        recount(&mut self.moves, was.is_some(), moving.is_some());
        self.reimpose(id, Cause::MOVE);
    }

    fn reimpose(&mut self, id: JobId, by: &'static str) {
        let (job, cause) = (live(&mut self.jobs, id), Cause::without_job(by, self.now));
        (self.card.changed, job.cause) = (true, cause);
        self.changed_clients.extend(job.clients.iter().map(|&client| (client, cause)));
        let queues = job.clients.iter().flat_map(|client| &self.clients[client].queues);
        self.changed_queues.extend(queues.map(|&queue| (queue, cause)));
    }

    /// Nothing unless the job is swappable.
    pub fn footprint(&self, id: JobId) -> Option<Footprint> {
        let mut parts = self.jobs[&id].clients.iter().filter_map(|id| self.clients[id].lodger.footprint).peekable();
        parts.peek().is_some().then(|| parts.sum())
    }

    /// The host memory that is needed if this job goes out, with those that are out or going.
    pub fn host_claims(&self, leaving: JobId) -> u64 {
        let claim = |state: &ClientState| {
            let (footprint, lodger) = (state.lodger.footprint?, &state.lodger);
            let goes = state.client.job == leaving || lodger.moving && lodger.terms.direction == Direction::Out;
            Some(if goes { footprint.movable() } else { footprint.off_card })
        };
        self.clients.values().filter_map(claim).sum()
    }

    /// Undoes all that a policy has set, and makes the held launches news to the next one.
    pub fn forget_policy(&mut self) {
        (self.card.managed, self.card.changed) = (false, true);
        let cause = Cause::without_job(Cause::CHANGE, self.now);
        for id in sorted(&self.jobs) {
            self.set_job_mode(id, Mode::Open, cause);
        }
        for id in sorted(&self.queues) {
            self.set_queue_mode(id, None, cause);
            self.queue(id).held.iter_mut().for_each(|asked| asked.told = false);
            self.unsettled.push_back(id);
        }
    }

    /// Turns the changes of mode since the last call into decisions.
    pub fn publish(&mut self) {
        while let Some((id, cause)) = self.changed_queues.pop() {
            let Some(state) = self.queues.get_mut(&id) else { continue };
            let mode = state.mode.filter(|_| self.jobs[&state.queue.job].imposed_mode().is_none());
            if std::mem::replace(&mut state.published, mode) != mode {
                state.cause = cause;
                self.decisions.push(Decision::QueueMode { queue: id, mode, cause });
            }
            self.unsettled.push_back(id);
        }
        while let Some((id, cause)) = self.changed_clients.pop() {
            let Some(state) = self.clients.get_mut(&id) else { continue };
            let job = &self.jobs[&state.client.job];
            let mode = job.imposed_mode().unwrap_or(job.mode);
            let stopped = mode == Mode::Closed && state.unclosed_queues == 0;
            if state.held > 0 {
                self.unsettled.extend(&state.queues);
            }
            if (state.mode, state.stopped) != (mode, stopped) {
                let cause = if state.mode == mode { cause } else { job.cause };
                state.cause = if state.mode == mode { state.cause } else { cause };
                (state.mode, state.stopped) = (mode, stopped);
                self.decisions.push(Decision::ClientMode { client: id, mode, stopped, cause });
                self.review_client(id);
            }
        }
    }

    pub fn hold(&mut self, asked: Asked) {
        let id = asked.launch.queue;
        self.held.insert(asked.launch.id, (id, asked.since));
        let state = self.queue(id);
        state.held.push_back(asked);
        let client = state.queue.client;
        self.client(client).held += 1;
        self.review_queue(id);
    }

    /// Takes the queue's oldest held launch, if its id is at most `through`.
    pub fn unhold(&mut self, id: QueueId, through: LaunchId) -> Option<Asked> {
        let state = self.queue(id);
        let (asked, queue) = (state.held.pop_front_if(|asked| asked.launch.id <= through)?, state.queue);
        self.held.remove(&asked.launch.id);
        self.client(queue.client).held -= 1;
        if asked.metered && asked.since < self.now {
            self.meter_wait(queue.client, self.now - asked.since);
        }
        Some(asked)
    }

    pub fn release(&mut self, asked: Asked, released_by: &'static str) {
        let (id, ticket, held_by) = (asked.launch.queue, asked.ticket, asked.held_by);
        let waited = self.now - asked.since;
        self.decisions.push(Decision::Release { queue: id, ticket, waited, held_by, released_by });
        if asked.told {
            let state = live(&mut self.queues, id);
            let client = live(&mut self.clients, state.queue.client);
            if client.running < MAX_RUNNING || state.running.pop_front().is_none() {
                client.running += 1;
            }
            state.running.push_back(asked);
        }
        self.review_queue(id);
    }

    /// Forgets the running launches up to a ticket, and gives the id of the last, or zero.
    pub fn finish(&mut self, id: QueueId, through: Ticket) -> LaunchId {
        let state = live(&mut self.queues, id);
        let count = state.running.partition_point(|asked| asked.ticket <= through);
        let last = state.running.drain(..count).next_back().map_or(0, |asked| asked.launch.id);
        live(&mut self.clients, state.queue.client).running -= count;
        self.review_queue(id);
        last
    }

    fn meter_wait(&mut self, id: ClientId, time: Nanos) {
        let state = self.client(id);
        state.meter.waited(time);
        let job = state.client.job;
        self.job(job).meter.waited(time);
    }

    fn review_queue(&mut self, id: QueueId) {
        let state = self.queue(id);
        let stuck = !state.held.is_empty() && state.running.is_empty();
        let (was, client) = (std::mem::replace(&mut state.stuck, stuck), state.queue.client);
        if was != stuck {
            recount(&mut self.client(client).stuck_queues, was, stuck);
            self.review_client(client);
        }
    }

    /// Begins another window if any job is stalled, and gives the peaks of the last.
    pub fn next_window(&mut self) -> Peaks {
        self.window_start = (self.stalled_jobs > 0).then_some(self.now);
        std::mem::replace(&mut self.peaks, Peaks { jobs: self.jobs.len(), stalled: self.stalled_jobs })
    }

    /// What a job achieved before the window does not count in it.
    fn open_window(&mut self) {
        self.next_window();
        for job in self.jobs.values_mut() {
            job.progress.close_window(self.now, self.now);
        }
    }

    /// Brings the watchdog's view of a client and its job up to date.
    fn review_client(&mut self, id: ClientId) {
        let state = live(&mut self.clients, id);
        let behind_gate = state.stopped && state.busy_queues > 0;
        let moving = !state.stopped && state.busy_queues > state.stuck_queues;
        let job = live(&mut self.jobs, state.client.job);
        let (was_running, was_stalled) = (job.moving_clients > 0, job.progress.is_stalled());
        recount(&mut job.moving_clients, std::mem::replace(&mut state.moving, moving), moving);
        let activity = match (job.busy_queues, job.moving_clients) {
            (0, _) => Activity::Idle,
            (_, 0) => Activity::Stalled { by_gate: behind_gate },
            _ => Activity::Running,
        };
        self.company.recount(self.now, was_running, job.moving_clients > 0);
        job.progress.note(self.window_start.unwrap_or(self.now), self.company, activity);
        recount(&mut self.stalled_jobs, was_stalled, job.progress.is_stalled());
        self.peaks.stalled = self.peaks.stalled.max(self.stalled_jobs);
        if self.stalled_jobs > 0 && self.window_start.is_none() {
            self.open_window();
        }
        if !behind_gate {
            if let Some(since) = self.stopped.cancel(id).filter(|since| *since < self.now) {
                self.meter_wait(id, self.now - since);
            }
        } else if !self.stopped.contains(id) {
            self.stopped.set(id, self.now);
        }
    }
}

fn recount(count: &mut usize, was: bool, is: bool) {
    *count = *count + usize::from(is) - usize::from(was);
}

pub fn sorted<T>(map: &FxHashMap<u32, T>) -> Vec<u32> {
    let mut ids: Vec<_> = map.keys().copied().collect();
    ids.sort_unstable();
    ids
}
