//! What goes into a stream, and what comes out.

use crate::{Nanos, Occupancy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContextId(pub(crate) usize);

/// A removed stream's id is given to a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub(crate) usize);

impl StreamId {
    /// Small and dense, for tables kept beside the model.
    pub fn index(self) -> usize {
        self.0
    }
}

/// A point in a stream, as a recorded event is. It stays meaningful after the stream is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub stream: StreamId,
    pub(crate) count: u64,
}

/// Every operation is taken up only while its context has the GPU. All but `Run` take no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A kernel, graph, copy or memset that needs `duration` of its context's time.
    Run { duration: Nanos, occupancy: Occupancy },
    /// Only reports the time, as an event does.
    Mark,
    /// Waits while the context's gate is closed.
    Gate,
    /// Waits until a stream of this GPU has reached a position.
    After(Position),
    /// Is reported when reached, and halts the stream until `resume` or `retry`.
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finished {
    pub stream: StreamId,
    pub op: Op,
    pub tag: u64,
    /// The span from `start` to `end` includes other contexts' slices.
    pub start: Nanos,
    pub end: Nanos,
}
