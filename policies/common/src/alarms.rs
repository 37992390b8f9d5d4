//! Any number of alarms on one of the host's timers.

use std::collections::BTreeSet;

use cugate_sdk::Nanos;

use crate::{Id, Map, host};

/// The timers in use.
#[derive(Clone, Copy)]
pub enum Token {
    Overdue,
    Linger,
    Turn,
    Relief,
    Refill,
    Held,
    Stuck,
    Room,
}

/// One of the host's timers, set by the time at which it is due.
pub(crate) struct Timer {
    token: Token,
    due: Option<Nanos>,
}

impl Timer {
    pub fn new(token: Token) -> Self {
        Self { token, due: None }
    }

    pub fn set(&mut self, due: Option<Nanos>) {
        if std::mem::replace(&mut self.due, due) != due {
            match due {
                Some(due) => host::set_timer(self.token as u32, due.saturating_sub(host::now())),
                None => host::cancel_timer(self.token as u32),
            }
        }
    }

    /// Whether the `timer` hook's token is this one's.
    pub fn fired(&mut self, token: u32) -> bool {
        token == self.token as u32 && self.due.take().is_some()
    }
}

/// At most one alarm for each id.
pub struct Alarms {
    timer: Timer,
    order: BTreeSet<(Nanos, Id)>,
    due: Map<Id, Nanos>,
}

impl Alarms {
    pub fn new(token: Token) -> Self {
        Self { timer: Timer::new(token), order: BTreeSet::new(), due: Map::default() }
    }

    /// Sets, moves or clears the alarm of `id`.
    pub fn set(&mut self, id: Id, due: Option<Nanos>) {
        let old = match due {
            Some(due) => self.due.insert(id, due),
            None => self.due.remove(&id),
        };
        if old == due {
            return;
        }
        if let Some(old) = old {
            self.order.remove(&(old, id));
        }
        self.order.extend(due.map(|due| (due, id)));
        // A timer that comes early is set again then, which saves moving it for every alarm that is cleared.
        let first = self.order.first().map(|&(due, _)| due);
        self.timer.set(first.map(|first| self.timer.due.map_or(first, |set| set.min(first))));
    }

    /// In the `timer` hook, takes the alarms that are due.
    pub fn take(&mut self, token: u32) -> Vec<Id> {
        let mut rung = Vec::new();
        if self.timer.fired(token) {
            let now = host::now();
            while let Some(&(_, id)) = self.order.first().filter(|(due, _)| *due <= now) {
                self.order.pop_first();
                self.due.remove(&id);
                rung.push(id);
            }
            self.timer.set(self.order.first().map(|&(due, _)| due));
        }
        rung
    }
}
