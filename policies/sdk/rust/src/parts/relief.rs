//! The minimum share of starved classes. It comes in one piece a period, so that few of a server's replies feel it.

use std::collections::BTreeSet;

use super::Rank;
use crate::{MILLISECOND, Nanos};

/// How long a class keeps its piece without work: enough for the pause between a trainer's steps.
const IDLE_GRACE: Nanos = 2 * MILLISECOND;

/// What one class has had in this period.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub used: Nanos,
    kept: Nanos,
    /// The sum of `kept` over the periods before this one.
    kept_before: Nanos,
    kept_since: Option<Nanos>,
    relieved_at: Nanos,
}

impl Account {
    /// A new class joins the back of the line for a piece, or a stream of them would take every one.
    pub fn new(now: Nanos) -> Self {
        Self { relieved_at: now, ..Self::default() }
    }

    /// Says whether the class now has work that is kept back.
    pub fn set_kept(&mut self, kept: bool, now: Nanos) {
        self.kept += self.kept_since.map_or(0, |since| now - since);
        self.kept_since = kept.then_some(now);
    }

    /// How long the class has been kept back, in all periods.
    pub fn kept_in_all(&self, now: Nanos) -> Nanos {
        self.kept_before + self.kept + self.kept_since.map_or(0, |since| now - since)
    }

    fn reset(&mut self, now: Nanos) {
        *self = Self {
            used: 0,
            kept: 0,
            kept_before: self.kept_in_all(now),
            kept_since: self.kept_since.map(|_| now),
            ..*self
        };
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Watching {
        until: Nanos,
    },
    /// The piece begins when higher work next ends, so that it delays one reply and not two.
    Pending {
        rank: Rank,
        owed: Nanos,
        until: Nanos,
    },
    Relieving {
        rank: Rank,
        until: Nanos,
        idle_since: Option<Nanos>,
    },
}

pub struct Relief {
    piece: Nanos,
    watch: Nanos,
    phase: Phase,
}

impl Relief {
    pub fn new(share: f64, period: Nanos) -> Self {
        let piece = (period as f64 * share) as Nanos;
        Self { piece, watch: period.saturating_sub(piece), phase: Phase::Idle }
    }

    /// The class that has the GPU now, whatever its rank.
    pub fn rank(&self) -> Option<Rank> {
        if let Phase::Relieving { rank, .. } = self.phase { Some(rank) } else { None }
    }

    /// Returns when to call [`timer`](Self::timer). `busy` are the ranks of the classes with work.
    pub fn due(&mut self, now: Nanos, busy: &BTreeSet<Rank>) -> Option<Nanos> {
        match &mut self.phase {
            Phase::Idle if self.piece > 0 && busy.len() > 1 => {
                self.phase = Phase::Watching { until: now.saturating_add(self.watch) };
                self.due(now, busy)
            }
            Phase::Idle => None,
            // With nobody kept back the period runs on without a timer.
            Phase::Watching { until } => (busy.len() > 1).then_some(*until),
            Phase::Pending { until, .. } => Some(*until),
            Phase::Relieving { rank, until, idle_since } => {
                *idle_since = (!busy.contains(rank)).then(|| idle_since.unwrap_or(now));
                Some(idle_since.map_or(*until, |since| (since + IDLE_GRACE).min(*until)))
            }
        }
    }

    /// A piece that was meant for one class goes to another.
    pub fn redirect(&mut self, from: Rank, to: Rank) {
        if let Phase::Pending { rank, .. } | Phase::Relieving { rank, .. } = &mut self.phase
            && *rank == from
        {
            *rank = to;
        }
    }

    /// A member of this rank has gone idle.
    pub fn boundary(&mut self, idle: Rank, now: Nanos) {
        if let Phase::Pending { rank, owed, .. } = self.phase
            && rank <= idle
        {
            self.phase = Phase::Relieving { rank, until: now.saturating_add(owed), idle_since: None };
        }
    }

    /// Ends a piece, or ends a period and gives a piece to the starved class that has gone longest without one.
    pub fn timer<'a>(&mut self, now: Nanos, accounts: impl Iterator<Item = (Rank, &'a mut Account)>) {
        if let Phase::Pending { .. } = self.phase {
            return self.boundary(Rank::MAX, now);
        }
        let watched = matches!(std::mem::replace(&mut self.phase, Phase::Idle), Phase::Watching { .. });
        let mut starved: Option<(Rank, Nanos, &mut Account)> = None;
        for (rank, account) in accounts {
            let kept = account.kept_since.is_some();
            account.set_kept(kept, now);
            let owed = self.piece.saturating_sub(account.used);
            let starves = watched && kept && account.kept > self.watch / 2 && owed > self.piece / 10;
            account.reset(now);
            if starves && starved.as_ref().is_none_or(|(.., other)| account.relieved_at <= other.relieved_at) {
                starved = Some((rank, owed, account));
            }
        }
        if let Some((rank, owed, account)) = starved {
            account.relieved_at = now;
            self.phase = Phase::Pending { rank, owed, until: now.saturating_add(owed) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = MILLISECOND;

    /// Class 1 has kept class 0 back since `kept_at`, and a period of 1 s has come to the time of its piece of 50 ms.
    fn at_the_end_of_a_period(kept_at: u64, used: u64) -> (Relief, Account) {
        let (mut relief, mut account) = (Relief::new(0.05, 1000 * MS), Account::default());
        assert_eq!(relief.due(0, &BTreeSet::from([0, 1])), Some(950 * MS));
        account.set_kept(true, kept_at * MS);
        account.used = used * MS;
        relief.timer(950 * MS, [(0, &mut account)].into_iter());
        (relief, account)
    }

    #[test]
    fn a_starved_class_gets_what_it_lacks_when_higher_work_ends() {
        let (mut relief, _) = at_the_end_of_a_period(0, 20);
        assert_eq!(relief.rank(), None);
        relief.boundary(1, 960 * MS);
        assert_eq!((relief.rank(), relief.due(960 * MS, &BTreeSet::from([0, 1]))), (Some(0), Some(990 * MS)));
        assert_eq!(relief.due(970 * MS, &BTreeSet::from([1])), Some(972 * MS), "an idle class loses its piece");
    }

    #[test]
    fn a_class_that_had_its_share_or_waited_briefly_gets_nothing() {
        for (kept_at, used) in [(0, 46), (500, 0)] {
            let (mut relief, _) = at_the_end_of_a_period(kept_at, used);
            relief.boundary(1, 960 * MS);
            assert_eq!(relief.rank(), None);
        }
    }

    #[test]
    fn the_time_kept_back_adds_up_over_periods() {
        let (_, mut account) = at_the_end_of_a_period(100, 0);
        assert_eq!(account.kept_in_all(960 * MS), 860 * MS);
        account.set_kept(false, 1000 * MS);
        assert_eq!(account.kept_in_all(2000 * MS), 900 * MS);
    }

    #[test]
    fn nothing_is_timed_without_a_share_or_a_rival() {
        assert_eq!(Relief::new(0.0, 1000 * MS).due(0, &BTreeSet::from([0, 1])), None);
        assert_eq!(Relief::new(0.05, 1000 * MS).due(0, &BTreeSet::from([1])), None);
    }
}
