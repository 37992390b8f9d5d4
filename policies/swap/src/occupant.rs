//! What is known of one job's memory, and of its habits.

use cugate_sdk::*;

/// Bytes a nanosecond, until one of the job's own moves has been timed.
const USUAL_RATE: f64 = 25.0;
/// A job that could not be evicted is left alone for this long, and twice as long each further time.
const RESPITE: Nanos = 2 * SECOND;
/// What is added to a job's need each time that it did not fit into enough free memory.
const MARGIN: u64 = 4 << 20;
/// After so many hasty evictions in a row, nobody cuts its stay short. The watchdog allows five.
const MOST_HASTE: u32 = 3;

#[derive(Default)]
pub struct Occupant {
    pub priority: i32,
    pub weight: u32,
    pub is_swappable: bool,
    pub on_card: u64,
    pub off_card: u64,
    /// Since when it has waited for room.
    pub waiting_since: Option<Nanos>,
    /// Present while it moves, and true if that is out.
    pub moving: Option<bool>,
    /// When its present stay began, and how long that is sure to last.
    pub arrived: Nanos,
    pub promised: Nanos,
    /// It cannot be evicted before this.
    pub stuck_until: Nanos,
    lacks: u64,
    busy: bool,
    in_request: bool,
    last_active: Nanos,
    /// Nanoseconds a byte, in and out.
    pace: [Option<f64>; 2],
    /// The bytes of the move under way.
    load: u64,
    failures: [u32; 2],
    /// Until then, wanting to come back shows that its eviction was hasty.
    regret_until: Option<Nanos>,
    /// How many of its evictions in a row were.
    haste: u32,
}

impl Occupant {
    pub fn new(now: Nanos) -> Self {
        Self { arrived: now, last_active: now, ..Self::default() }
    }

    pub fn set_busy(&mut self, busy: bool, now: Nanos) {
        (self.busy, self.last_active) = (busy, now);
    }

    pub fn set_in_request(&mut self, in_request: bool, now: Nanos) {
        (self.in_request, self.last_active) = (in_request, now);
    }

    pub fn set_residency(&mut self, on_card: u64, off_card: u64, now: Nanos) {
        if on_card > self.on_card {
            self.last_active = now;
        }
        (self.is_swappable, self.on_card, self.off_card) = (true, on_card, off_card);
    }

    pub fn set_lack(&mut self, bytes: u64, now: Nanos) {
        self.lacks = bytes;
        if bytes == 0 {
            if self.waiting_since.take().is_some() {
                (self.arrived, self.last_active, self.failures[0]) = (now, now, 0);
            }
            return;
        }
        self.waiting_since.get_or_insert(now);
        if let Some(until) = self.regret_until.take() {
            self.haste = if now <= until { self.haste + 1 } else { 0 };
        }
    }

    pub fn begin_move(&mut self, out: bool) {
        (self.moving, self.load) = (Some(out), if out { self.on_card } else { self.off_card });
        if out {
            (self.regret_until, self.promised) = (Some(Nanos::MAX), 0);
        }
    }

    pub fn end_move(&mut self, done: bool, took: Nanos, free: u64, now: Nanos) {
        let out = self.moving.take() == Some(true);
        let failures = &mut self.failures[usize::from(out)];
        *failures = if done { 0 } else { *failures + u32::from(out || free >= self.off_card) };
        if done && self.load > 0 {
            self.pace[usize::from(out)] = Some(took as f64 / self.load as f64);
        }
        match out {
            true if done => self.regret_until = self.regret_until.map(|_| now + took / 8 * 5),
            true => self.stuck_until = now + (RESPITE.max(2 * took) << (*failures - 1).min(5)),
            false => (self.arrived, self.last_active) = (now, now),
        }
    }

    /// The free memory that it is waiting for.
    pub fn need(&self) -> u64 {
        self.lacks + u64::from(self.failures[0]) * MARGIN
    }

    /// Whether it needs more than the host knows of.
    pub fn has_failed_to_fit(&self) -> bool {
        self.failures[0] > 0
    }

    /// Nothing while it is active. A job that keeps coming straight back has to be quiet for longer.
    pub fn idle_from(&self, quiet: Nanos) -> Option<Nanos> {
        (!self.busy && !self.in_request)
            .then(|| self.last_active.saturating_add(quiet.saturating_mul(1 << self.haste.min(10))))
    }

    pub fn last_active(&self) -> Nanos {
        self.last_active
    }

    /// How long this much of it takes to move.
    pub fn time_to_move(&self, bytes: u64, out: bool) -> Nanos {
        let pace = self.pace[usize::from(out)].or(self.pace[usize::from(!out)]).unwrap_or(1.0 / USUAL_RATE);
        (bytes as f64 * pace) as Nanos
    }

    /// Before this nobody evicts it.
    pub fn safe_until(&self) -> Nanos {
        let round_trip = self.time_to_move(self.on_card, true) + self.time_to_move(self.on_card, false);
        self.arrived + self.promised.max(if self.haste >= MOST_HASTE { round_trip / 2 * 3 } else { 0 })
    }
}
