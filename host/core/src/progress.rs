//! How far a job got in the watchdog's window.
//!
//! GPU time alone cannot say: a job may be busy on the CPU, or in a kernel that has yet to end. Time for which it was
//! free to run cannot either, since the GPU may never come to a gate while it is open. So each *opening*, the span
//! between two stalls, counts for what it is sure to be worth.

use crate::types::*;

/// An opening of a gate that is shorter than this is no progress in itself.
const SHORTEST_OPENING: Nanos = 200 * MICROSECOND;
/// What may pass before the GPU comes to an open gate: at any time, and for each other job that has a time slice first.
const REACTION: Nanos = MILLISECOND;
const SLICE: Nanos = 2 * MILLISECOND;
/// An opening in which no other job ran keeps at least one part in this many, so that short turns are not worth nothing.
const PARTS_ALONE: Nanos = 10;
/// The GPU is trusted to come at once in this many openings. One in each half `max-hold` then keeps a policy clear,
/// even in a crowd where the floor is far less than a slice.
const TRUSTED_OPENINGS: usize = 4;

/// The jobs that have work and may run it.
#[derive(Clone, Copy, Default)]
pub struct Company {
    count: usize,
    at: Nanos,
    /// The time up to `at`, with each moment divided among them.
    shared: Nanos,
}

impl Company {
    fn at(self, now: Nanos) -> Self {
        Self { at: now, shared: self.shared + (now - self.at) / self.count.max(1) as Nanos, ..self }
    }

    /// One job has begun or ceased to run, or neither.
    pub fn recount(&mut self, now: Nanos, was: bool, is: bool) {
        *self = Self { count: self.count + usize::from(is) - usize::from(was), ..self.at(now) };
    }

    /// How many there were on average, since an earlier time.
    fn mean_since(self, earlier: Self) -> f64 {
        (self.at - earlier.at) as f64 / (self.shared - earlier.shared).max(1) as f64
    }
}

/// The most jobs that there were at once in the window. One that has left may have had its share of it.
#[derive(Clone, Copy, Default)]
pub struct Peaks {
    pub jobs: usize,
    pub stalled: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Idle,
    Running,
    /// It has work, and none of it may run.
    Stalled {
        by_gate: bool,
    },
}

#[derive(Clone, Copy, Default)]
struct Opening {
    length: Nanos,
    /// Its length, divided among the jobs that ran in it.
    share: Nanos,
    /// The same, of what was left when the GPU must have come to it.
    assured: Nanos,
    /// What finished in it, or before the next.
    gpu_time: Nanos,
}

impl Opening {
    fn in_full(&mut self, length: Nanos) {
        (self.length, self.share, self.assured) = (length, length, length);
    }

    fn beside(&mut self, length: Nanos, jobs: f64) {
        let missed = REACTION + (SLICE as f64 * (jobs - 1.0)) as Nanos;
        let divided = |time: Nanos| (time as f64 / jobs) as Nanos;
        let least = if jobs < 1.5 { length / PARTS_ALONE } else { 0 };
        (self.length, self.share) = (length, divided(length));
        self.assured = divided(length.saturating_sub(missed)).max(least);
    }

    /// What it gains by being trusted.
    fn doubt(&self) -> Nanos {
        self.length.saturating_sub(self.gpu_time)
    }
}

#[derive(Default)]
pub struct Progress {
    /// When the latest opening began. Absent while the job is stalled.
    began: Option<Company>,
    /// Whether the job ran out of work in it, which shows that the GPU came.
    rested: bool,
    latest: Opening,
    trusted: [Opening; TRUSTED_OPENINGS],
    /// The sums of the other openings.
    assured: Nanos,
    gpu_time: Nanos,
}

impl Progress {
    /// For a job that has been idle so far.
    pub fn new() -> Self {
        Self { began: Some(Company::default()), rested: true, ..Self::default() }
    }

    /// `start` is that of the window.
    pub fn note(&mut self, start: Nanos, now: Company, activity: Activity) {
        match (self.began, activity) {
            (Some(began), Activity::Stalled { by_gate }) => self.stall(began, start, now, by_gate),
            (None, Activity::Stalled { .. }) => {}
            (None, _) => {
                self.file_latest();
                (self.began, self.rested) = (Some(now), activity == Activity::Idle);
            }
            (Some(_), _) => self.rested |= activity == Activity::Idle,
        }
    }

    fn stall(&mut self, began: Company, start: Nanos, now: Company, by_gate: bool) {
        let length = now.at - began.at.max(start);
        if self.rested || !by_gate {
            self.latest.in_full(length);
        } else if length >= SHORTEST_OPENING {
            self.latest.beside(length, now.mean_since(began));
        }
        self.began = None;
    }

    fn file_latest(&mut self) {
        let mut other = std::mem::take(&mut self.latest);
        for trusted in &mut self.trusted {
            if other.doubt() > trusted.doubt() {
                std::mem::swap(trusted, &mut other);
            }
        }
        self.assured += other.assured;
        self.gpu_time = self.gpu_time.saturating_add(other.gpu_time);
    }

    pub fn is_stalled(&self) -> bool {
        self.began.is_none()
    }

    pub fn completed(&mut self, gpu_time: Nanos) {
        self.latest.gpu_time = self.latest.gpu_time.saturating_add(gpu_time);
    }

    /// Begins the next window, and gives the record of the last. An opening that goes on counts in full.
    pub fn close_window(&mut self, start: Nanos, now: Nanos) -> Self {
        if let Some(began) = self.began {
            self.latest.in_full(now - began.at.max(start));
        }
        self.file_latest();
        let next = Self { began: self.began, rested: self.rested, ..Self::default() };
        std::mem::replace(self, next)
    }

    /// Of a window that has ended, with up to this many jobs stalled. They may divide a trusted opening among them.
    pub fn total(&self, stalled_jobs: usize) -> Nanos {
        let worth =
            |it: &Opening| it.share.saturating_mul(stalled_jobs.max(1) as Nanos).min(it.length).max(it.gpu_time);
        self.trusted.iter().map(worth).fold(self.assured.max(self.gpu_time), Nanos::saturating_add)
    }
}
