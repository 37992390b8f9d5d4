//! The program's open requests, for a scheduler that it meets later.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use cugate_core::{Nanos, Opening, Request};
use cugate_ipc::message::Report;
use cugate_ipc::now;

use super::guard::lock;
use super::threads;

/// Locked while a change to it is reported, so that no scheduler hears of an end before the beginning.
static OPEN: Mutex<Requests> = Mutex::new(Requests { open: BTreeMap::new(), last: 0 });

struct Open {
    opening: Opening,
    began: Nanos,
    /// A forked child has its parent's too, and will never end them.
    process: u32,
}

pub struct Requests {
    open: BTreeMap<u64, Open>,
    last: u64,
}

pub fn locked() -> MutexGuard<'static, Requests> {
    lock(&OPEN)
}

/// Until CUDA is `in_use` there is no fork handler, so in a child the lock may be held by a thread that is not there.
pub fn within_reach(in_use: bool) -> Option<MutexGuard<'static, Requests>> {
    if in_use { Some(locked()) } else { threads::briefly(|| OPEN.try_lock().ok()) }
}

impl Requests {
    /// Gives it a number, unless too many are open.
    pub fn open(&mut self, opening: Opening) -> Option<Opening> {
        (self.open.len() < Request::MAX_OPEN).then(|| {
            self.last += 1;
            let opening = Opening { number: self.last, ..opening };
            self.open.insert(self.last, Open { opening: opening.clone(), began: now(), process: std::process::id() });
            opening
        })
    }

    /// Says whether it was open.
    pub fn close(&mut self, number: u64) -> bool {
        self.open.remove(&number).is_some()
    }

    pub fn reports(&self) -> impl Iterator<Item = Report> {
        let (now, process) = (now(), std::process::id());
        self.open.values().filter(move |open| open.process == process).map(move |Open { opening, began, .. }| {
            Report::RequestBegan(Opening { waited: opening.waited.saturating_add(now - began), ..opening.clone() })
        })
    }
}
