//! A client's open queues, kept so that a scheduler that it meets later can be told of them.

use cugate_ipc::message::Report;
use cugate_ipc::page::SLOTS;
use cugate_trace::Record;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Entry {
    pub number: u32,
    thread: u32,
    cuda_priority: i32,
    busy: bool,
}

impl Entry {
    pub fn record(self, client: u32) -> Record {
        Record::Queue { client, queue: self.number, cuda_priority: self.cuda_priority }
    }

    /// What tells a scheduler of this queue. `traced` is its record, if the scheduler keeps a trace.
    pub fn announcement(self, traced: Option<Report>) -> impl Iterator<Item = Report> {
        let Self { number, thread, cuda_priority, busy } = self;
        let opened = Report::QueueOpened { queue: number, thread, cuda_priority };
        [opened].into_iter().chain(traced).chain(busy.then_some(Report::Busy(number)))
    }
}

/// Each queue has a number whose slot in the page no other has.
#[derive(Default)]
pub struct Roster {
    by_slot: FxHashMap<u32, Entry>,
    last_number: u32,
    busy: usize,
}

fn slot(number: u32) -> u32 {
    number % SLOTS as u32
}

impl Roster {
    /// Gives nothing if all slots are taken.
    pub fn add(&mut self, thread: u32, cuda_priority: i32) -> Option<Entry> {
        let mut numbers = (1..=SLOTS as u32).map(|step| self.last_number.wrapping_add(step));
        let number = numbers.find(|number| !self.by_slot.contains_key(&slot(*number)))?;
        self.last_number = number;
        Some(*self.by_slot.entry(slot(number)).or_insert(Entry { number, thread, cuda_priority, busy: false }))
    }

    pub fn remove(&mut self, number: u32) {
        self.set_busy(number, false);
        self.by_slot.remove(&slot(number));
    }

    pub fn set_busy(&mut self, number: u32, busy: bool) {
        if let Some(entry) = self.by_slot.get_mut(&slot(number)) {
            self.busy = self.busy + usize::from(busy) - usize::from(std::mem::replace(&mut entry.busy, busy));
        }
    }

    pub fn any_busy(&self) -> bool {
        self.busy > 0
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.by_slot.values().copied()
    }
}
