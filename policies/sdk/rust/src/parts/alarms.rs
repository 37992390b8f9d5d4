//! Timers that need no token, and any number of alarms on one of them.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::{Id, Map};
use crate::{Nanos, host};

/// The parts take their timers' tokens from here up. Any lower one is free for [`host::set_timer`].
pub const FIRST_TOKEN: u32 = 0xf000_0000;

thread_local! {
    static MADE: Cell<u32> = const { Cell::new(0) };
}

/// The token of the next timer to be made.
pub(super) fn next_token() -> u32 {
    FIRST_TOKEN | MADE.get()
}

/// One of the host's timers, set by the time at which it is due. Of two that are due together, the older comes first.
pub struct Timer {
    token: u32,
    due: Option<Nanos>,
}

impl Default for Timer {
    fn default() -> Self {
        let token = next_token();
        MADE.set(MADE.get().wrapping_add(1));
        Self { token, due: None }
    }
}

impl Timer {
    /// Sets, moves or clears it. The host is called only for a change.
    pub fn set(&mut self, due: Option<Nanos>) {
        if std::mem::replace(&mut self.due, due) != due {
            match due {
                Some(due) => host::set_timer(self.token, due.saturating_sub(host::now())),
                None => host::cancel_timer(self.token),
            }
        }
    }

    /// When it is due, if it is set.
    pub fn due(&self) -> Option<Nanos> {
        self.due
    }

    /// In the `timer` hook, says whether the token is this one's. It is then no longer set.
    pub fn fired(&mut self, token: u32) -> bool {
        token == self.token && self.due.take().is_some()
    }
}

/// At most one alarm for each id, all on one [`Timer`], since the host limits how many a policy has.
#[derive(Default)]
pub struct Alarms {
    timer: Timer,
    order: BTreeSet<(Nanos, Id)>,
    due: Map<Id, Nanos>,
}

impl Alarms {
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
