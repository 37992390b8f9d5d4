//! Streams, the default ones and their implicit synchronization, and the way commands get into them.

use cugate_sim_gpu::{Op, StreamId};

use crate::command::{Command, Effect};
use crate::driver::{Driver, Recording};
use crate::engine::{Lane, Point};
use crate::entry::Call;
use crate::error::*;
use crate::table::Handle;
use crate::threads;

const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
pub const NON_BLOCKING: u32 = 1;
/// A call that would put more entries than this in a stream blocks.
const QUEUE_DEPTH: u64 = 1024;

pub struct Stream {
    pub context: Handle,
    pub green: Option<Handle>,
    /// Its green context was destroyed, so its lane is no longer its own.
    pub detached: bool,
    pub gpu: usize,
    pub lane: StreamId,
    pub id: u64,
    pub flags: u32,
    pub priority: i32,
    pub legacy: bool,
    /// The capture that it is part of, and the nodes that its next one will depend on.
    pub capture: Option<(u64, Vec<Handle>)>,
}

impl Driver {
    /// `owner` is a context, a converted green context, or null for the current one.
    pub fn create_stream(&mut self, owner: Handle, flags: u32, priority: i32, legacy: bool) -> Result<Handle> {
        self.usable(owner)?;
        let (handle, green, id) = (self.context_or_current(owner)?, self.green_of(owner), self.serial());
        let context = self.contexts.get_mut(handle)?;
        let gpu = &mut self.gpus[context.gpu];
        context.lanes.retain(|&lane| {
            let spent = gpu.lanes[lane.index()].orphan && gpu.model.pending(lane) == 0;
            if spent {
                gpu.remove_lane(lane);
            }
            !spent
        });
        let blocking = !legacy && flags & NON_BLOCKING == 0;
        let lane =
            gpu.add_lane(context.model, priority, Lane { context: handle, green, id, blocking, ..Lane::default() });
        context.lanes.push(lane);
        Ok(self.streams.insert(Stream {
            context: handle,
            green,
            detached: false,
            gpu: context.gpu,
            lane,
            id,
            flags,
            priority,
            legacy,
            capture: None,
        }))
    }

    /// Work that is already in the stream still runs.
    pub fn destroy_stream(&mut self, handle: Handle) -> Result {
        let stream = self.streams.remove(handle)?;
        ensure(!stream.detached, CONTEXT_IS_DESTROYED)?;
        self.gpus[stream.gpu].lanes[stream.lane.index()].orphan = true;
        self.usable(stream.context).map(drop)
    }

    /// The unfinished work that anything new in the stream implicitly waits for.
    fn implicit_waits(&self, stream: &Stream) -> Result<Vec<Point>> {
        let (context, gpu) = (self.contexts.get(stream.context)?, &self.gpus[stream.gpu]);
        let busy = |lane: StreamId| (gpu.model.pending(lane) > 0).then(|| self.tail(stream.gpu, lane));
        if stream.legacy {
            return Ok(context
                .lanes
                .iter()
                .copied()
                .filter(|lane| gpu.lanes[lane.index()].blocking && gpu.lanes[lane.index()].green == stream.green)
                .filter_map(busy)
                .collect());
        }
        let legacy = context.default_streams.get(&(stream.green, 0)).filter(|_| stream.flags & NON_BLOCKING == 0);
        Ok(legacy.and_then(|&legacy| busy(self.streams.get(legacy).ok()?.lane)).into_iter().collect())
    }

    /// The command that makes a stream of `gpu` wait for `point`.
    pub fn wait_command(gpu: usize, point: Point) -> Command {
        match point.gpu == gpu {
            true => Command::new("", Op::After(point.position), Effect::None),
            false => Command::new("", Op::Pause, Effect::Foreign(point)),
        }
    }

    fn enqueue(&mut self, gpu: usize, lane: StreamId, command: Command) {
        match command.effect {
            Effect::RecordNode(event) => {
                let serial = self.serial();
                self.push(gpu, lane, Command::new("event", Op::Mark, Effect::Record { event, serial }));
                let point = self.tail(gpu, lane);
                if let Ok(event) = self.events.get_mut(event) {
                    event.recording = Recording::Queued { point, serial, time: 0 };
                }
            }
            Effect::WaitNode(event) => {
                if let Ok(&Recording::Queued { point, .. }) = self.events.get(event).map(|event| &event.recording) {
                    self.push(gpu, lane, Self::wait_command(gpu, point));
                }
            }
            _ => self.push(gpu, lane, command),
        }
    }
}

impl Call {
    /// The stream that a handle from the application means, if its context can take calls.
    pub fn stream(&mut self, handle: Handle) -> Result<Handle> {
        let thread = match handle {
            0 if !self.per_thread => 0,
            LEGACY => 0,
            0 | PER_THREAD => threads::id(),
            _ => {
                let stream = self.streams.get(handle)?;
                ensure(!stream.detached, CONTEXT_IS_DESTROYED)?;
                return self.usable(stream.context).map(|_| handle);
            }
        };
        let (context, key) = (self.current()?, (self.green_of(0), thread));
        if let Some(&stream) = self.contexts.get(context)?.default_streams.get(&key) {
            return Ok(stream);
        }
        let stream = self.create_stream(0, 0, 0, thread == 0)?;
        self.contexts.get_mut(context)?.default_streams.insert(key, stream);
        Ok(stream)
    }

    /// Puts commands in a stream, or in its capture.
    pub fn submit(&mut self, handle: Handle, commands: impl IntoIterator<Item = Command>) -> Result {
        let handle = self.stream(handle)?;
        self.forbid_implicit(handle)?;
        let &Stream { gpu, lane, context, ref capture, .. } = self.streams.get(handle)?;
        if capture.is_some() {
            return self.capture_command(handle, commands.into_iter().collect());
        }
        self.catch_up(gpu);
        self.wait_for_room(gpu, lane, 1);
        self.usable(context)?;
        let stream = self.streams.get(handle)?;
        ensure(stream.lane == lane && !stream.detached, INVALID_HANDLE)?;
        for point in self.implicit_waits(stream)? {
            self.push(gpu, lane, Driver::wait_command(gpu, point));
        }
        commands.into_iter().for_each(|command| self.enqueue(gpu, lane, command));
        self.settle(gpu);
        Ok(())
    }

    /// Waits until the lane can take this many more entries.
    pub fn wait_for_room(&mut self, gpu: usize, lane: StreamId, entries: u64) {
        let Lane { pending, entries: given, .. } = &self.gpus[gpu].lanes[lane.index()];
        let excess = pending.partition_point(|pending| pending.entry + QUEUE_DEPTH <= given + entries);
        if let Some(position) = excess.checked_sub(1).map(|last| pending[last].position) {
            self.wait(Point { gpu, position });
            self.catch_up(gpu);
        }
    }

    /// Waits for the stream, or with `block` false only asks whether it is done.
    pub fn synchronize(&mut self, handle: Handle, block: bool) -> Result {
        let handle = self.stream(handle)?;
        self.forbid_implicit(handle)?;
        self.forbid_capture(handle)?;
        self.forbid_unsafe_call()?;
        let stream = self.streams.get(handle)?;
        let context = stream.context;
        let mut points = if stream.legacy { self.implicit_waits(stream)? } else { Vec::new() };
        points.push(self.tail(stream.gpu, stream.lane));
        self.finish_points(context, &points, block)
    }

    pub fn finish_points(&mut self, context: Handle, points: &[Point], block: bool) -> Result {
        if block {
            points.iter().for_each(|&point| self.wait(point));
            self.observe_frees();
        }
        let done = points.iter().all(|&point| self.reached(point));
        self.usable(context)?;
        ensure(done, NOT_READY)
    }
}
