//! Strict priority on the GPU, and turns in its memory.

mod occupant;
mod rooms;
#[cfg(test)]
mod tests;

use cugate_sdk::parts::*;
use cugate_sdk::*;
use rooms::{IDLE, MOVING, Rooms};

struct Swap {
    rooms: Rooms,
}

impl Ranking for Swap {
    fn rank(&mut self, job: &JobState) -> Rank {
        job.priority.into()
    }

    fn gate_top(&mut self, _: &Jobs) -> bool {
        false
    }
}

impl Policy for Swap {
    const NAME: &str = "swap";
    const ABOUT: &str = "Ranks as priority does, and moves swappable jobs off the card when another lacks room";
    const SETTINGS: &[Setting] = &[IDLE, MOVING];

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { rooms: Rooms::new(setup, Tuning::read(setup)?.min_share)? })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        self.rooms.put(job);
    }

    fn job_left(&mut self, job: JobId) {
        self.rooms.remove(job);
    }

    fn job_busy(&mut self, job: JobId) {
        self.rooms.change(job, |occupant, now| occupant.set_busy(true, now));
    }

    fn job_idle(&mut self, job: JobId) {
        self.rooms.change(job, |occupant, now| occupant.set_busy(false, now));
    }

    fn timer(&mut self, token: u32) {
        self.rooms.timer(token);
    }

    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        if key == "request" {
            self.rooms.change(job, |occupant, now| occupant.set_in_request(value == "begin", now));
        }
    }

    fn card_changed(&mut self, free: u64) {
        self.rooms.set_free(free);
    }

    fn residency_changed(&mut self, job: JobId, on_card: u64, off_card: u64, _: u64) {
        self.rooms.change(job, |occupant, now| occupant.set_residency(on_card, off_card, now));
    }

    fn room_wanted(&mut self, job: JobId, bytes: u64) {
        self.rooms.change(job, |occupant, now| occupant.set_lack(bytes, now));
    }

    fn move_began(&mut self, job: JobId, out: bool) {
        self.rooms.change(job, |occupant, _| occupant.begin_move(out));
    }

    fn move_ended(&mut self, job: JobId, done: bool, took: Nanos) {
        let free = self.rooms.free();
        self.rooms.change(job, |occupant, now| occupant.end_move(done, took, free, now));
    }
}

export!(Ranked<Swap>);
