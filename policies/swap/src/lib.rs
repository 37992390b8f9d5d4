//! Strict priority on the GPU, and turns in its memory.

mod rooms;
mod tenant;
#[cfg(test)]
mod tests;

use cugate_sdk::*;
use policy_common::{LINGER, MIN_SHARE, MPS_TURN, Members, PERIOD, Ranks, TURN, Tuning, WELL_USED};
use rooms::{IDLE, MOVING, Rooms};

struct Swap {
    ranks: Ranks,
    rooms: Rooms,
}

impl Policy for Swap {
    const NAME: &str = "swap";
    const ABOUT: &str = "Ranks as priority does, and moves swappable jobs off the card when another lacks room";
    const SETTINGS: &[Setting] = &[IDLE, MOVING, TURN, MPS_TURN, WELL_USED, LINGER, MIN_SHARE, PERIOD];

    fn new(setup: &Setup) -> Result<Self, String> {
        let tuning = Tuning::read(setup)?;
        Ok(Self { ranks: Ranks::new(setup, Members::Jobs, tuning), rooms: Rooms::new(setup, tuning.min_share)? })
    }

    fn job_joined(&mut self, job: &Job) {
        self.job_changed(job);
    }

    fn job_changed(&mut self, job: &Job) {
        self.ranks.put(job.id, job.priority.into(), job.weight);
        self.rooms.put(job);
    }

    fn job_left(&mut self, job: JobId) {
        self.ranks.remove(job);
        self.rooms.remove(job);
    }

    fn client_joined(&mut self, _: &Client) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn client_left(&mut self, _: JobId, _: ClientId) {
        self.ranks.set_under_mps(sharing::under_mps());
    }

    fn job_busy(&mut self, job: JobId) {
        self.ranks.set_busy(job, true);
        self.rooms.change(job, |tenant, now| tenant.set_busy(true, now));
    }

    fn job_idle(&mut self, job: JobId) {
        self.ranks.set_busy(job, false);
        self.rooms.change(job, |tenant, now| tenant.set_busy(false, now));
    }

    fn completed(&mut self, work: &Work) {
        self.ranks.charge(work.job, work.gpu_time, work.launches);
    }

    fn timer(&mut self, token: u32) {
        self.ranks.timer(token);
        self.rooms.timer(token);
    }

    fn hint(&mut self, job: JobId, key: &str, value: &str) {
        self.ranks.hint(job, key, value);
        if key == "request" {
            self.rooms.change(job, |tenant, now| tenant.set_in_request(value == "begin", now));
        }
    }

    fn card_changed(&mut self, free: u64) {
        self.rooms.set_free(free);
    }

    fn residency_changed(&mut self, job: JobId, on_card: u64, off_card: u64, _: u64) {
        self.rooms.change(job, |tenant, now| tenant.set_residency(on_card, off_card, now));
    }

    fn room_wanted(&mut self, job: JobId, bytes: u64) {
        self.rooms.change(job, |tenant, now| tenant.set_lack(bytes, now));
    }

    fn move_began(&mut self, job: JobId, out: bool) {
        self.rooms.change(job, |tenant, _| tenant.begin_move(out));
    }

    fn move_ended(&mut self, job: JobId, done: bool, took: Nanos) {
        let free = self.rooms.free();
        self.rooms.change(job, |tenant, now| tenant.end_move(done, took, free, now));
    }
}

export!(Swap);
