//! The state machine of one queue.

use super::backlog::{Backlog, Finished, Launched, Look, Position, weight};
use super::gates::Gates;
use super::permits::Permits;
use super::plan::{Committed, Completed, Orders, Plan, Sample, Settled, Visit, Wait};
use super::room::{Room, patience};
use super::throttle::Throttle;
use crate::types::{MICROSECOND, MILLISECOND, Mode, Nanos, Pending};

/// Without gates, only this much is kept in flight, or two launches.
const THROTTLE_DEPTH: Nanos = 400 * MICROSECOND;
/// The estimated GPU time between two markers: usually, and where a thread may be waiting for one.
const MARKER_SPACING: Nanos = MILLISECOND;
const CLOSE_MARKER_SPACING: Nanos = 100 * MICROSECOND;
/// With this much work left after a look, the launching thread is ahead of the GPU and has time to spare.
const WELL_AHEAD: Nanos = 4 * MILLISECOND;

/// The time between two looks while the program launches. Each costs it time, so they are rare unless a policy is
/// rationing the GPU.
const OPEN_PERIOD: Nanos = 8 * MILLISECOND;
const GATED_PERIOD: Nanos = 2 * MILLISECOND;
/// The time between two visits. An open queue whose program waits for its own work is visited each [`OPEN_PERIOD`].
const TICK: Nanos = MILLISECOND;
/// The time between two visits to awaited work that is about to finish, or has just failed to.
const SOONEST: Nanos = 30 * MICROSECOND;
/// Awaited work that is expected to finish within this is visited just then.
const LAST_STRETCH: Nanos = 2 * SOONEST;

fn look_period(mode: Mode) -> Nanos {
    if mode == Mode::Open { OPEN_PERIOD } else { GATED_PERIOD }
}

/// `D` is the owner's detail of a launch, and `M` its marker: something in the stream that can be asked whether it
/// has been passed.
pub struct Pacer<D, M> {
    backlog: Backlog<D, M>,
    /// Threads between `begin` and `commit`, or between `take_finished` and `settle`.
    callers: u32,
    busy: bool,
    watched: bool,
    well_ahead: bool,
    /// The stream cannot be asked whether it is empty, so any launch may be the last that we hear of.
    marks_all: bool,
    gates: Gates,
    room: Room,
    since_marker: Nanos,
    permits: Permits,
    throttle: Throttle,
    /// Whether the program itself waited for the end of the last burst.
    waits_itself: bool,
    last_asked: Position,
    /// As last reported.
    pending: Pending,
    synchronized: Position,
    /// The end of the queue at the last visit.
    visited: Position,
    /// Absent before the first visit.
    visit_at: Option<Nanos>,
    looked_at: Nanos,
    /// When work was last seen to begin or finish.
    progressed_at: Nanos,
}

impl<D, M: Copy> Pacer<D, M> {
    /// Without a `gate_spacing`, that follows how often the client is closed.
    pub fn new(gate_spacing: Option<Nanos>, under_mps: bool, stream_can_be_asked: bool) -> Self {
        Self {
            backlog: Backlog::new(),
            callers: 0,
            busy: false,
            watched: false,
            well_ahead: false,
            marks_all: !stream_can_be_asked,
            gates: Gates::new(gate_spacing, under_mps),
            room: Room::default(),
            since_marker: 0,
            permits: Permits::new(),
            throttle: Throttle::default(),
            waits_itself: false,
            last_asked: 0,
            pending: Pending::default(),
            synchronized: 0,
            visited: 0,
            visit_at: None,
            looked_at: 0,
            progressed_at: 0,
        }
    }

    /// As last reported.
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// The position that is known to be reached.
    pub fn finished(&self) -> Position {
        self.backlog.finished()
    }

    /// The position after every committed launch. What is put in the stream afterwards, or waited for afterwards,
    /// comes behind all of them.
    pub fn checkpoint(&mut self) -> Position {
        self.backlog.checkpoint()
    }

    /// The furthest position that is sure not to be past the caller's one launch since the checkpoint `before`. What
    /// other threads have committed meanwhile may be behind that launch in the stream.
    pub fn checkpoint_after_own(&mut self, before: Position) -> Position {
        let alone = self.checkpoint() == before + 1;
        before + u64::from(alone)
    }

    /// Starts a launch, which [`Self::commit`] must end. If it gives true, report that the queue is busy before
    /// reading the orders, which that may change. Only then is the time needed.
    #[inline]
    pub fn begin(&mut self, now: impl FnOnce() -> Nanos) -> bool {
        self.callers += 1;
        let became_busy = !self.busy;
        if became_busy {
            self.begin_burst(now());
        }
        became_busy
    }

    /// A `chained` launch may start before its predecessor ends.
    #[inline(always)]
    pub fn plan(&mut self, orders: Orders, estimate: Nanos, sample: Sample, chained: bool) -> Plan {
        let (gated, wait) = match orders.mode {
            Mode::Open => (false, Wait::No),
            Mode::Gated if orders.has_gate => (true, Wait::No),
            Mode::Closed if orders.is_behind_shut_gate() => (true, Wait::No),
            Mode::Gated => (false, if self.is_deep() { Wait::Throttle } else { Wait::No }),
            Mode::Closed | Mode::Ask => (false, Wait::Ask),
        };

        let weight = weight(estimate);
        if !gated {
            self.gates.restart();
        }
        let gate = gated && self.gates.precede(weight, chained);

        let timed = match sample {
            Sample::No => false,
            Sample::Due => self.well_ahead || self.permits.take(),
            Sample::Needed => true,
        };
        self.since_marker += weight;
        let spacing = if gated || orders.mode == Mode::Open { MARKER_SPACING } else { CLOSE_MARKER_SPACING };
        let awaited = wait == Wait::Ask && orders.awaited.holds(true);
        let marker = self.since_marker >= spacing || timed || awaited || self.marks_all;
        if marker {
            self.since_marker = 0;
        }
        Plan { wait, gated, gate, timed, marker }
    }

    #[cold]
    fn begin_burst(&mut self, now: Nanos) {
        (self.busy, self.progressed_at, self.looked_at) = (true, now, now);
        self.gates.restart();
        self.permits.refill(now);
    }

    fn is_deep(&self) -> bool {
        self.backlog.len() >= 2 && self.backlog.weight() > THROTTLE_DEPTH && self.backlog.has_markers()
    }

    /// Until when a throttled launch waits, if it still does. Ask again by then, and whenever work has finished.
    pub fn throttle(&mut self, now: Nanos, mode: Mode, max_hold: Nanos) -> Option<Nanos> {
        (mode != Mode::Open && self.is_deep()).then(|| self.throttle.until(now, self.backlog.weight(), max_hold))?
    }

    /// How long a graph's launch may wait for the work before it, with the gate open.
    pub fn patience(&self) -> Nanos {
        patience(self.backlog.weight())
    }

    /// Whether a graph that takes this many entries fits in the stream.
    pub fn has_room(&self, entries: u64) -> bool {
        self.room.fits(entries, self.backlog.len())
    }

    /// Such a graph is about to be committed.
    pub fn take_room(&mut self, entries: u64) {
        self.room.take(self.backlog.end() + 1, entries);
    }

    /// Ends a launch. The time is needed only if it was asked about.
    #[inline(always)]
    pub fn commit(&mut self, now: impl FnOnce() -> Nanos, orders: Orders, launch: Launched<D>) -> Committed {
        self.callers -= 1;
        let asked = launch.ticket != 0;
        let hurry = self.backlog.is_empty() && orders.awaited.holds(asked);
        if asked && self.backlog.is_empty() {
            // However long it was held, its work begins only now.
            self.progressed_at = now();
        }
        self.backlog.push(launch);
        if asked {
            self.last_asked = self.backlog.end();
        }
        Committed { watch: !std::mem::replace(&mut self.watched, true), hurry }
    }

    /// Adds a marker that was put in the stream after a [`Self::checkpoint`]. Gives it back if it is of no use.
    pub fn mark(&mut self, checkpoint: Position, marker: M) -> Option<M> {
        self.backlog.mark(checkpoint, marker)
    }

    /// When the next visit is due.
    pub fn visit_at(&self) -> Nanos {
        self.visit_at.unwrap_or(0)
    }

    /// Whether there has been a launch since the last visit.
    pub fn is_launching(&self) -> bool {
        self.visited != self.backlog.end()
    }

    fn is_awaited(&self, orders: Orders) -> bool {
        !self.backlog.is_empty() && orders.awaited.holds(self.last_asked > self.backlog.finished())
    }

    /// Unless this is `NotDue` or `Leave`, [`Self::plan_visit`] must follow. A `hurried` visit is due at once if the
    /// work is awaited.
    pub fn visit(&mut self, now: Nanos, orders: Orders, hurried: bool) -> Visit {
        let urgent = self.is_awaited(orders);
        if !self.watched || now < self.visit_at() && !(hurried && urgent) {
            return Visit::NotDue;
        }
        self.permits.refill(now);
        self.gates.review(now, orders);
        let quiet = !self.is_launching();
        self.visited = self.backlog.end();
        if self.backlog.is_empty() && quiet {
            (self.watched, self.visit_at) = (false, None);
            return Visit::Leave;
        }
        // An empty queue that has had launches is kept for one more visit, so that its next burst wakes nobody.
        if self.backlog.is_empty() || !(urgent || quiet || now >= self.looked_at + look_period(orders.mode)) {
            return Visit::Rest;
        }
        self.looked_at = now;
        Visit::Look { tail: quiet, urgent }
    }

    /// Gives the time of the next visit.
    pub fn plan_visit(&mut self, now: Nanos, orders: Orders) -> Nanos {
        let usual = if self.waits_itself && orders.mode == Mode::Open { OPEN_PERIOD } else { TICK };
        let pause = if self.is_awaited(orders) {
            let expected = self.progressed_at + self.backlog.time_to_marker();
            match expected.saturating_sub(now) {
                left @ 1..LAST_STRETCH => left,
                _ => (expected.abs_diff(now) / 2).clamp(SOONEST, TICK),
            }
        } else if self.backlog.is_empty() {
            usual
        } else {
            // With no marker outstanding this may be the end of a burst. Behind a closed gate nothing happens.
            let usual = if self.backlog.has_markers() { usual } else { TICK.max(usual / 2) };
            let stuck = if orders.is_behind_shut_gate() { now.saturating_sub(self.progressed_at) } else { 0 };
            (stuck / 16).clamp(usual, OPEN_PERIOD)
        };
        *self.visit_at.insert(now + pause)
    }

    /// Launches after the last marker are looked into only with `tail`, since asking a stream is dear.
    pub fn look(&mut self, now: Nanos, orders: Orders, tail: bool) -> Look<M> {
        self.backlog.look(tail, !orders.is_behind_shut_gate() && now > self.progressed_at + self.backlog.weight())
    }

    /// Takes the work up to a position that has been reached, which [`Self::settle`] must get back.
    pub fn take_finished(&mut self, now: Nanos, position: Position) -> Finished<D, M> {
        self.callers += 1;
        let finished = self.backlog.take(position);
        self.room.free(self.backlog.finished());
        let stalled = if finished.batches.is_empty() { 0 } else { self.throttle.progressed(now) };
        Finished { stalled, ..finished }
    }

    /// `waited_for` is the position, if the program's own wait for it is how we know.
    pub fn settle(&mut self, now: Nanos, finished: &Finished<D, M>, waited_for: Option<Position>) -> Settled {
        self.callers -= 1;
        let batches = &finished.batches;
        let completed = batches.iter().map(|batch| batch.ticket).max().map(|through| Completed {
            launches: batches.iter().map(|batch| batch.launches).sum(),
            gpu_time: batches.iter().map(|batch| batch.gpu_time).sum(),
            through,
        });
        if completed.is_some() {
            (self.progressed_at, self.well_ahead) = (now, self.backlog.weight() > WELL_AHEAD);
        }
        let synchronized = waited_for > Some(self.synchronized);
        self.synchronized = self.synchronized.max(waited_for.unwrap_or(0));
        let idle = self.busy && self.backlog.is_empty() && self.callers == 0;
        if idle {
            (self.busy, self.waits_itself) = (false, self.synchronized == self.backlog.end());
        }
        let (launches, time) = (self.backlog.len().try_into().unwrap_or(u32::MAX), self.backlog.weight());
        let changed = std::mem::replace(&mut self.pending, Pending { launches, time }) != self.pending;
        // The scheduler adds the launches that it holds, and cannot tell which of them a report leaves out.
        let asked = completed.is_some_and(|completed| completed.through != 0);
        Settled { pending: (changed || asked).then_some(self.pending), completed, synchronized, idle }
    }

    /// Forgets all work, which will never be seen to finish, with no report.
    pub fn discard(&mut self) {
        let end = self.backlog.checkpoint();
        drop(self.backlog.take(end));
        self.busy = false;
    }
}
