//! The open requests of one job, and the hints that stand for them.

use std::collections::BTreeMap;

use crate::types::*;

/// A request's client, and its number there.
pub type Key = (ClientId, u64);

/// The key of the request that bare `request` hints mark.
pub const BARE: Key = (0, 0);

#[derive(Default)]
pub struct Requests {
    open: BTreeMap<Key, Request>,
    /// What the last bare `deadline` hint said, until a request begins or ends.
    pub bare_deadline: Option<Nanos>,
}

impl Requests {
    pub fn has_room_for(&self, key: Key) -> bool {
        self.open.len() < Request::MAX_OPEN && !self.open.contains_key(&key)
    }

    pub fn insert(&mut self, key: Key, request: Request) {
        self.open.insert(key, request);
    }

    pub fn remove(&mut self, key: Key) -> Option<Request> {
        self.open.remove(&key)
    }

    pub fn first_of(&self, client: ClientId) -> Option<Key> {
        self.open.range((client, 0)..=(client, u64::MAX)).next().map(|(key, _)| *key)
    }

    /// In the order in which they began.
    pub fn all(&self) -> Vec<(Key, &Request)> {
        let mut all: Vec<_> = self.open.iter().map(|(key, request)| (*key, request)).collect();
        all.sort_unstable_by_key(|(_, request)| request.id);
        all
    }

    /// Of those that did not come as hints.
    pub fn summary(&self) -> Summary {
        let mut marked = self.open.range((1, 0)..).map(|(_, request)| request).peekable();
        Summary { any: marked.peek().is_some(), deadline: marked.filter_map(|request| request.deadline).min() }
    }
}

/// A job's requests taken as one, which is all that hints can say.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    any: bool,
    deadline: Option<Nanos>,
}

impl Summary {
    /// The hints that tell of the change from `before`. An empty deadline takes back the last.
    pub fn hints(self, before: Self, now: Nanos) -> Vec<(&'static str, String)> {
        let left = || self.deadline.map(|at| format!("{}us", at.saturating_sub(now) / MICROSECOND)).unwrap_or_default();
        let deadline = (self.any && self.deadline != before.deadline).then(|| ("deadline", left()));
        let edge = (self.any != before.any).then(|| ("request", if self.any { "begin" } else { "end" }.into()));
        deadline.into_iter().chain(edge).collect()
    }
}
