//! Moves of a job's memory: ordering them, and following them to their end.

use super::Scheduler;
use crate::event::Notice;
use crate::policy::Hook;
use crate::residency::{Direction, Footprint, Lodging, Moved, Obstacle};
use crate::types::*;

const LONGEST_MOVE: Nanos = 3600 * SECOND;

impl Scheduler {
    pub(super) fn lodge(&mut self, id: ClientId, Lodging { footprint, wants, refusals, returning, free }: Lodging) {
        let lodger = &mut self.world.client(id).lodger;
        lodger.footprint = footprint.map(|Footprint { on_card, off_card, host }| Footprint {
            on_card: on_card.min(MOST_BYTES),
            off_card: off_card.min(MOST_BYTES),
            host: host.min(MOST_BYTES),
        });
        lodger.wants = wants.filter(|_| refusals == lodger.terms.refusals).map(|bytes| bytes.min(MOST_BYTES));
        lodger.returning = returning;
        let card = &mut self.world.card;
        (card.in_use, card.changed) = (true, true);
        if let Some(free) = free.map(|free| free.min(MOST_BYTES))
            && card.free.replace(free) != Some(free)
        {
            self.tell(Hook::CardChanged(free));
        }
    }

    /// The policy's request. False means that it is ignored.
    pub(super) fn move_for_policy(&mut self, id: JobId, direction: Direction) -> bool {
        let Some(job) = self.world.jobs.get(&id) else { return false };
        let is_barred = match direction {
            Direction::Out => job.exempt || job.stay.history.is_thrashing(),
            Direction::In => job.stay.parked,
        };
        if is_barred || !self.begin_move(id, direction) {
            return false;
        }
        if direction == Direction::Out {
            let needed = self.world.jobs.iter().any(|(other, job)| *other != id && job.stay.lacks > 0);
            let now = self.world.now;
            self.world.job(id).stay.history.judge_eviction(now, needed);
        }
        true
    }

    /// False if the job is moving already, or has nothing to move that way.
    pub(super) fn begin_move(&mut self, id: JobId, direction: Direction) -> bool {
        let to_move = |footprint: Footprint| match direction {
            Direction::Out => footprint.on_card > 0,
            Direction::In => footprint.off_card > 0,
        };
        let world = &mut self.world;
        let mut movers: Vec<_> = world.jobs[&id].clients.iter().copied().collect();
        movers.retain(|client| world.clients[client].lodger.footprint.is_some_and(to_move));
        if movers.is_empty() || world.job(id).stay.moving.is_some() {
            return false;
        }
        // The clients find out that they have too little room, and refuse as they do for any other lack.
        let fits = direction == Direction::In || world.host_claims(id) <= self.rules.swap_space;
        for client in movers {
            let lodger = &mut world.client(client).lodger;
            let footprint = lodger.footprint.unwrap_or_default();
            lodger.moving = true;
            (lodger.terms.order, lodger.terms.direction) = (lodger.terms.order.wrapping_add(1).max(1), direction);
            if direction == Direction::Out {
                lodger.terms.host_room = if fits { self.rules.host_room(footprint) } else { footprint.off_card };
            }
        }
        world.set_moving(id, Some(Moved { direction, ..Moved::default() }));
        self.tell(Hook::MoveBegan { job: id, out: direction == Direction::Out });
        true
    }

    pub(super) fn moved(&mut self, id: ClientId, part: Moved) {
        let part = Moved { bytes: part.bytes.min(MOST_BYTES), took: part.took.min(LONGEST_MOVE), ..part };
        let (now, state) = (self.world.now, self.world.client(id));
        let is_answer = state.lodger.moving && part.order == state.lodger.terms.order;
        state.lodger.moving &= !is_answer;
        let job = state.client.job;
        let stay = &mut self.world.job(job).stay;
        if let Some(whole) = stay.moving.as_mut().filter(|_| is_answer) {
            (whole.bytes, whole.took) = (whole.bytes + part.bytes, whole.took.max(part.took));
            whole.obstacle = whole.obstacle.or(part.obstacle);
        } else if part.order == 0 {
            stay.history.add(now, part);
        }
        self.world.card.changed = true;
    }

    /// Ends the job's move once each of its clients has answered or left.
    pub(super) fn conclude_move(&mut self, id: JobId) {
        let (now, job) = (self.world.now, &self.world.jobs[&id]);
        let is_over = job.clients.iter().all(|client| !self.world.clients[client].lodger.moving);
        let Some(whole) = job.stay.moving.filter(|_| is_over) else { return };
        self.world.set_moving(id, None);
        let job = self.world.job(id);

        let (news, name) = (job.stay.history.add(now, whole), job.job.attributes.name.clone());
        if let Some(obstacle) =
            news.filter(|obstacle| whole.direction == Direction::Out && *obstacle != Obstacle::Exiting)
        {
            self.notify(Notice::NotEvicted { job: id, name, obstacle });
        }
        self.tell(Hook::MoveEnded { job: id, done: whole.obstacle.is_none(), took: whole.took });
    }
}

impl Rules {
    /// What a client may have while all of it is to fit on the host. Without a bound it may have grown meanwhile.
    pub(super) fn host_room(&self, footprint: Footprint) -> u64 {
        if self.swap_space == u64::MAX { u64::MAX } else { footprint.movable() }
    }
}
