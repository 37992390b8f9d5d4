//! Launch-by-launch admission: a launch runs once it is first in line and fits beside the running ones.
//!
//! Running work may be waiting for a held launch. So a lane that finishes nothing for `patience` while a launch is held
//! is *stuck* until it next does. A job with a stuck lane stands aside: it takes no room, and its launches run at once.

use std::collections::{BTreeSet, VecDeque};

use cugate_sdk::*;

use crate::alarms::Timer;
use crate::{Alarms, Map, Members, Modes, PATIENCE, Token, host, read_patience};

/// The size of a launch that leaves no room for another queue's.
pub const WHOLE_GPU: u64 = 1 << 20;
/// What a launch that has not been measured counts as.
const UNKNOWN_DURATION: Nanos = 100 * MICROSECOND;

/// What tells one admitting policy from another.
pub trait Sizing: Sized + 'static {
    const NAME: &str;
    const ABOUT: &str;
    /// Must include [`PATIENCE`].
    const SETTINGS: &[Setting] = &[PATIENCE];

    fn new(setup: &Setup) -> Result<Self, String>;
    /// How much of the GPU the launch takes, up to [`WHOLE_GPU`].
    fn size(&self, launch: &Launch) -> u64;
    /// A launch of this size stands in line as if it had come this much later.
    fn handicap(&self, size: u64) -> Nanos;
    /// The GPU time that a queue may have in flight, beyond two launches, if there is a limit.
    fn depth(&self) -> Option<Nanos>;
}

#[derive(Clone, Copy)]
struct Entry {
    id: LaunchId,
    size: u64,
    duration: Nanos,
}

#[derive(Default)]
struct Lane {
    job: JobId,
    /// Each with the time at which it came.
    held: VecDeque<(Entry, Nanos)>,
    /// The running launches and their total duration, kept only where the depth is limited.
    in_flight: VecDeque<Entry>,
    in_flight_time: Nanos,
    /// The running launches that no later one is as large as. A queue runs one at a time, so it takes the first's size.
    largest: VecDeque<Entry>,
    /// Its entry in the line, while its first held launch could run.
    place: Option<(Nanos, LaunchId, QueueId)>,
    /// When it last began to run or finished something. It is kept up only while a launch is held.
    moved: Nanos,
    stuck: bool,
}

impl Lane {
    fn size(&self) -> u64 {
        self.largest.front().map_or(0, |entry| entry.size)
    }

    fn is_running(&self) -> bool {
        !self.largest.is_empty()
    }

    fn has_room(&self, depth: Option<Nanos>) -> bool {
        depth.is_none_or(|depth| self.in_flight.len() < 2 || self.in_flight_time < depth)
    }

    /// An overdue launch can overfill the GPU; the queues on it then drain before any kernel starts.
    fn fits(&self, size: u64, taken: u64) -> bool {
        size == 0 || taken + size.saturating_sub(self.size()) <= WHOLE_GPU
    }

    #[inline(always)]
    fn start(&mut self, entry: Entry, depth: Option<Nanos>) {
        match self.largest.back_mut() {
            Some(last) if last.size == entry.size => last.id = entry.id,
            _ => {
                while self.largest.pop_back_if(|last| last.size <= entry.size).is_some() {}
                self.largest.push_back(entry);
            }
        }
        if depth.is_some() {
            self.in_flight.push_back(entry);
            self.in_flight_time += entry.duration;
        }
    }

    fn finish(&mut self, through: LaunchId) {
        while let Some(entry) = self.in_flight.pop_front_if(|entry| entry.id <= through) {
            self.in_flight_time -= entry.duration;
        }
        while self.largest.pop_front_if(|entry| entry.id <= through).is_some() {}
        self.stuck = false;
    }

    fn load(&self) -> Load {
        Load { held: self.held.len(), running: self.is_running().into(), stuck: self.stuck.into(), size: self.size() }
    }
}

/// What a lane adds to its job, and the sum of that over a job's lanes.
#[derive(Clone, Copy, Default)]
struct Load {
    /// Launches.
    held: usize,
    /// Lanes, like `stuck`.
    running: usize,
    stuck: usize,
    size: u64,
}

impl Load {
    fn replace(&mut self, old: Self, new: Self) {
        self.held = self.held - old.held + new.held;
        self.running = self.running - old.running + new.running;
        self.stuck = self.stuck - old.stuck + new.stuck;
        self.size = self.size - old.size + new.size;
    }

    fn taken(&self) -> u64 {
        if self.stuck == 0 { self.size } else { 0 }
    }

    fn is_waiting(&self) -> bool {
        self.held > 0 && self.running == 0
    }
}

pub struct Admission<S> {
    sizing: S,
    patience: Nanos,
    longest_hold: Nanos,
    modes: Modes,
    jobs: Map<JobId, Load>,
    lanes: Map<QueueId, Lane>,
    line: BTreeSet<(Nanos, LaunchId, QueueId)>,
    taken: u64,
    held: usize,
    /// Since when some launch has always been held.
    holding_since: Option<Nanos>,
    /// Due no later than the next lane could be stuck.
    stuck_timer: Timer,
    /// Ends each hold before the watchdog would, even while the running work makes progress.
    overdue: Alarms,
}

impl<S: Sizing> Admission<S> {
    fn entry(&self, launch: &Launch) -> Entry {
        let duration = if launch.estimate == 0 { UNKNOWN_DURATION } else { launch.estimate };
        Entry { id: launch.id, size: self.sizing.size(launch), duration }
    }

    fn stands_aside(&self, job: JobId) -> bool {
        self.jobs.get(&job).is_some_and(|load| load.stuck > 0)
    }

    /// Changes a lane, and keeps what is derived from it in step.
    fn change(&mut self, queue: QueueId, change: impl FnOnce(&mut Lane)) {
        let Some(lane) = self.lanes.get_mut(&queue) else { return };
        let old = lane.load();
        change(lane);
        let new = lane.load();
        self.held = self.held - old.held + new.held;
        if new.running > old.running && self.holding_since.is_some() {
            lane.moved = host::now();
        }
        if let Some(job) = self.jobs.get_mut(&lane.job) {
            let before = *job;
            job.replace(old, new);
            self.taken = self.taken - before.taken() + job.taken();
            if job.is_waiting() != before.is_waiting() {
                self.modes.set_waiting(lane.job, job.is_waiting());
            }
        }
        let first = lane.held.front().filter(|_| lane.has_room(self.sizing.depth()));
        let place = first.map(|(entry, came)| (came.saturating_add(self.sizing.handicap(entry.size)), entry.id, queue));
        let old = std::mem::replace(&mut lane.place, place);
        if old != place {
            if let Some(old) = old {
                self.line.remove(&old);
            }
            self.line.extend(place);
        }
    }

    fn start(&mut self, queue: QueueId, entry: Entry) {
        let depth = self.sizing.depth();
        self.change(queue, |lane| {
            lane.held.retain(|(held, _)| held.id != entry.id);
            lane.start(entry, depth);
        });
    }

    fn finish(&mut self, queue: QueueId, through: LaunchId) {
        let now = self.holding_since.map(|_| host::now());
        self.change(queue, |lane| {
            lane.finish(through);
            lane.moved = now.unwrap_or(lane.moved);
        });
        self.admit(None);
    }

    /// Runs a queue's first held launch. `asking` is the launch whose hook this is, which its verdict releases.
    fn run_first(&mut self, queue: QueueId, asking: Option<LaunchId>) {
        let Some(&(entry, _)) = self.lanes.get(&queue).and_then(|lane| lane.held.front()) else { return };
        self.start(queue, entry);
        if asking != Some(entry.id) {
            host::release(entry.id);
        }
        self.watch(queue);
    }

    fn watch(&mut self, queue: QueueId) {
        let first = self.lanes.get(&queue).and_then(|lane| lane.held.front());
        self.overdue.set(queue, first.map(|(_, came)| came.saturating_add(self.longest_hold)));
    }

    fn admit(&mut self, asking: Option<LaunchId>) {
        while let Some(&(.., queue)) = self.line.first() {
            let lane = &self.lanes[&queue];
            if !lane.fits(lane.held[0].0.size, self.taken) {
                break;
            }
            self.run_first(queue, asking);
        }
        if self.holding_since.is_some() != (self.held > 0) {
            self.holding_since = (self.held > 0).then(host::now);
            self.stuck_timer.set(self.holding_since.map(|since| since.saturating_add(self.patience)));
        }
        self.modes.flush();
    }

    /// Marks the lanes that are stuck by now, and runs all that their jobs have held.
    fn find_stuck(&mut self) {
        let (now, Some(since)) = (host::now(), self.holding_since) else { return };
        let (mut stuck, mut next) = (Vec::new(), now.saturating_add(self.patience));
        for (&queue, lane) in self.lanes.iter().filter(|(_, lane)| lane.is_running() && !lane.stuck) {
            match lane.moved.max(since).saturating_add(self.patience) {
                due if due <= now => stuck.push(queue),
                due => next = next.min(due),
            }
        }
        self.stuck_timer.set(Some(next));
        for queue in stuck {
            self.change(queue, |lane| lane.stuck = true);
        }
        let freed = self.lanes.iter().filter(|(_, lane)| !lane.held.is_empty() && self.stands_aside(lane.job));
        let freed: Vec<_> = freed.flat_map(|(&queue, lane)| std::iter::repeat_n(queue, lane.held.len())).collect();
        for queue in freed {
            self.run_first(queue, None);
        }
    }

    /// Decides a launch that may have to wait, or that changes the room taken. It is kept out of the `launch` hook,
    /// whose common case then needs no stack frame for it.
    #[inline(never)]
    fn line_up(&mut self, job: JobId, queue: QueueId, entry: Entry) -> Verdict {
        let (depth, taken) = (self.sizing.depth(), self.taken);
        let clear = |lane: &Lane| lane.held.is_empty() && lane.has_room(depth) && lane.fits(entry.size, taken);
        if self.line.is_empty() && self.lanes.get(&queue).is_none_or(clear) || self.stands_aside(job) {
            self.start(queue, entry);
            self.modes.flush();
            return Verdict::Run;
        }
        self.change(queue, |lane| lane.held.push_back((entry, host::now())));
        self.admit(Some(entry.id));
        self.watch(queue);
        let held = self.lanes.get(&queue).is_some_and(|lane| !lane.held.is_empty());
        if held { Verdict::Hold } else { Verdict::Run }
    }
}

impl<S: Sizing> Policy for Admission<S> {
    const NAME: &str = S::NAME;
    const ABOUT: &str = S::ABOUT;
    const SETTINGS: &[Setting] = S::SETTINGS;

    fn new(setup: &Setup) -> Result<Self, String> {
        let longest_hold = setup.max_hold / 5 * 4;
        Ok(Self {
            sizing: S::new(setup)?,
            patience: read_patience(setup)?.min(longest_hold),
            longest_hold,
            modes: Modes::new(setup, Members::Jobs),
            jobs: Map::default(),
            lanes: Map::default(),
            line: BTreeSet::new(),
            taken: 0,
            held: 0,
            holding_since: None,
            stuck_timer: Timer::new(Token::Stuck),
            overdue: Alarms::new(Token::Held),
        })
    }

    fn job_joined(&mut self, job: &Job) {
        self.jobs.insert(job.id, Load::default());
        self.modes.add(job.id);
        self.modes.want(job.id, Mode::Ask);
        self.modes.flush();
    }

    fn job_left(&mut self, job: JobId) {
        self.jobs.remove(&job);
        self.modes.remove(job);
    }

    fn queue_opened(&mut self, queue: &Queue) {
        self.lanes.insert(queue.id, Lane { job: queue.job, ..Lane::default() });
    }

    fn queue_closed(&mut self, job: JobId, queue: QueueId) {
        self.change(queue, |lane| *lane = Lane { job, place: lane.place, ..Lane::default() });
        self.lanes.remove(&queue);
        self.watch(queue);
        self.admit(None);
    }

    fn queue_idle(&mut self, _: JobId, queue: QueueId) {
        self.finish(queue, LaunchId::MAX);
    }

    fn launch(&mut self, launch: &Launch) -> Verdict {
        let (entry, depth) = (self.entry(launch), self.sizing.depth());
        // The common case: nobody waits, and the lane already has this much room, so nothing outside it changes.
        if self.held == 0
            && self.taken <= WHOLE_GPU
            && let Some(lane) = self.lanes.get_mut(&launch.queue)
            && lane.largest.front().is_some_and(|largest| entry.size <= largest.size)
            && lane.has_room(depth)
        {
            lane.start(entry, depth);
            return Verdict::Run;
        }
        self.line_up(launch.job, launch.queue, entry)
    }

    fn launch_started(&mut self, launch: &Launch) {
        self.start(launch.queue, self.entry(launch));
        self.watch(launch.queue);
        self.admit(None);
    }

    fn completed(&mut self, work: &Work) {
        self.finish(work.queue, work.through);
    }

    fn timer(&mut self, token: u32) {
        self.modes.timer(token);
        let overdue = self.overdue.take(token);
        // Both timers are due together when `max-hold` bounds the patience, and either may come first.
        if self.stuck_timer.fired(token) || !overdue.is_empty() {
            self.find_stuck();
        }
        for queue in overdue {
            self.run_first(queue, None);
        }
        self.admit(None);
    }
}
