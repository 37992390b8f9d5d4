//! Jobs and their processes: joining, changing and leaving.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use cugate_core::*;
use cugate_sim_gpu::ContextId;
use cugate_trace::Record;
use rustc_hash::FxBuildHasher;

use super::memory::Memory;
use super::queues::QueueState;
use super::thread::Thread;
use super::{Due, Machine, Signal, id, uuid};
use crate::scenario::{Identity, JobPlan, ProcessPlan, Rows};
use crate::tally::Tally;

pub struct JobState<'a> {
    pub plan: &'a JobPlan,
    identity: Identity,
    processes: Range<usize>,
    pub first_thread: usize,
    present: bool,
    pub gpu_time: Nanos,
}

pub struct Process<'a> {
    pub plan: &'a ProcessPlan,
    pub job: usize,
    pub context: ContextId,
    pub queues: Range<usize>,
    pub threads: Range<usize>,
    /// Its busy queues, where there are no gates.
    pub busy: BTreeSet<usize>,
    /// Its threads that have found no room, or are throttled.
    pub blocked: BTreeSet<usize>,
    /// How many launches it has on the GPU.
    pub unfinished: usize,
    pub mode: Mode,
    pub stopped: bool,
    pub openings: u32,
    pub gone: bool,
    pub held_threads: u32,
    /// How many it has marked.
    pub requests: u64,
    pub memory: Memory,
    /// The duration that each shape last had; zero before its first run.
    pub estimates: Vec<Nanos>,
}

impl JobState<'_> {
    /// Its share of the GPU while it was there, over its weight.
    pub fn service(&self, end: Nanos) -> Option<f64> {
        let stay = self.plan.stop.unwrap_or(end).min(end).checked_sub(self.plan.start).filter(|stay| *stay > 0);
        let stay = stay.filter(|_| !self.processes.is_empty())?;
        Some(self.gpu_time as f64 / stay as f64 / f64::from(self.identity.attributes.weight))
    }
}

impl<'a> Machine<'a, '_> {
    /// Lays out a job's copies, and puts what happens to them on the agenda. A job has the same id on every GPU, and
    /// processes only on its own.
    pub(super) fn plan(&mut self, plan: &'a JobPlan) {
        let is_here = plan.gpus.contains(&self.place);
        let (rows, first_tally) = (if is_here { plan.rows() } else { Rows::default() }, self.tallies.len());
        self.tallies.extend(rows.names.iter().map(|name| Tally::new(plan.name(), name)));
        for copy in 0..plan.copies {
            let (job, first_process, first_thread) = (self.jobs.len(), self.processes.len(), self.threads.len());
            for (number, process) in plan.processes.iter().enumerate().filter(|_| is_here) {
                let (index, first_queue, first_thread) = (self.processes.len(), self.queues.len(), self.threads.len());
                let context = match self.mps_server {
                    Some(server) => self.gpu.add_client_of(server),
                    None => self.gpu.add_context(),
                };
                for &priority in &process.queues {
                    self.queues.push(QueueState::new(index, self.gpu.add_stream(context, priority), self.scenario.mps));
                }
                for program in &process.threads {
                    let row = first_tally + rows.of(program);
                    if program.deadline.is_some() || program.script.has_deadlines {
                        self.tallies[row].outcome.deadline_misses = Some(0);
                    }
                    program.rounds.iter().flat_map(|round| &round.steps).for_each(|step| {
                        self.queues[first_queue + step.queue].thread = Some(self.threads.len());
                    });
                    // A stream's arrivals and work are the same whatever runs beside it, and on each of its GPUs.
                    let seed = FxBuildHasher.hash_one((self.scenario.seed, plan.position, copy, number, program.place));
                    self.threads.push(Thread::new(program, index, row, plan.start, seed));
                }
                self.processes.push(Process {
                    plan: process,
                    job,
                    context,
                    queues: first_queue..self.queues.len(),
                    threads: first_thread..self.threads.len(),
                    busy: BTreeSet::new(),
                    blocked: BTreeSet::new(),
                    unfinished: 0,
                    mode: Mode::Open,
                    stopped: false,
                    openings: 0,
                    gone: false,
                    held_threads: 0,
                    requests: 0,
                    memory: Memory::new(plan.memory, plan.swappable),
                    estimates: vec![0; process.shapes.len()],
                });
            }
            let mut identity = plan.identity.clone();
            if plan.copies > 1 {
                identity.attributes.name = format!("{}-{}", plan.name(), copy + 1);
            }
            let processes = first_process..self.processes.len();
            self.jobs.push(JobState { plan, identity, processes, first_thread, present: false, gpu_time: 0 });
            self.schedule(plan.start, Due::Join(job));
            for (index, (at, ..)) in plan.changes.iter().enumerate().filter(|_| is_here) {
                self.schedule(*at, Due::Change(job, index));
            }
            if let Some(stop) = plan.stop {
                self.schedule(stop, Due::Leave(job));
            }
        }
    }

    /// The scheduler sees the users of its own GPU, and is told whether the others have more.
    fn set_present(&mut self, index: usize, present: bool) {
        let job = &mut self.jobs[index];
        let count = self.users.entry(job.identity.user).or_default();
        *count = *count + usize::from(present) - usize::from(std::mem::replace(&mut job.present, present));
        if *count == 0 {
            self.users.remove(&job.identity.user);
        }
        self.scheduler.set_several_users(self.users.len() > 1);
    }

    pub(super) fn join(&mut self, index: usize) {
        let Identity { attributes, user, tenant } = self.jobs[index].identity.clone();
        let job = Job { id: id(index), user, tenant, attributes };
        let others: Vec<_> =
            self.jobs[index].plan.gpus.iter().filter(|gpu| **gpu != self.place).map(|gpu| uuid(*gpu)).collect();
        self.set_present(index, true);
        for process in self.jobs[index].processes.clone() {
            let (client, name, attributes) = (id(process), &job.attributes.name, job.attributes.clone());
            let (key, gpu) = (job.id.to_string(), self.name.clone());
            self.record(|_| Record::Client { client, name: name.clone(), job: key, attributes, gpu });
            let joining = Client { id: client, job: job.id, name: name.clone(), pid: client, mps: self.scenario.mps };
            self.tell(Event::ClientJoined { job: job.clone(), client: joining });
            if !others.is_empty() {
                self.tell(Event::OtherGpus(job.id, others.clone()));
            }
            let plan = self.processes[process].plan;
            for (queue, &cuda_priority) in self.processes[process].queues.clone().zip(&plan.queues) {
                let (thread, queue) = (self.queues[queue].thread.map_or(0, id), id(queue));
                self.record(|_| Record::Queue { client, queue, cuda_priority });
                self.tell(Event::QueueOpened { queue, client, thread, cuda_priority });
            }
            self.start(process);
        }
    }

    pub(super) fn change(&mut self, index: usize, change: usize) {
        let job = &mut self.jobs[index];
        let (_, key, value) = &job.plan.changes[change];
        if job.identity.set(key, value).is_ok() {
            let event = match key.as_str() {
                "tenant" => Event::TenantChanged(id(index), value.clone()),
                _ => Event::JobChanged(id(index), job.identity.attributes.clone()),
            };
            self.tell(event);
        }
    }

    /// The job is killed, with whatever it has in flight.
    pub(super) fn leave(&mut self, index: usize) {
        self.set_present(index, false);
        for process in self.jobs[index].processes.clone() {
            self.processes[process].threads.clone().for_each(|thread| self.abandon(thread));
            self.processes[process].gone = true;
            self.recount(process);
            self.processes[process].queues.clone().for_each(|queue| self.drop_queue(queue));
            self.tell(Event::ClientLeft(id(process)));
        }
        if self.jobs[index].plan.memory > 0 {
            self.room_changed();
        }
    }

    /// The job fails, as a program does whose allocation does.
    pub(super) fn run_out_of_memory(&mut self, index: usize) {
        let name = text::line(&self.jobs[index].identity.attributes.name);
        self.messages.incident(self.now(), format_args!("{}job `{name}` ran out of memory", self.prefix));
        if self.scenario.gpus > 1 {
            self.signals.push(Signal::Failed { job: index, at: self.now() });
        }
        self.fail(index);
    }

    pub(super) fn fail(&mut self, index: usize) {
        if !self.jobs[index].present {
            return;
        }
        self.jobs[index].processes.clone().for_each(|process| self.note_out_of_memory(process));
        self.leave(index);
    }

    pub(super) fn set_mode(&mut self, index: usize, mode: Mode, stopped: bool, cause: Cause) {
        let (has_gates, at) = (self.has_gates(), self.now());
        let process = &mut self.processes[index];
        (process.mode, process.stopped) = (mode, stopped && has_gates);
        process.openings = process.openings.wrapping_add((!stopped).into());
        self.gpu.set_gate(process.context, !process.stopped);
        self.retry_all(index);
        self.record(|it| Record::Mode { client: id(index), queue: None, at, mode, stopped, reason: it.reason(cause) });
    }
}
