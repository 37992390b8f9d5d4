//! What a pacer is told of its surroundings, and what it answers.

use crate::types::{Mode, Nanos, Pending, Ticket};

/// What the scheduler wants of a queue at this moment, and the means that the queue has.
#[derive(Clone, Copy, Debug)]
pub struct Orders {
    pub mode: Mode,
    /// All queues of the client are closed, so its gate is.
    pub stopped: bool,
    /// Changes whenever the scheduler opens that gate.
    pub openings: u32,
    pub has_gate: bool,
    pub awaited: Awaited,
}

impl Orders {
    #[inline]
    pub(super) fn is_behind_shut_gate(self) -> bool {
        self.stopped && self.has_gate
    }
}

/// Whether a held launch may be waiting for the queue's work to finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    No,
    Yes,
    /// Other processes' launches cannot be seen, so work counts as awaited if the policy was asked about it.
    IfAsked,
}

impl Awaited {
    pub(super) fn holds(self, asked: bool) -> bool {
        self == Self::Yes || self == Self::IfAsked && asked
    }
}

/// How much a launch's length needs measuring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    No,
    /// Its estimate is due to be checked, if that does not slow the program down.
    Due,
    /// It has no estimate to rely on.
    Needed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    No,
    /// For as long as `Pacer::throttle` says.
    Throttle,
    /// Until the scheduler releases the launch.
    Ask,
}

/// What to do around one launch.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub wait: Wait,
    /// Gates are what stops this launch, so a graph should have them inside.
    pub gated: bool,
    /// Put a gate before it.
    pub gate: bool,
    /// Measure its length.
    pub timed: bool,
    /// Put a marker after it.
    pub marker: bool,
}

/// What to do once a launch is on the queue.
#[derive(Clone, Copy, Debug)]
pub struct Committed {
    /// Start visiting the queue.
    pub watch: bool,
    /// Visit it at once, since somebody may be waiting for this launch.
    pub hurry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    NotDue,
    /// Stop visiting, until a launch asks for it again.
    Leave,
    /// There is nothing to find out this time.
    Rest,
    /// Find out how far the work has got. `tail` is for `Pacer::look`.
    Look {
        tail: bool,
        /// Somebody may be waiting, so it cannot be left for a more convenient thread.
        urgent: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completed {
    pub launches: u32,
    pub gpu_time: Nanos,
    /// The last ticket among them, or zero.
    pub through: Ticket,
}

/// What to report, in this order.
#[derive(Clone, Copy, Debug)]
pub struct Settled {
    /// Absent if the scheduler knows it already.
    pub pending: Option<Pending>,
    pub completed: Option<Completed>,
    pub synchronized: bool,
    pub idle: bool,
}
