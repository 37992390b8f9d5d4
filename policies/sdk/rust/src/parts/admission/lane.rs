//! What one queue has held and running.

use std::collections::VecDeque;

use super::WHOLE_GPU;
use crate::{JobId, LaunchId, Nanos, QueueId};

#[derive(Clone, Copy)]
pub struct Entry {
    pub id: LaunchId,
    pub size: u64,
    pub duration: Nanos,
}

#[derive(Default)]
pub struct Lane {
    pub job: JobId,
    /// Each with the time at which it came.
    pub held: VecDeque<(Entry, Nanos)>,
    /// The running launches and their total duration, kept only where the depth is limited.
    pub in_flight: VecDeque<Entry>,
    pub in_flight_time: Nanos,
    /// The running launches that no later one is as large as. A queue runs one at a time, so it takes the first's size.
    pub largest: VecDeque<Entry>,
    /// Its entry in the line, while its first held launch could run.
    pub place: Option<(Nanos, LaunchId, QueueId)>,
    /// When it last began to run or finished something. It is kept up only while a launch is held.
    pub moved: Nanos,
    pub stuck: bool,
}

impl Lane {
    pub fn size(&self) -> u64 {
        self.largest.front().map_or(0, |entry| entry.size)
    }

    pub fn is_running(&self) -> bool {
        !self.largest.is_empty()
    }

    pub fn has_room(&self, depth: Option<Nanos>) -> bool {
        depth.is_none_or(|depth| self.in_flight.len() < 2 || self.in_flight_time < depth)
    }

    /// An overdue launch can overfill the GPU; the queues on it then drain before any kernel starts.
    pub fn fits(&self, size: u64, taken: u64) -> bool {
        size == 0 || taken + size.saturating_sub(self.size()) <= WHOLE_GPU
    }

    #[inline(always)]
    pub fn start(&mut self, entry: Entry, depth: Option<Nanos>) {
        match self.largest.back_mut() {
            Some(last) if last.size == entry.size => last.id = entry.id,
            _ => {
                while self.largest.pop_back_if(|last| last.size <= entry.size).is_some() {}
                self.largest.push_back(entry);
            }
        }
        if depth.is_some() {
            self.in_flight.push_back(entry);
            self.in_flight_time += entry.duration;
        }
    }

    pub fn finish(&mut self, through: LaunchId) {
        while let Some(entry) = self.in_flight.pop_front_if(|entry| entry.id <= through) {
            self.in_flight_time -= entry.duration;
        }
        while self.largest.pop_front_if(|entry| entry.id <= through).is_some() {}
        self.stuck = false;
    }

    pub fn load(&self) -> Load {
        Load { held: self.held.len(), running: self.is_running().into(), stuck: self.stuck.into(), size: self.size() }
    }
}

/// What a lane adds to its job, and the sum of that over a job's lanes.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// Launches.
    pub held: usize,
    /// Lanes, like `stuck`.
    pub running: usize,
    pub stuck: usize,
    pub size: u64,
}

impl Load {
    pub fn replace(&mut self, old: Self, new: Self) {
        self.held = self.held - old.held + new.held;
        self.running = self.running - old.running + new.running;
        self.stuck = self.stuck - old.stuck + new.stuck;
        self.size = self.size - old.size + new.size;
    }

    pub fn taken(&self) -> u64 {
        if self.stuck == 0 { self.size } else { 0 }
    }

    pub fn is_waiting(&self) -> bool {
        self.held > 0 && self.running == 0
    }
}
