//! Jobs that lack room on the card: what the policy is told, when a wait ends without it, and each client's terms.

use super::Scheduler;
use crate::event::Decision;
use crate::policy::Hook;
use crate::residency::{Direction, Footprint};
use crate::stay::Whereabouts;
use crate::types::*;
use crate::units::show_duration;
use crate::world::sorted;

/// For how long a lack must look hopeless before it is refused, since other clients' reports may be on their way. It is
/// the first where no other job is swappable.
const DOUBT: [Nanos; 2] = [5 * MILLISECOND, 100 * MILLISECOND];
/// The driver frees a process's memory some time after its connection has ended.
const TEARDOWN: Nanos = 2 * SECOND;
/// For how long host memory is kept after everything is back, since setting it up takes ten times as long as a move.
const KEPT_WARM: Nanos = 60 * SECOND;

/// What could leave the card, how many jobs are swappable, and how long one may therefore have to wait.
#[derive(Clone, Copy)]
struct Supply {
    reclaimable: u64,
    swappable: usize,
    patience: Nanos,
    /// No memory is on its way, so these figures and the free memory agree.
    is_settled: bool,
}

impl Scheduler {
    /// It visits every job, so it runs only after something about memory has changed.
    pub(super) fn review_card(&mut self) {
        self.world.card.review_at = None;
        let jobs = sorted(&self.world.jobs);
        for &job in &jobs {
            self.tell_whereabouts(job);
            self.conclude_move(job);
            self.obey_hand(job);
            self.tell_lack(job);
        }
        let told = || self.world.jobs.values().filter_map(|job| job.stay.told);
        let all: Footprint = self.world.clients.values().filter_map(|client| client.lodger.footprint).sum();
        let is_settled = self.world.moves == 0 && self.world.clients.values().all(|client| !client.lodger.returning);
        let supply = Supply {
            is_settled,
            patience: self.rules.longest_wait_for_room(all.movable()),
            reclaimable: told().map(|told| told.on_card).sum(),
            swappable: told().count(),
        };
        jobs.iter().for_each(|&job| self.end_vain_wait(job, supply));
        self.publish_terms(&jobs, supply, all);
    }

    fn review_by(&mut self, at: Nanos) {
        let card = &mut self.world.card;
        card.review_at = Some(card.review_at.map_or(at, |due| due.min(at)));
    }

    fn tell_whereabouts(&mut self, id: JobId) {
        let (now, footprint, job) = (self.world.now, self.world.footprint(id), self.world.job(id));
        let Some(Footprint { on_card, off_card, .. }) = footprint.or(job.stay.told.map(|_| Footprint::default()))
        else {
            return;
        };
        if on_card > 0 && job.stay.told.is_some_and(|told| told.off_card > off_card) {
            job.stay.history.note_arrival(now);
        }
        let (on_card, memory) = (if job.exempt { 0 } else { on_card }, job.memory.max(on_card + off_card));
        let whereabouts = Whereabouts { on_card, off_card, fixed: memory - on_card - off_card };
        if job.stay.told.replace(whereabouts) != Some(whereabouts) {
            self.tell(Hook::ResidencyChanged { job: id, on_card, off_card, fixed: whereabouts.fixed });
        }
    }

    fn obey_hand(&mut self, id: JobId) {
        let stay = &mut self.world.job(id).stay;
        if let Some(direction) = stay.by_hand.take_if(|_| stay.moving.is_none()) {
            stay.parked = direction == Direction::Out;
            self.begin_move(id, direction);
        }
        let stay = &mut self.world.job(id).stay;
        stay.parked &= stay.moving.is_some() || stay.told.is_some_and(|told| told.off_card > 0);
    }

    fn tell_lack(&mut self, id: JobId) {
        let (world, job) = (&self.world, &self.world.jobs[&id]);
        let wants = job.clients.iter().filter_map(|client| world.clients[client].lodger.wants).max();
        let absent = job.stay.told.filter(|_| !job.stay.parked).map_or(0, |told| told.off_card);
        let lacks = wants.filter(|_| world.card.managed && !job.exempt).map_or(0, |more| more + absent);
        let (now, stay) = (world.now, &mut self.world.job(id).stay);
        if stay.lacks == 0 && lacks > 0 {
            stay.history.judge_return(now, stay.moving.is_some());
        }
        stay.lacks_since = (lacks > 0).then(|| stay.lacks_since.unwrap_or(now));
        if std::mem::replace(&mut stay.lacks, lacks) != lacks {
            self.tell(Hook::RoomWanted(id, lacks));
        }
    }

    fn end_vain_wait(&mut self, id: JobId, supply: Supply) {
        let now = self.world.now;
        let (free, departure) = (self.world.card.free.unwrap_or(0), self.world.card.last_departure);
        let stay = &mut self.world.job(id).stay;
        let longest = supply.patience.max(if stay.lacks > 0 { stay.patience } else { 0 });
        stay.patience = longest;
        let own = stay.told.map_or(0, |told| told.on_card);
        let is_hopeless = supply.is_settled && stay.lacks > free + supply.reclaimable - own;
        stay.hopeless_since = is_hopeless.then(|| stay.hopeless_since.unwrap_or(now));
        let doubt = DOUBT[usize::from(supply.swappable > usize::from(stay.told.is_some()))];
        let torn_down = |since: Nanos| departure.map_or(0, |at| at.min(since) + TEARDOWN);
        let refusal = stay.hopeless_since.map(|since| (since + doubt).max(torn_down(since)));
        let overdue = stay.lacks_since.map(|since| since.saturating_add(longest));

        if stay.history.is_thrashing() {
            stay.history.pardon();
            self.overrule(id, "kept evicting it before it could use the card".into());
        } else if refusal.is_some_and(|at| at <= now) || overdue.is_some_and(|at| at <= now && is_hopeless) {
            self.refuse_room(id);
        } else if overdue.is_some_and(|at| at <= now) {
            self.overrule(id, format!("kept it waiting for room on the card for {}", show_duration(longest)));
        } else {
            refusal.into_iter().chain(overdue).for_each(|at| self.review_by(at));
        }
    }

    /// Ends the waits of a job's threads. False if it has none.
    pub(super) fn refuse_room(&mut self, id: JobId) -> bool {
        let Some(job) = self.world.jobs.get(&id).filter(|job| job.stay.lacks > 0) else { return false };
        for client in job.clients.clone() {
            let lodger = &mut self.world.client(client).lodger;
            lodger.terms.refusals = lodger.terms.refusals.wrapping_add(lodger.wants.take().is_some().into());
        }
        self.world.card.changed = true;
        true
    }

    fn publish_terms(&mut self, jobs: &[JobId], supply: Supply, all: Footprint) {
        let world = &mut self.world;
        if std::mem::replace(&mut world.card.contended, all.off_card > 0) {
            world.card.keeps_until = world.now + KEPT_WARM;
        }
        let keeps = world.now < world.card.keeps_until || world.card.contended;
        let keeps = keeps && all.movable() <= self.rules.swap_space;
        let swappable = world.clients.values().filter(|client| client.lodger.footprint.is_some()).count().max(1);
        let bound = Some(self.rules.swap_space).filter(|space| *space != u64::MAX);
        let share = bound.map(|space| space.saturating_sub(all.off_card) / swappable as u64);
        // A job that was pushed out will want to push out another.
        let mut tenancies = world.jobs.values().map(|job| &job.stay);
        let rivalry = tenancies.any(|stay| !stay.parked && stay.told.is_some_and(|told| told.off_card > 0));
        let mut moves = world.jobs.values().filter_map(|job| job.stay.moving);
        let clearing = moves.any(|moving| moving.direction == Direction::Out);
        for job in jobs.iter().map(|id| &world.jobs[id]) {
            let waits = world.card.managed && !job.exempt;
            let others = supply.reclaimable - job.stay.told.map_or(0, |told| told.on_card);
            for id in &job.clients {
                let Some(lodger) = world.clients.get_mut(id).map(|client| &mut client.lodger) else { continue };
                let terms = &mut lodger.terms;
                (terms.waits, terms.parked) = (waits, job.stay.parked);
                terms.clearing = clearing && lodger.wants.is_some();
                terms.patience = if waits { job.stay.patience } else { 0 };
                if let Some(footprint) = lodger.footprint {
                    (terms.prepares, terms.reclaimable) = (keeps && rivalry && waits, if waits { others } else { 0 });
                    terms.is_swappable = true;
                    // It may have been let onto a card that it does not fit, so it must be able to finish without us.
                    if world.card.managed || terms.overflow > 0 || footprint.off_card > 0 {
                        terms.overflow = share.map_or(u64::MAX, |share| footprint.off_card + share);
                    }
                    if !lodger.moving {
                        terms.host_room = if keeps { self.rules.host_room(footprint) } else { footprint.off_card };
                    }
                }
                if std::mem::replace(&mut lodger.published, *terms) != *terms {
                    world.decisions.push(Decision::Terms { client: *id, terms: *terms });
                }
            }
        }
        if keeps && !world.card.contended {
            self.review_by(self.world.card.keeps_until);
        }
    }
}
