//! Notices that work has finished, and accounts for it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::pacing::weight;
use cugate_core::{MICROSECOND, MILLISECOND, Mode, Nanos};
use cugate_cuda::STREAM_PER_THREAD;
use cugate_ipc::ledger::Counter;
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_trace::{Record, Timing};

use super::{Pending, Position, Queue};
use crate::guard::lock;
use crate::{capture, local};

/// How soon the monitor looks again. Waking is dear, so it looks seldom where the application will tell
/// us of the end, and more often where a policy is rationing GPU time, or somebody waits.
const OPEN_TICK: Nanos = 8 * MILLISECOND;
const GATED_TICK: Nanos = 2 * MILLISECOND;
const TICK: Nanos = MILLISECOND;
const SOONEST: Nanos = 30 * MICROSECOND;

impl Queue {
    /// The monitor's visit. Gives the time until the next, or nothing if the queue has left its list.
    pub fn visit(&self) -> Option<Nanos> {
        let mut state = lock(&self.state);
        let usual = match self.link().mode(self.number).0 {
            _ if !state.waits_itself => TICK,
            Mode::Open => OPEN_TICK,
            _ => GATED_TICK,
        };
        let end = state.end();
        let quiet = std::mem::replace(&mut state.looked, end) == end;
        if state.pending.is_empty() {
            // One more visit saves a busy program from waking the monitor for every burst.
            state.watched = !quiet;
            return state.watched.then_some(usual);
        }
        drop(state);
        self.look(quiet);

        let state = lock(&self.state);
        if state.pending.is_empty() || !self.link().is_awaited(state.last_asked > state.finished) {
            // With no event outstanding this may be the end of a burst. Behind a gate that stays shut nothing happens.
            let usual = if state.markers.is_empty() { TICK.max(usual / 2) } else { usual };
            let stuck = if self.link().page.gate_is_closed() { now() - state.progressed_at } else { 0 };
            return Some((stuck / 16).clamp(usual, OPEN_TICK));
        }
        let next =
            state.markers.front().map_or(state.pending.len(), |(position, _)| (position - state.finished) as usize);
        let due = state.progressed_at + state.pending.iter().take(next).map(|launch| launch.estimate).sum::<Nanos>();
        Some((due.abs_diff(now()) / 2).clamp(SOONEST, TICK))
    }

    /// Finds out how far the stream has got. Launches after the last event are looked into only with `tail`.
    pub fn look(&self, tail: bool) {
        let Some(_observing) = capture::observe() else { return };
        let Ok(querying) = self.querying.try_lock() else { return };
        let driver = self.link().session.driver;
        let before = now();
        let (markers, mut reached, end, overdue) = {
            let state = lock(&self.state);
            let markers: Vec<_> = state.markers.iter().copied().collect();
            (markers, state.finished, state.end(), before > state.progressed_at + state.in_flight)
        };
        // Where we may not ask, work is presumed to take as long as it usually does.
        let presumed = || overdue && !self.link().page.gate_is_closed();
        if capture::any() {
            reached = if presumed() { end } else { reached };
        } else {
            capture::relaxed(driver, || {
                let done = markers.partition_point(|(_, event)| self.context.is_done(*event));
                reached = markers[..done].last().map_or(reached, |(position, _)| *position);
                if tail && done == markers.len() && reached < end {
                    let reachable = self.stream != STREAM_PER_THREAD && !self.is_retired();
                    if reachable.then(|| self.context.is_drained(self.stream)).flatten().unwrap_or_else(presumed) {
                        reached = end;
                    }
                }
            });
        }
        drop(querying);
        self.finish(reached, false);
        if reached < end && (tail || !markers.is_empty()) {
            lock(&self.state).unfinished_at = before;
        }
    }

    /// The application has waited for this position itself.
    pub fn synchronized(&self, position: Position, just_finished: bool) {
        if just_finished {
            lock(&self.state).unfinished_at = now();
        }
        if let Some(_observing) = capture::observe() {
            self.finish(position, true);
        }
    }

    /// Call while observing.
    fn finish(&self, position: Position, waited: bool) {
        let link = self.link();
        let mut state = lock(&self.state);
        let synchronized = (waited && position > state.synchronized).then(|| {
            state.synchronized = position;
            Report::Synchronized { thread: local::thread() }
        });
        let count = (position.saturating_sub(state.finished) as usize).min(state.pending.len());
        if count == 0 {
            if let Some(report) = synchronized {
                let traced = link.trace(|client| Record::Synchronized { client, at: now() });
                self.report(&mut state, [report].into_iter().chain(traced));
            }
            return;
        }
        let mut launches: Vec<_> = state.pending.drain(..count).collect();
        state.finished += count as Position;
        state.in_flight -= launches.iter().map(|launch| weight(launch.estimate)).sum::<Nanos>();
        while state.markers.pop_front_if(|(marked, _)| *marked <= position).is_some() {}
        state.callers += 1;
        drop(state);

        self.measure(&mut launches);
        let gpu_time = launches.iter().map(|launch| launch.estimate).sum();
        link.session.ledger.add(local::thread(), Counter::GpuTime, gpu_time);
        let completed = Report::Completed {
            queue: self.number,
            launches: launches.iter().filter(|launch| launch.kernel.is_some()).count() as u32,
            gpu_time,
            through: launches.iter().map(|launch| launch.ticket).max().unwrap_or(0),
        };

        let mut state = lock(&self.state);
        state.callers -= 1;
        state.progressed_at = now();
        let idle = state.busy && state.pending.is_empty() && state.callers == 0;
        let (seen, waited_for) = (state.unfinished_at..state.progressed_at, synchronized.is_some());
        let reports = [completed].into_iter().chain(synchronized).chain(idle.then_some(Report::Idle(self.number)));
        let generation = self.report(&mut state, reports);
        link.progressed();
        if idle {
            (state.busy, state.waits_itself) = (false, waited);
            self.flowing.store(false, Relaxed);
            link.queue_became_idle();
            if self.is_retired() {
                self.close(&mut state);
            }
        }
        drop(state);
        if link.is_traced() {
            let at = seen.end;
            // CUPTI gives the same work with exact times.
            let work = if link.session.profile.is_some() { Vec::new() } else { self.trace(seen, &launches) };
            let wait = waited_for.then(|| link.trace(|client| Record::Synchronized { client, at })).flatten();
            if wait.is_some() || !work.is_empty() {
                link.send(generation, work.into_iter().chain(wait));
            }
        }
    }

    /// Replaces each estimate by the GPU time to charge, and frees the events.
    fn measure(&self, launches: &mut [Pending]) {
        let peers = self.link().page.peers.load(Relaxed);
        let mut had_events = false;
        for launch in launches.iter_mut() {
            had_events |= launch.start.is_some() || launch.end.is_some();
            let Some(kernel) = &launch.kernel else {
                launch.estimate = 0;
                continue;
            };
            let timed = launch.start.zip(launch.end).filter(|_| !capture::any());
            let interval = timed.and_then(|(start, end)| self.context.elapsed(start, end));
            launch.estimate = interval.map_or_else(
                || kernel.estimate(),
                |interval| kernel.measured(interval.saturating_sub(launch.lead_in), peers),
            );
        }
        if had_events {
            self.context.recycle(launches.iter().flat_map(|launch| [launch.start, launch.end]).flatten());
        }
    }

    /// Places finished work on the timeline: as early as it can have run, but so that it ends between the
    /// time at which it was last `seen` unfinished and that at which it was seen finished.
    fn trace(&self, seen: Range<Nanos>, launches: &[Pending]) -> Vec<Report> {
        let mut traced_until = lock(&self.traced_until);
        let (link, queue) = (self.link(), self.number);
        let earliest_end = launches.iter().fold(*traced_until, |at, launch| at.max(launch.issued) + launch.estimate);
        let mut end = earliest_end.max(seen.start).min(seen.end);
        let mut latest_starts: Vec<_> = (launches.iter().rev())
            .map(|launch| {
                end = end.saturating_sub(launch.estimate);
                end
            })
            .collect();
        let delayed = seen.start > earliest_end;
        let mut reports = Vec::new();
        for &Pending { ref kernel, estimate, issued, bytes, .. } in launches {
            let latest = latest_starts.pop().unwrap_or(0);
            let Some(shape) = kernel.as_ref().and_then(|kernel| kernel.shape(bytes)).filter(|_| issued != 0) else {
                continue;
            };
            let start = traced_until.max(issued).max(if delayed { latest } else { 0 }).min(seen.end);
            let duration = estimate.min(seen.end - start);
            *traced_until = start + duration;
            let timing = Timing::Estimated;
            reports.extend(link.trace(|client| Record::Work { client, queue, shape, issued, start, duration, timing }));
        }
        reports
    }
}
