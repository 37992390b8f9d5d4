//! The hints that are kept for a policy or a scheduler that comes later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::types::JobId;

const MAX_KEYS: usize = 32;

/// The last value of each key. New keys past the limit are not kept.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hints(BTreeMap<String, String>);

impl Hints {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn keep(&mut self, key: String, value: String) {
        if self.0.len() < MAX_KEYS || self.0.contains_key(&key) {
            self.0.insert(key, value);
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn events(&self, job: JobId) -> impl Iterator<Item = Event> {
        self.iter().map(move |(key, value)| Event::Hint { job, key: key.clone(), value: value.clone() })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }
}
