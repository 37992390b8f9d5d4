//! Decides who is on the card. It does nothing, and sets no timer, while nobody lacks room.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cugate_sdk::parts::Alarms;
use cugate_sdk::*;

use crate::occupant::Occupant;

pub const IDLE: Setting =
    Setting::new("idle", "100ms", "A job that has had no work for this long makes way for an equal");
pub const MOVING: Setting =
    Setting::new("moving", "10%", "The most time that busy equals spend on moving, which sets their turns");

/// Why a job may make way, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    Idle,
    Lower,
    TurnOver,
    /// The other has waited for so long that it goes before any rank.
    Outwaited,
}

pub struct Rooms {
    idle: Nanos,
    moving: f64,
    min_share: f64,
    max_hold: Nanos,
    free: u64,
    occupants: BTreeMap<JobId, Occupant>,
    waiters: usize,
    alarm: Alarms,
}

impl Rooms {
    pub fn new(setup: &Setup, min_share: f64) -> Result<Self, String> {
        let (idle, moving) = (setup.duration("idle")?, setup.fraction("moving")?);
        if !(0.01..=0.5).contains(&moving) {
            return Err("moving: give from 1% to 50%".into());
        } else if idle < 10 * MILLISECOND {
            return Err("idle: a busy job pauses for less all the time; give 10ms or more".into());
        }
        residency::manage();
        let (max_hold, alarm) = (setup.max_hold, Alarms::default());
        Ok(Self { idle, moving, min_share, max_hold, free: 0, occupants: BTreeMap::new(), waiters: 0, alarm })
    }

    pub fn put(&mut self, job: &Job) {
        self.occupants.entry(job.id).or_insert_with(|| Occupant::new(host::now()));
        self.change(job.id, |occupant, _| (occupant.priority, occupant.weight) = (job.priority, job.weight));
    }

    pub fn remove(&mut self, job: JobId) {
        self.waiters -=
            usize::from(self.occupants.remove(&job).is_some_and(|occupant| occupant.waiting_since.is_some()));
        self.reconsider();
    }

    pub fn free(&self) -> u64 {
        self.free
    }

    pub fn set_free(&mut self, free: u64) {
        self.free = free;
        self.reconsider();
    }

    pub fn change(&mut self, job: JobId, change: impl FnOnce(&mut Occupant, Nanos)) {
        let Some(occupant) = self.occupants.get_mut(&job) else { return };
        self.waiters -= usize::from(occupant.waiting_since.is_some());
        change(occupant, host::now());
        self.waiters += usize::from(occupant.waiting_since.is_some());
        self.reconsider();
    }

    /// One event can make several hooks, so the decision waits for a timer.
    fn reconsider(&mut self) {
        self.alarm.set(0, (self.waiters > 0).then(host::now));
    }

    pub fn timer(&mut self, token: u32) {
        if !self.alarm.take(token).is_empty() && self.occupants.values().all(|occupant| occupant.moving.is_none()) {
            let next = self.decide(host::now());
            self.alarm.set(0, next);
        }
    }

    /// Serves the first waiter that can be served, or says when to look again.
    fn decide(&mut self, now: Nanos) -> Option<Nanos> {
        let mut line: Vec<_> =
            self.occupants.iter().filter_map(|(id, occupant)| Some((*id, occupant.waiting_since?))).collect();
        // Half of what the watchdog allows.
        let movable: u64 = self.occupants.values().map(|occupant| occupant.on_card + occupant.off_card).sum();
        let longest_wait = self.max_hold.saturating_mul(6).saturating_mul(movable.div_ceil(16 << 30).max(1));
        let overdue_at = |since: Nanos| since.saturating_add(longest_wait);
        line.sort_by_key(|&(id, since)| (overdue_at(since).min(now + 1), Reverse(self.occupants[&id].priority), since));
        let (mut free, mut next) = (self.free, None);
        for (place, &(id, since)) in line.iter().enumerate() {
            let (waiter, is_overdue) = (&self.occupants[&id], overdue_at(since) <= now);
            let need = waiter.need();
            let ahead = |other: JobId| line[..place].iter().any(|(waiting, _)| *waiting == other);
            let others = || self.occupants.iter().filter(|(other, it)| **other != id && it.on_card > 0);
            let movable = || others().filter(|(_, it)| it.stuck_until <= now);
            let chances: Vec<_> = movable()
                .filter(|(other, _)| !ahead(**other))
                .flat_map(|(other, holder)| self.grounds(holder, waiter, overdue_at(since)).map(move |it| (it, *other)))
                .collect();
            let victims = self.choose(&chances, now, need.saturating_sub(free));

            if need <= free && waiter.off_card == 0 {
                // Its allocation goes ahead by itself.
                free -= need;
            } else if let Some(victims) = victims {
                victims.iter().for_each(|victim| residency::evict(*victim));
                if victims.is_empty() {
                    residency::restore(id);
                }
                let share = if is_overdue { ((now - since) as f64 * self.min_share) as Nanos } else { 0 };
                self.occupants.entry(id).and_modify(|waiter| waiter.promised = share);
                return None;
            } else {
                let is_beyond_us = waiter.has_failed_to_fit() || others().any(|(_, it)| it.stuck_until > now);
                let is_hopeless = is_beyond_us && self.free + movable().map(|(_, it)| it.on_card).sum::<u64>() < need;
                let last_moment =
                    since.saturating_add(if waiter.is_swappable { longest_wait / 2 * 3 } else { self.max_hold });
                if is_hopeless || last_moment <= now || is_overdue && self.min_share == 0.0 {
                    residency::refuse(id);
                    return None;
                }
                let times = chances.iter().map(|((_, at), _)| *at).chain([overdue_at(since), last_moment]);
                next = times.filter(|at| *at > now).chain(next).min();
            }
        }
        next
    }

    /// From when the holder makes way for the waiter, on each ground that there is.
    fn grounds(
        &self,
        holder: &Occupant,
        waiter: &Occupant,
        overdue_at: Nanos,
    ) -> impl Iterator<Item = (Ground, Nanos)> {
        let exchange = holder.time_to_move(holder.on_card, true) + waiter.time_to_move(waiter.off_card, false);
        let favour = (f64::from(holder.weight) / f64::from(waiter.weight)).max(1.0);
        let turn = ((exchange as f64 * favour / self.moving) as Nanos).max(self.idle);
        let idle_from = match holder.waiting_since {
            // It can do nothing with what it has.
            Some(_) => Some(0),
            None if holder.priority <= waiter.priority => holder.idle_from(self.idle),
            None => holder.idle_from(if waiter.is_swappable { turn } else { turn.max(2 * self.max_hold) }),
        };
        // A job that cannot move never gives the room back, so it gets no turn.
        let (takes_turns, is_equal) = (waiter.is_swappable, holder.priority == waiter.priority);
        let outwaits = takes_turns && self.min_share > 0.0;
        let grounds = [
            (Ground::Idle, idle_from),
            (Ground::Lower, (holder.priority < waiter.priority).then_some(0)),
            (Ground::TurnOver, (takes_turns && is_equal).then(|| holder.arrived.saturating_add(turn))),
            (Ground::Outwaited, outwaits.then_some(overdue_at.max(holder.arrived + 2 * exchange))),
        ];
        let safe_until = holder.safe_until();
        grounds.into_iter().filter_map(move |(ground, at)| Some((ground, at?.max(safe_until))))
    }

    /// Jobs that can go now and together free this much, without any that is not needed.
    fn choose(&self, chances: &[((Ground, Nanos), JobId)], now: Nanos, lacking: u64) -> Option<Vec<JobId>> {
        let mut ready: Vec<_> = chances.iter().filter(|((_, at), _)| *at <= now).collect();
        ready.sort_by_key(|((ground, _), id)| (*ground, self.occupants[id].priority, self.occupants[id].last_active()));
        let (mut victims, mut freed) = (Vec::new(), 0);
        for (_, id) in ready {
            if freed < lacking && !victims.contains(id) {
                victims.push(*id);
                freed += self.occupants[id].on_card;
            }
        }
        let mut excess = freed.checked_sub(lacking)?;
        victims.reverse();
        victims.retain(|id| excess.checked_sub(self.occupants[id].on_card).map(|rest| excess = rest).is_none());
        Some(victims)
    }
}
