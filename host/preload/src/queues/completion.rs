//! Finds out that a queue's work has finished, and accounts for it.

use std::sync::atomic::Ordering::Relaxed;

use cugate_core::Nanos;
use cugate_core::pacer::{Completed, Finished, Position, Settled};
use cugate_ipc::ledger::Counter;
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_trace::Record;

use super::cupti::Profiler;
use super::disturbance::{rivals, without_stops};
use super::queue::{Detail, Queue};
use crate::device::capture;
use crate::device::context::{CudaEvent, EVENT_OVERHEAD};
use crate::process::guard::lock;
use crate::process::threads;

impl Queue {
    /// Asks the driver how far the stream has got. Launches after the last marker are looked into only with `tail`.
    pub fn look(&self, tail: bool) {
        let Some(_observing) = capture::observe() else { return };
        let Ok(querying) = self.querying.try_lock() else { return };
        let (context, before) = (&self.context, now());
        let look = {
            let mut state = self.state();
            if state.closed {
                return;
            }
            state.pacer.look(before, self.orders(), tail)
        };
        let reachable = context.can_query(self.stream) && !self.is_retired();
        let is_drained = || reachable.then(|| context.is_drained(self.stream))?;
        let reached = if capture::any() {
            look.presumed()
        } else if look.has_questions() {
            capture::relaxed(context.driver, || look.reached(|marker| context.is_done(marker), is_drained))
        } else {
            return;
        };
        drop(querying);
        self.finish(reached, false);
        if reached < look.end() && look.has_questions() {
            lock(&self.timeline).unfinished_at = before;
        }
    }

    /// Whether the stream is known to have nothing left. Where it can be asked, that covers more than its launches.
    pub(super) fn is_empty(&self) -> bool {
        let Some(_observing) = capture::observe().filter(|_| !capture::any()) else { return false };
        let querying = lock(&self.querying);
        if self.context.can_query(self.stream) && !self.is_retired() {
            return self.context.is_drained(self.stream) == Some(true);
        }
        drop(querying);
        self.look(true);
        self.outstanding().is_none()
    }

    /// The application has waited for this position itself.
    pub fn synchronized(&self, position: Position, just_finished: bool) {
        if just_finished {
            lock(&self.timeline).unfinished_at = now();
        }
        if let Some(_observing) = capture::observe() {
            self.finish(position, true);
        }
    }

    /// Call while observing.
    fn finish(&self, position: Position, waited: bool) {
        let mut finished = self.state().pacer.take_finished(now(), position);
        self.measure(&mut finished);
        let (mut state, seen_at) = (self.state(), now());
        let progress = state.pacer.settle(seen_at, &finished, waited.then_some(position));
        if state.closed {
            return;
        }
        self.report(progress);
        if progress.idle && self.is_retired() {
            self.close(&mut state);
        }
        drop(state);
        if self.link.line.tracer.is_on() {
            self.trace(&finished, seen_at, progress.synchronized);
        }
    }

    /// Replaces estimates by measurements, or by better estimates, and frees the events.
    fn measure(&self, finished: &mut Finished<Box<Detail>, CudaEvent>) {
        let (page, seen_at) = (&*self.link.line.page, now());
        // The estimated length of the work that came after the batch in hand.
        let mut later: Nanos = finished.batches.iter().map(|batch| batch.gpu_time).sum();
        for batch in &mut finished.batches {
            later -= batch.gpu_time;
            let Some(Detail { estimator, interval, stops, .. }) = batch.detail.as_deref() else { continue };
            let measured = interval.filter(|_| !capture::any()).and_then(|interval| {
                let elapsed = self.context.elapsed(interval.start, interval.end)?;
                let end = page.closures.rewind(seen_at, later);
                let running = stops.map_or(elapsed, |stops| without_stops(page, end, elapsed, stops));
                let (length, rivals) = (running.saturating_sub(interval.lead_in), rivals(page, end, elapsed));
                // The GPU may have finished, and then waited for the second event.
                if elapsed < interval.host_time + EVENT_OVERHEAD {
                    return Some(estimator.measured_at_most(length, rivals));
                }
                // A stall is charged, since the work had the GPU meanwhile, but is not learned.
                let stalled = if length > finished.stalled { finished.stalled } else { 0 };
                Some(estimator.measured(length - stalled, rivals) + stalled)
            });
            batch.gpu_time = measured.unwrap_or_else(|| estimator.estimate());
            self.context.recycle(interval.iter().flat_map(|interval| [interval.start, interval.end]));
        }
        self.context.recycle(finished.markers.drain(..));
    }

    fn report(&self, Settled { pending, completed, synchronized, idle }: Settled) {
        let (link, queue) = (self.link, self.number);
        let work = completed.map(|Completed { launches, gpu_time, through }| {
            link.line.process.count(Counter::GpuTime, gpu_time);
            Report::Completed { queue, launches, gpu_time, through }
        });
        let reports = pending.map(|pending| Report::Pending(queue, pending)).into_iter().chain(work);
        let reports = reports.chain(synchronized.then(|| Report::Synchronized { thread: threads::id() }));
        if idle {
            self.was_busy.store(false, Relaxed);
            link.report_idle(queue, reports);
        } else if pending.is_some() || completed.is_some() || synchronized {
            link.send(reports);
        }
        if completed.is_some() {
            link.line.let_gate_close();
        }
    }

    fn trace(&self, finished: &Finished<Box<Detail>, CudaEvent>, seen_at: Nanos, synchronized: bool) {
        let tracer = &self.link.line.tracer;
        // CUPTI gives the same work with exact times.
        let batches = finished.batches.iter().filter(|_| Profiler::get().is_none());
        let work: Vec<_> =
            batches.map(|batch| (batch.gpu_time, batch.detail.as_ref().and_then(|of| of.traced.as_ref()))).collect();
        let records = lock(&self.timeline).place(tracer.client, self.number, seen_at, &work);
        let wait =
            synchronized.then(|| Record::Synchronized { client: tracer.client, thread: threads::id(), at: seen_at });
        let reports: Vec<_> = records.into_iter().chain(wait).filter_map(|record| tracer.for_both(record)).collect();
        if !reports.is_empty() {
            self.link.send(reports);
        }
    }
}
