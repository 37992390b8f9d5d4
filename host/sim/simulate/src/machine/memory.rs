//! Device memory: each process takes all of its own at its start, and a swappable one moves it as a whole.

use cugate_core::residency::{Direction, EXCUSED, Footprint, Lodging, Moved, Obstacle, Terms};
use cugate_core::*;
use cugate_trace::{Record, Refuser};

use super::{Due, Machine, REACTION, id};

/// How much longer work takes from host memory.
const FROM_HOST: Nanos = 40;

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    /// It has yet to allocate.
    #[default]
    Nowhere,
    Card,
    Host,
}

#[derive(Default)]
pub struct Memory {
    bytes: u64,
    swappable: bool,
    place: Place,
    terms: Terms,
    wants: bool,
    excused_until: Nanos,
    /// The move under way, and when it began.
    moving: Option<(Moved, Nanos)>,
    is_copying: bool,
    /// Its part in what the machine has as taken.
    counted: u64,
}

impl Memory {
    pub fn new(bytes: u64, swappable: bool) -> Self {
        Self { bytes, swappable, ..Self::default() }
    }

    /// Whether it is the memory that keeps the threads waiting.
    pub fn holds_threads(&self) -> bool {
        self.moving.is_some() || self.wants
    }

    pub fn slowdown(&self) -> Nanos {
        if self.place == Place::Host { FROM_HOST } else { 1 }
    }

    /// What it takes of the card. A move needs its room from its start to its end.
    fn taken(&self) -> u64 {
        if self.place == Place::Card || self.is_copying { self.bytes } else { 0 }
    }
}

impl Machine<'_, '_> {
    fn free(&self) -> u64 {
        self.scenario.gpu.memory.saturating_sub(self.taken)
    }

    /// Call whenever what the process takes of the card may have changed.
    pub(super) fn recount(&mut self, index: usize) {
        let process = &mut self.processes[index];
        let taken = if process.gone { 0 } else { process.memory.taken() };
        self.taken = self.taken + taken - std::mem::replace(&mut process.memory.counted, taken);
    }

    fn report_lodging(&mut self, index: usize) {
        let (free, memory) = (Some(self.free()), &self.processes[index].memory);
        let at = |place| if memory.place == place { memory.bytes } else { 0 };
        let footprint = Footprint { on_card: at(Place::Card), off_card: at(Place::Host), host: at(Place::Host) };
        let (footprint, wants) = (memory.swappable.then_some(footprint), memory.wants.then(|| at(Place::Nowhere)));
        let (refusals, returning) = (memory.terms.refusals, memory.moving.is_some_and(|(moved, _)| moved.order == 0));
        self.tell(Event::Lodging(id(index), Lodging { footprint, wants, refusals, returning, free }));
    }

    fn settle_at(&mut self, index: usize, place: Place) {
        let memory = &mut self.processes[index].memory;
        (memory.place, memory.wants) = (place, false);
        let [on_card, off_card] = [Place::Card, Place::Host].map(|at| if place == at { memory.bytes } else { 0 });
        if memory.swappable {
            self.record(|machine| Record::Residency { client: id(index), at: machine.now(), on_card, off_card });
        }
        self.recount(index);
        self.report_lodging(index);
    }

    /// The process has joined. It launches only once it knows its mode, and has its memory.
    pub(super) fn start(&mut self, index: usize) {
        if self.processes[index].memory.bytes == 0 {
            return self.start_threads(index, REACTION);
        }
        self.report_lodging(index);
        self.schedule(self.now() + REACTION, Due::Allocate(index));
    }

    fn start_threads(&mut self, index: usize, delay: Nanos) {
        self.processes[index].threads.clone().for_each(|thread| self.next_request(thread, delay));
    }

    /// `may_wait` unless the policy has refused it.
    pub(super) fn allocate(&mut self, index: usize, may_wait: bool) {
        let (free, process) = (self.free(), &mut self.processes[index]);
        let (memory, job) = (&mut process.memory, process.job);
        if process.gone || memory.place != Place::Nowhere {
            return;
        }
        let bytes = memory.bytes;
        if bytes <= free {
            self.record(|it| Record::Memory { client: id(index), at: it.now(), bytes });
            self.tell(Event::Memory { client: id(index), bytes });
            self.settle_at(index, Place::Card);
            self.start_threads(index, 0);
        } else if may_wait && memory.terms.waits {
            memory.wants = true;
            self.report_lodging(index);
        } else {
            self.record(|it| Record::Refused { client: id(index), at: it.now(), bytes, by: Refuser::Card });
            self.run_out_of_memory(job);
        }
    }

    /// Those who wait find out what is free.
    pub(super) fn room_changed(&mut self) {
        for index in 0..self.processes.len() {
            match &self.processes[index] {
                process if process.gone || !process.memory.wants => {}
                process if process.memory.place == Place::Nowhere => self.allocate(index, true),
                _ => self.report_lodging(index),
            }
        }
    }

    /// Whether a thread may launch now. Otherwise it is retried when that may have changed.
    pub(super) fn is_resident(&mut self, index: usize) -> bool {
        let (now, memory) = (self.now(), &mut self.processes[index].memory);
        if memory.holds_threads() || memory.place != Place::Host || now < memory.excused_until {
            return !memory.holds_threads();
        } else if memory.terms.waits {
            memory.wants = true;
            self.report_lodging(index);
        } else {
            self.help_itself(index);
        }
        !self.processes[index].memory.holds_threads()
    }

    fn help_itself(&mut self, index: usize) {
        let (now, free, memory) = (self.now(), self.free(), &mut self.processes[index].memory);
        (memory.wants, memory.excused_until) = (false, now + EXCUSED);
        if memory.bytes <= free && memory.moving.is_none() {
            self.begin_move(index, 0, Direction::In);
        }
        self.report_lodging(index);
    }

    pub(super) fn set_terms(&mut self, index: usize, terms: Terms) {
        let process = &mut self.processes[index];
        let (before, memory) = (std::mem::replace(&mut process.memory.terms, terms), &process.memory);
        if process.gone {
            return;
        } else if memory.wants && (terms.refusals != before.refusals || !terms.waits) {
            match memory.place {
                Place::Nowhere => return self.allocate(index, false),
                _ => self.help_itself(index),
            }
            self.retry_all(index);
        }
        if terms.order != before.order {
            self.begin_move(index, terms.order, terms.direction);
        }
    }

    fn begin_move(&mut self, index: usize, order: u32, direction: Direction) {
        let (now, memory) = (self.now(), &mut self.processes[index].memory);
        match &mut memory.moving {
            Some((own, _)) => own.order = order,
            None => memory.moving = Some((Moved { order, direction, ..Moved::default() }, now)),
        }
        self.copy_if_drained(index);
    }

    /// Call whenever some of the process's work has finished.
    pub(super) fn copy_if_drained(&mut self, index: usize) {
        let (now, process) = (self.now(), &self.processes[index]);
        if process.memory.moving.is_none() || process.memory.is_copying || !self.is_at_rest(index) {
            return;
        }
        let (free, memory) = (self.free(), &mut self.processes[index].memory);
        let Some((moved, _)) = &mut memory.moving else { return };
        moved.obstacle = match moved.direction {
            Direction::Out => (memory.bytes > memory.terms.host_room).then_some(Obstacle::SwapSpace),
            Direction::In => (memory.bytes > free).then_some(Obstacle::CardFull { needed: memory.bytes, free }),
        };
        memory.is_copying = moved.obstacle.is_none();
        moved.bytes = if memory.is_copying { memory.bytes } else { 0 };
        let time = moved.bytes as f64 / self.scenario.move_rate as f64 * SECOND as f64;
        self.recount(index);
        self.schedule(now + time as Nanos, Due::Moved(index));
    }

    pub(super) fn end_move(&mut self, index: usize) {
        let (now, process) = (self.now(), &mut self.processes[index]);
        let Some((moved, start)) = process.memory.moving.take().filter(|_| !process.gone) else { return };
        let (Moved { direction, bytes, obstacle, .. }, took) = (moved, now - start);
        if std::mem::take(&mut process.memory.is_copying) {
            process.memory.excused_until = 0;
            self.outcome.moves += 1;
            self.outcome.moving_ns += took;
            self.settle_at(index, if direction == Direction::In { Place::Card } else { Place::Host });
        }
        let refusal = obstacle.map(|obstacle| obstacle.to_string());
        self.record(|_| Record::Move { client: id(index), start, duration: took, direction, bytes, refusal });
        self.report_lodging(index);
        self.tell(Event::Moved(id(index), Moved { took, ..moved }));
        self.forgive_stalls(index);
        self.retry_all(index);
        self.room_changed();
    }
}
