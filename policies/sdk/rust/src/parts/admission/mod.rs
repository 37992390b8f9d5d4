//! Launch-by-launch admission.

mod hooks;
mod lane;

use std::collections::BTreeSet;

use lane::{Entry, Lane, Load};

use super::{Alarms, Map, Modes, Timer};
use crate::*;

/// The size of a launch that leaves no room for another queue's.
pub const WHOLE_GPU: u64 = 1 << 20;
/// What a launch that has not been measured counts as.
const UNKNOWN_DURATION: Nanos = 100 * MICROSECOND;

/// What tells one [`Admission`] from another.
#[allow(unused_variables)]
pub trait Sizing: Sized + 'static {
    /// As in [`Policy`].
    const NAME: &str;
    /// As in [`Policy`].
    const ABOUT: &str = "";
    /// As in [`Policy`]. [`PATIENCE`](super::PATIENCE) is added.
    const SETTINGS: &[Setting] = &[];

    /// As in [`Policy`].
    fn new(setup: &Setup) -> Result<Self, String>;
    /// How much of the GPU the launch takes. More than [`WHOLE_GPU`] counts as that.
    fn size(&self, launch: &Launch) -> u64;
    /// A launch of this size stands in line as if it had come this much later.
    fn handicap(&self, size: u64) -> Nanos {
        0
    }
    /// The GPU time that a queue may have in flight, beyond two launches, if there is a limit.
    fn depth(&self) -> Option<Nanos> {
        None
    }
}

/// A policy under which a launch runs once it is first in line and fits beside the running ones. Export it with your
/// [`Sizing`], as in `export!(Admission<Mine>)`.
///
/// Running work may be waiting for a held launch. So a queue that finishes nothing for `patience` while a launch is
/// held is *stuck* until it next does. A job with a stuck queue stands aside: it takes no room, and its launches run at
/// once. No launch is held for more than 80% of `--max-hold`.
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
        Entry { id: launch.id, size: self.sizing.size(launch).min(WHOLE_GPU), duration }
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
