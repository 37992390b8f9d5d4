//! The state of one of an application's threads.

use cugate_core::Nanos;

use crate::scenario::{Arriving, Program, Round};

/// What a thread does when it next runs, or waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    /// Plays what its script has before the round.
    Cues,
    BeginRound,
    Admit,
    /// Blocked until the driver has room, or its memory is back.
    Room,
    Throttle,
    /// Blocked until its queue is shallow.
    Throttled,
    Submit,
    /// Blocked until its work has finished.
    Drain,
    Drained,
    /// Blocked until the round has finished on its job's other GPUs.
    EndRound,
}

pub struct Thread<'a> {
    pub program: &'a Program,
    pub process: usize,
    pub tally: usize,
    pub arriving: Arriving,
    /// For its work.
    pub random: fastrand::Rng,
    pub next: Next,
    /// How many rounds it has finished, and how many steps of this one it has launched.
    pub rounds: u64,
    pub steps: usize,
    /// How many rounds of its request are still to finish.
    pub rounds_left: u64,
    pub unfinished: usize,
    /// The number of the request that it has marked.
    pub request: u64,
    /// How many cues of its script it has played.
    pub played: u64,
    /// When its last round ended, and when the next may begin.
    pub rested: Nanos,
    pub ready: Nanos,
    pub began: Nanos,
    pub issued: Nanos,
    /// When it last got work or finished some.
    pub moved: Nanos,
}

impl<'a> Thread<'a> {
    pub fn new(program: &'a Program, process: usize, tally: usize, origin: Nanos, seed: u64) -> Self {
        Self {
            program,
            process,
            tally,
            arriving: Arriving::new(origin, seed),
            random: fastrand::Rng::with_seed(seed).fork(),
            next: Next::BeginRound,
            rounds: 0,
            steps: 0,
            rounds_left: 0,
            unfinished: 0,
            request: 0,
            played: 0,
            rested: origin,
            ready: origin,
            began: 0,
            issued: 0,
            moved: 0,
        }
    }

    pub fn round(&self) -> &'a Round {
        &self.program.rounds[(self.rounds % self.program.rounds.len() as u64) as usize]
    }
}
