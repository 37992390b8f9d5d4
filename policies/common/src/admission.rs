//! Launch-by-launch admission: a launch runs once it is first in line and fits beside the running ones.

use std::collections::{BTreeSet, VecDeque};

use cugate_sdk::*;

use crate::{Alarms, Map, Members, Modes, Token};

/// The size of a launch that leaves no room for another queue's.
pub const WHOLE_GPU: u64 = 1 << 20;
/// What a launch that has not been measured counts as.
const UNKNOWN_DURATION: Nanos = 100 * MICROSECOND;

/// What tells one admitting policy from another.
pub trait Sizing: Sized + 'static {
    const NAME: &str;
    const ABOUT: &str;
    const SETTINGS: &[Setting] = &[];

    fn new(setup: &Setup) -> Result<Self, String>;
    /// How much of the GPU the launch takes, up to [`WHOLE_GPU`].
    fn size(&self, launch: &Launch) -> u64;
    /// A launch of this size stands in line as if it had come this much later.
    fn handicap(&self, size: u64) -> Nanos;
    /// The GPU time that a queue may have in flight, beyond two launches.
    fn depth(&self) -> Nanos;
}

#[derive(Clone, Copy)]
struct Entry {
    id: LaunchId,
    size: u64,
    duration: Nanos,
    arrived: Nanos,
}

#[derive(Default)]
struct Lane {
    job: JobId,
    held: VecDeque<Entry>,
    running: VecDeque<Entry>,
    running_time: Nanos,
    /// The running launches that no later one is as large as. A queue runs one at a time, so it takes the first's size.
    largest: VecDeque<Entry>,
    /// Its entry in the line, while its first held launch could run.
    place: Option<(Nanos, LaunchId, QueueId)>,
}

impl Lane {
    fn size(&self) -> u64 {
        self.largest.front().map_or(0, |entry| entry.size)
    }

    fn has_room(&self, depth: Nanos) -> bool {
        self.running.len() < 2 || self.running_time < depth
    }

    /// An overdue launch can overfill the GPU; the queues on it then drain before any kernel starts.
    fn fits(&self, size: u64, taken: u64) -> bool {
        size == 0 || taken + size.saturating_sub(self.size()) <= WHOLE_GPU
    }

    fn start(&mut self, entry: Entry) {
        self.held.retain(|held| held.id != entry.id);
        while self.largest.pop_back_if(|last| last.size <= entry.size).is_some() {}
        self.largest.push_back(entry);
        self.running.push_back(entry);
        self.running_time += entry.duration;
    }

    fn finish(&mut self, through: LaunchId) {
        while let Some(entry) = self.running.pop_front_if(|entry| entry.id <= through) {
            self.running_time -= entry.duration;
        }
        while self.largest.pop_front_if(|entry| entry.id <= through).is_some() {}
    }
}

/// How many launches of a job are held and running.
#[derive(Default)]
struct Counts {
    held: usize,
    running: usize,
}

pub struct Admission<S> {
    sizing: S,
    patience: Nanos,
    modes: Modes,
    jobs: Map<JobId, Counts>,
    lanes: Map<QueueId, Lane>,
    line: BTreeSet<(Nanos, LaunchId, QueueId)>,
    taken: u64,
    /// A running kernel may be waiting for a held one, so none is held for good.
    overdue: Alarms,
}

impl<S: Sizing> Admission<S> {
    fn entry(&self, launch: &Launch) -> Entry {
        let duration = if launch.estimate == 0 { UNKNOWN_DURATION } else { launch.estimate };
        Entry { id: launch.id, size: self.sizing.size(launch), duration, arrived: host::now() }
    }

    /// Changes a lane, and keeps what is derived from it in step.
    fn change(&mut self, queue: QueueId, change: impl FnOnce(&mut Lane)) {
        let Some(lane) = self.lanes.get_mut(&queue) else { return };
        let (size, held, running) = (lane.size(), lane.held.len(), lane.running.len());
        change(lane);
        self.taken = self.taken - size + lane.size();
        if let Some(job) = self.jobs.get_mut(&lane.job) {
            job.held = job.held - held + lane.held.len();
            job.running = job.running - running + lane.running.len();
            self.modes.set_waiting(lane.job, job.held > 0 && job.running == 0);
        }
        let first = lane.held.front();
        let has_room = lane.has_room(self.sizing.depth());
        let place = |entry: &Entry| (entry.arrived.saturating_add(self.sizing.handicap(entry.size)), entry.id, queue);
        let old = std::mem::replace(&mut lane.place, first.filter(|_| has_room).map(place));
        if old != lane.place {
            if let Some(old) = old {
                self.line.remove(&old);
            }
            self.line.extend(lane.place);
        }
    }

    /// Runs a queue's first held launch. `asking` is the launch whose hook this is, which its verdict releases.
    fn run_first(&mut self, queue: QueueId, asking: Option<LaunchId>) {
        let Some(&entry) = self.lanes.get(&queue).and_then(|lane| lane.held.front()) else { return };
        self.change(queue, |lane| lane.start(entry));
        if asking != Some(entry.id) {
            host::release(entry.id);
        }
        self.watch(queue);
    }

    fn watch(&mut self, queue: QueueId) {
        let first = self.lanes.get(&queue).and_then(|lane| lane.held.front());
        self.overdue.set(queue, first.map(|entry| entry.arrived.saturating_add(self.patience)));
    }

    fn admit(&mut self, asking: Option<LaunchId>) {
        while let Some(&(.., queue)) = self.line.first() {
            let lane = &self.lanes[&queue];
            if !lane.fits(lane.held[0].size, self.taken) {
                break;
            }
            self.run_first(queue, asking);
        }
        self.modes.flush();
    }
}

impl<S: Sizing> Policy for Admission<S> {
    const NAME: &str = S::NAME;
    const ABOUT: &str = S::ABOUT;
    const SETTINGS: &[Setting] = S::SETTINGS;

    fn new(setup: &Setup) -> Result<Self, String> {
        let (modes, overdue) = (Modes::new(setup, Members::Jobs), Alarms::new(Token::Held));
        let (jobs, lanes, line, taken) = Default::default();
        Ok(Self { sizing: S::new(setup)?, patience: setup.max_hold / 5 * 4, modes, jobs, lanes, line, taken, overdue })
    }

    fn job_joined(&mut self, job: &Job) {
        self.jobs.insert(job.id, Counts::default());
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
        self.change(queue, |lane| lane.finish(LaunchId::MAX));
        self.admit(None);
    }

    fn launch(&mut self, launch: &Launch) -> Verdict {
        let entry = self.entry(launch);
        let (depth, taken) = (self.sizing.depth(), self.taken);
        let clear = |lane: &Lane| lane.held.is_empty() && lane.has_room(depth) && lane.fits(entry.size, taken);
        if self.line.is_empty() && self.lanes.get(&launch.queue).is_none_or(clear) {
            self.change(launch.queue, |lane| lane.start(entry));
            self.modes.flush();
            return Verdict::Run;
        }
        self.change(launch.queue, |lane| lane.held.push_back(entry));
        self.admit(Some(launch.id));
        self.watch(launch.queue);
        let held = self.lanes.get(&launch.queue).is_some_and(|lane| !lane.held.is_empty());
        if held { Verdict::Hold } else { Verdict::Run }
    }

    fn launch_started(&mut self, launch: &Launch) {
        let entry = self.entry(launch);
        self.change(launch.queue, |lane| lane.start(entry));
        self.watch(launch.queue);
        self.admit(None);
    }

    fn completed(&mut self, work: &Work) {
        self.change(work.queue, |lane| lane.finish(work.through));
        self.admit(None);
    }

    fn timer(&mut self, token: u32) {
        self.modes.timer(token);
        for queue in self.overdue.take(token) {
            self.run_first(queue, None);
        }
        self.admit(None);
    }
}
