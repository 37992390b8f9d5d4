//! [`Admission`] as a policy.

use std::collections::BTreeSet;

use super::lane::{Lane, Load};
use super::{Admission, Sizing, WHOLE_GPU};
use crate::parts::{Alarms, Map, Members, Modes, PATIENCE, Timer, read_patience};
use crate::*;

impl<S: Sizing> Policy for Admission<S> {
    const NAME: &str = S::NAME;
    const ABOUT: &str = S::ABOUT;
    const SETTINGS: &[Setting] = S::SETTINGS;
    const PART_SETTINGS: &[Setting] = &[PATIENCE];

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
            overdue: Alarms::default(),
            stuck_timer: Timer::default(),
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
