//! Runs the model against the wall clock.
//!
//! The model lags, and catches up whenever a call looks at it or the GPU's thread wakes. Times in
//! events and in the log are the model's, so a late wake-up does not show in them.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::mpsc;

use cugate_sim_gpu::{ContextId, Finished, Nanos, Op, Position, StreamId};
use rustix::time::{ClockId, clock_gettime};

use crate::command::{Command, Effect, HostFunction};
use crate::driver::{Driver, Recording, SPEC};
use crate::entry::{Call, PROGRESS};
use crate::error::*;
use crate::graph_memory::GraphMemory;
use crate::lease::{Bell, Lease, Turn};
use crate::table::Handle;
use crate::threads;
use crate::usage::Usage;

/// The shortest sleep of a GPU's thread, so that it takes runs of tiny kernels in batches.
const GRAIN: Nanos = 50_000;
/// A memory wait is polled at an eighth of its age, up to this.
const SLOWEST_POLL: Nanos = 4_000_000;
/// How long before its predecessor's end the log has a programmatic dependent launch start.
const HEAD_START: Nanos = 1_000;

pub fn clock() -> Nanos {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos
}

/// A position in a stream of some GPU.
#[derive(Clone, Copy)]
pub struct Point {
    pub gpu: usize,
    pub position: Position,
}

pub struct Callback(HostFunction, Point);

pub struct Pending {
    command: Command,
    submitted: Nanos,
    /// When the stream first paused at this command.
    halted: Option<Nanos>,
    pub position: Position,
    /// The number of the stream's entry that it is in.
    pub entry: u64,
}

/// The driver's side of a stream in the model.
#[derive(Default)]
pub struct Lane {
    pub context: Handle,
    pub green: Option<Handle>,
    pub id: u64,
    /// It synchronizes with the legacy stream.
    pub blocking: bool,
    /// Its stream was destroyed.
    pub orphan: bool,
    pub pending: VecDeque<Pending>,
    /// How many entries it has been given.
    pub entries: u64,
    /// When its last kernel ended, if only untimed events have followed.
    pub kernel_end: Option<Nanos>,
}

pub struct Gpu {
    /// Its number before `CUDA_VISIBLE_DEVICES`.
    pub index: usize,
    pub model: cugate_sim_gpu::Gpu,
    pub lanes: Vec<Lane>,
    pub usage: Usage,
    pub graph_memory: GraphMemory,
    pub primary: Option<Handle>,
    pub primary_references: u32,
    pub primary_flags: u32,
    pub default_pool: Option<Handle>,
    pub pool: Option<Handle>,
    lease: Lease,
    /// Lanes that wait for a word or another GPU.
    polled: Vec<StreamId>,
    own_bell: &'static AtomicU32,
    thread: Thread,
}

enum Thread {
    Absent,
    Awake,
    /// Waiting on the bell, with this deadline.
    Asleep(Bell, Nanos),
}

impl Gpu {
    pub fn new(index: usize, lease: Lease, usage: Usage) -> Self {
        Self {
            index,
            model: cugate_sim_gpu::Gpu::new(SPEC),
            lanes: Vec::new(),
            usage,
            graph_memory: GraphMemory::default(),
            primary: None,
            primary_references: 0,
            primary_flags: 0,
            default_pool: None,
            pool: None,
            lease,
            polled: Vec::new(),
            own_bell: Box::leak(Box::default()),
            thread: Thread::Absent,
        }
    }

    pub fn add_lane(&mut self, context: ContextId, priority: i32, lane: Lane) -> StreamId {
        let id = self.model.add_stream(context, priority);
        self.lanes.resize_with(self.lanes.len().max(id.index() + 1), Lane::default);
        self.lanes[id.index()] = lane;
        id
    }

    fn clear_lane(&mut self, lane: StreamId) {
        self.model.clear(lane);
        self.lanes[lane.index()].pending.clear();
        self.polled.retain(|&other| other != lane);
    }

    pub fn remove_lane(&mut self, lane: StreamId) {
        self.clear_lane(lane);
        self.model.remove_stream(lane);
    }

    /// What its thread should sleep on, and until when.
    fn next_sleep(&self) -> (Bell, Nanos) {
        let now = self.model.now();
        let (bell, due) = match self.lease.turn {
            Turn::Waiting { bell, recheck, .. } => (bell, recheck),
            Turn::Held { start, end, .. } => {
                (Bell::of(self.own_bell), self.model.next_event().unwrap_or(0).clamp(start, end))
            }
            Turn::None => (Bell::of(self.own_bell), Nanos::MAX),
        };
        let halts = self.polled.iter().filter_map(|lane| self.lanes[lane.index()].pending[0].halted);
        let poll = halts.max().map_or(Nanos::MAX, |halted| now + ((now - halted) / 8).min(SLOWEST_POLL));
        (bell, due.min(poll).max(now + GRAIN))
    }
}

impl Driver {
    pub fn tail(&self, gpu: usize, lane: StreamId) -> Point {
        Point { gpu, position: self.gpus[gpu].model.tail(lane) }
    }

    pub fn reached(&mut self, point: Point) -> bool {
        if !self.gpus[point.gpu].model.reached(point.position) {
            self.catch_up(point.gpu);
        }
        self.gpus[point.gpu].model.reached(point.position)
    }

    /// Call `catch_up` before a run of these, and `settle` after it.
    pub fn push(&mut self, gpu: usize, lane: StreamId, command: Command) {
        let gpu = &mut self.gpus[gpu];
        let position = gpu.model.submit(lane, command.op, 0);
        let lane = &mut gpu.lanes[lane.index()];
        lane.entries += u64::from(!command.shares_entry);
        lane.pending.push_back(Pending {
            command,
            submitted: gpu.model.now(),
            halted: None,
            position,
            entry: lane.entries,
        });
    }

    pub fn catch_up(&mut self, gpu: usize) {
        self.advance(gpu, clock());
        for lane in std::mem::take(&mut self.gpus[gpu].polled) {
            if self.may_pass(gpu, lane) == Ok(false) {
                self.gpus[gpu].polled.push(lane);
            } else {
                // The wait is looked at again once its context has the GPU, so a brief opening can be missed.
                self.gpus[gpu].model.retry(lane);
            }
        }
        self.settle(gpu);
    }

    /// Starts what can start, and wakes the threads that have something to do.
    pub fn settle(&mut self, index: usize) {
        self.advance(index, self.gpus[index].model.now());
        self.log.iter_mut().for_each(|log| log.flush());
        let waiting = self.awaited.len();
        self.awaited.retain(|point| !self.gpus[point.gpu].model.reached(point.position));
        if self.awaited.len() < waiting {
            PROGRESS.notify_all();
        }
        let gpu = &mut self.gpus[index];
        let (bell, due) = gpu.next_sleep();
        match gpu.thread {
            Thread::Awake => {}
            Thread::Asleep(old, until) if until <= due && std::ptr::eq(old.word, bell.word) => return,
            Thread::Asleep(old, _) => old.ring(),
            Thread::Absent => threads::spawn("simulated-gpu", move || drive(index)),
        }
        gpu.thread = Thread::Awake;
    }

    fn advance(&mut self, index: usize, now: Nanos) {
        loop {
            let gpu = &mut self.gpus[index];
            if let Some(idle) = gpu.model.idle_since() {
                gpu.lease.release(idle, now);
                break;
            }
            let Some((start, end)) = gpu.lease.claim(gpu.model.now(), now).filter(|&(start, _)| start <= now) else {
                break;
            };
            gpu.model.suspend(start);
            while let Some(finished) = self.gpus[index].model.step(end.min(now)) {
                self.finish(index, finished);
            }
            let gpu = &mut self.gpus[index];
            if gpu.model.idle_since().is_none() {
                if now < end {
                    break;
                }
                gpu.lease.release(end, now);
            }
        }
        self.gpus[index].model.suspend(now);
    }

    /// Whether the wait at the head of the lane is over.
    fn may_pass(&self, gpu: usize, lane: StreamId) -> Result<bool> {
        Ok(match self.gpus[gpu].lanes[lane.index()].pending[0].command.effect {
            Effect::Await(word, comparison, value) => word.satisfies(self.allocations.load(word)?, comparison, value),
            Effect::Foreign(point) => self.gpus[point.gpu].model.reached(point.position),
            _ => true,
        })
    }

    fn finish(&mut self, gpu: usize, finished: Finished) {
        let lane = finished.stream;
        if finished.op == Op::Pause {
            let head = &mut self.gpus[gpu].lanes[lane.index()].pending[0];
            head.halted.get_or_insert(finished.end);
            if let Effect::Host(function) = head.command.effect {
                let point = Point { gpu, position: head.position };
                _ = self.callbacks.get_or_insert_with(start_callbacks).send(Callback(function, point));
                return;
            }
            match self.may_pass(gpu, lane) {
                Ok(true) => self.gpus[gpu].model.resume(lane),
                Ok(false) => return self.gpus[gpu].polled.push(lane),
                Err(error) => return self.fail(gpu, lane, error),
            }
        }
        self.retire(gpu, finished);
    }

    fn retire(&mut self, index: usize, finished: Finished) {
        let gpu = &mut self.gpus[index];
        let lane = &mut gpu.lanes[finished.stream.index()];
        let Some(Pending { command, submitted, halted, .. }) = lane.pending.pop_front() else { return };
        let early = command.chained && lane.kernel_end == Some(finished.start);
        if !matches!(command.effect, Effect::Record { event, .. } if self.events.get(event).is_ok_and(|event| !event.timed))
        {
            lane.kernel_end = command.name.is_some().then_some(finished.end);
        }
        if let Some(log) = self.log.as_mut().filter(|_| !command.kind.is_empty()) {
            let start = halted.unwrap_or(finished.start - u64::from(early) * HEAD_START);
            log.add(gpu.index, lane.id, &command, submitted, &Finished { start, ..finished });
        }
        if let Err(error) = self.apply(command.effect, finished.end) {
            self.fail(index, finished.stream, error);
        }
    }

    fn apply(&mut self, effect: Effect, now: Nanos) -> Result {
        match effect {
            Effect::Trap => return Err(LAUNCH_FAILED),
            Effect::Store(word, value) => self.allocations.store(word, value)?,
            Effect::Mix(word, value) => {
                self.allocations.store(word, self.allocations.load(word)?.wrapping_mul(31).wrapping_add(value))?;
            }
            Effect::Copy(copy) => copy.run(&self.allocations)?,
            Effect::Fill(fill) => fill.run(&self.allocations)?,
            Effect::Free(address) => _ = self.free(address),
            Effect::Record { event, serial } => {
                if let Ok(event) = self.events.get_mut(event)
                    && let Recording::Queued { serial: latest, time, .. } = &mut event.recording
                    && *latest == serial
                {
                    *time = now;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Drops all work of the lane's context, which keeps the error.
    fn fail(&mut self, gpu: usize, lane: StreamId, error: Error) {
        let gpu = &mut self.gpus[gpu];
        if let Ok(context) = self.contexts.get_mut(gpu.lanes[lane.index()].context) {
            context.failure = Some(error);
            context.lanes.iter().for_each(|&lane| gpu.clear_lane(lane));
        }
    }
}

/// The thread of one GPU.
fn drive(index: usize) {
    _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1000));
    while let Ok(mut driver) = Call::enter() {
        driver.gpus[index].thread = Thread::Awake;
        driver.catch_up(index);
        let (bell, due) = driver.gpus[index].next_sleep();
        driver.gpus[index].thread = Thread::Asleep(bell, due);
        drop(driver);
        bell.wait((due != Nanos::MAX).then(|| due.saturating_sub(clock())));
    }
}

/// Host functions get a thread of their own, so that one that blocks does not stop the GPU.
fn start_callbacks() -> mpsc::Sender<Callback> {
    let (sender, receiver) = mpsc::channel();
    threads::spawn("simulated-host", move || {
        threads::IN_CALLBACK.set(true);
        for Callback(function, Point { gpu, position }) in receiver {
            function.call();
            let Ok(mut driver) = Call::enter() else { return };
            driver.catch_up(gpu);
            let model = &mut driver.gpus[gpu].model;
            if !model.reached(position) {
                model.resume(position.stream);
                let now = model.now();
                driver.retire(gpu, Finished { stream: position.stream, op: Op::Pause, tag: 0, start: now, end: now });
                driver.settle(gpu);
            }
        }
    });
    sender
}
