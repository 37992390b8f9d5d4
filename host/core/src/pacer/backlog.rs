//! The launches of a queue that have not been seen to finish, and the markers among them.

use std::collections::VecDeque;

use crate::types::{MICROSECOND, Nanos, Ticket};

const UNMEASURED: Nanos = 100 * MICROSECOND;

/// What a launch counts for. Its estimate is zero until it has been measured.
#[inline]
pub fn weight(estimate: Nanos) -> Nanos {
    if estimate == 0 { UNMEASURED } else { estimate }
}

/// Counts a queue's launches. Position `n` is reached when the first `n` have finished.
pub type Position = u64;

/// One call to the driver, after it has returned.
pub struct Launched<D> {
    /// False if the driver refused it.
    pub accepted: bool,
    pub estimate: Nanos,
    /// Zero unless the scheduler was asked.
    pub ticket: Ticket,
    /// What the owner wants back when it has finished. Without any, the launch is only added to sums.
    pub detail: Option<D>,
}

/// Consecutive launches that finish together: one with a detail, or any number without.
#[derive(Debug)]
pub struct Batch<D> {
    /// The sum of the estimates, which the owner may correct once the batch has finished.
    pub gpu_time: Nanos,
    pub detail: Option<D>,
    pub(super) launches: u32,
    pub(super) ticket: Ticket,
    weight: Nanos,
    end: Position,
}

impl<D> Batch<D> {
    fn empty(end: Position) -> Self {
        Self { gpu_time: 0, detail: None, launches: 0, ticket: 0, weight: 0, end }
    }
}

#[must_use = "the queue stays busy until this is settled"]
pub struct Finished<D, M> {
    pub batches: Vec<Batch<D>>,
    /// They are free for another use.
    pub markers: Vec<M>,
    /// How long this work seems to have waited for a throttled thread. Its estimate should not learn that.
    pub stalled: Nanos,
}

/// A copy of what can be asked about, so that the GPU is asked without the queue being locked.
pub struct Look<M> {
    markers: Vec<(Position, M)>,
    finished: Position,
    end: Position,
    tail: bool,
    overdue: bool,
}

impl<M: Copy> Look<M> {
    pub fn has_questions(&self) -> bool {
        !self.markers.is_empty() || self.tail && self.finished < self.end
    }

    pub fn end(&self) -> Position {
        self.end
    }

    /// Asks as little as it can. `is_drained` gives nothing if the stream itself cannot be asked.
    pub fn reached(&self, mut is_done: impl FnMut(M) -> bool, is_drained: impl FnOnce() -> Option<bool>) -> Position {
        // The newest is asked first. Where launching is the bottleneck it is done, and one question is enough.
        let done = match self.markers.split_last() {
            Some(((_, newest), older)) if !is_done(*newest) => older.partition_point(|(_, marker)| is_done(*marker)),
            _ => self.markers.len(),
        };
        let reached = self.markers[..done].last().map_or(self.finished, |(position, _)| *position);
        let asks_stream = self.tail && done == self.markers.len() && reached < self.end;
        if asks_stream && is_drained().unwrap_or(self.overdue) { self.end } else { reached }
    }

    /// For when nothing may be asked: work is presumed to take as long as it usually does.
    pub fn presumed(&self) -> Position {
        if self.overdue { self.end } else { self.finished }
    }
}

pub struct Backlog<D, M> {
    /// Collects launches until somebody needs a position. Its end is that of the queue.
    growing: Batch<D>,
    /// The sum of all batches' weights.
    weight: Nanos,
    finished: Position,
    batches: VecDeque<Batch<D>>,
    /// Each shows its position to be reached.
    markers: VecDeque<(Position, M)>,
}

impl<D, M: Copy> Backlog<D, M> {
    pub fn new() -> Self {
        Self { growing: Batch::empty(0), weight: 0, finished: 0, batches: VecDeque::new(), markers: VecDeque::new() }
    }

    pub fn finished(&self) -> Position {
        self.finished
    }

    pub fn end(&self) -> Position {
        self.growing.end
    }

    pub fn len(&self) -> u64 {
        self.end() - self.finished
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn weight(&self) -> Nanos {
        self.weight
    }

    pub fn has_markers(&self) -> bool {
        !self.markers.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, Launched { accepted, estimate, ticket, detail }: Launched<D>) {
        if detail.is_some() {
            self.checkpoint();
        }
        let batch = &mut self.growing;
        batch.end += 1;
        batch.ticket = batch.ticket.max(ticket);
        if accepted {
            batch.launches += 1;
            batch.gpu_time += estimate;
            batch.weight += weight(estimate);
            self.weight += weight(estimate);
        }
        if detail.is_some() {
            batch.detail = detail;
            self.checkpoint();
        }
    }

    /// Ends the growing batch, since only the end of a batch can be reached.
    pub fn checkpoint(&mut self) -> Position {
        let end = self.end();
        if end > self.batches.back().map_or(self.finished, |batch| batch.end) {
            self.batches.push_back(std::mem::replace(&mut self.growing, Batch::empty(end)));
        }
        end
    }

    /// Gives the marker back if it can show nothing new.
    pub fn mark(&mut self, position: Position, marker: M) -> Option<M> {
        if position <= self.markers.back().map_or(self.finished, |(last, _)| *last) {
            return Some(marker);
        }
        self.markers.push_back((position, marker));
        None
    }

    /// The estimated length of the work up to the first marker, or of all of it.
    pub fn time_to_marker(&self) -> Nanos {
        let until = self.markers.front().map_or(Position::MAX, |(position, _)| *position);
        let batches = self.batches.iter().chain([&self.growing]);
        batches.take_while(|batch| batch.end <= until).map(|batch| batch.gpu_time).sum()
    }

    pub fn look(&mut self, tail: bool, overdue: bool) -> Look<M> {
        let (end, markers) = (self.checkpoint(), self.markers.iter().copied().collect());
        Look { markers, finished: self.finished, end, tail, overdue }
    }

    pub fn take(&mut self, position: Position) -> Finished<D, M> {
        let batches: Vec<_> = std::iter::from_fn(|| self.batches.pop_front_if(|batch| batch.end <= position)).collect();
        self.finished = batches.last().map_or(self.finished, |batch| batch.end);
        self.weight -= batches.iter().map(|batch| batch.weight).sum::<Nanos>();
        let markers = std::iter::from_fn(|| self.markers.pop_front_if(|(marked, _)| *marked <= self.finished));
        Finished { batches, markers: markers.map(|(_, marker)| marker).collect(), stalled: 0 }
    }
}
