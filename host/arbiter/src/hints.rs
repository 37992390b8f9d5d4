//! The hints and the tenant that `cugate set` gave each job, for the GPUs and the arbiters that it has yet to join.

use std::collections::BTreeMap;
use std::sync::Arc;

use cugate_core::{Event, Hints, JobId};
use cugate_ipc::history::date;
use serde::{Deserialize, Serialize};

/// How long they wait for a job that has gone, in seconds. It may only have been stopped, or be between processes.
const PATIENCE: u64 = 600;
const MOST_ABSENT: usize = 1024;

/// A job's user and key, which are the same under every arbiter.
pub type Owner = (u32, String);

#[derive(Clone, Serialize, Deserialize)]
pub struct JobHints {
    user: u32,
    key: String,
    hints: Hints,
    /// In place of its user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    /// In seconds since 1970.
    absent_since: Option<u64>,
}

#[derive(Default)]
pub struct OperatorHints {
    by_owner: BTreeMap<Owner, Arc<JobHints>>,
    /// Rises whenever there is something new to store.
    pub revision: u64,
}

impl OperatorHints {
    pub fn restore(stored: Vec<Arc<JobHints>>) -> Self {
        let by_owner = stored.into_iter().map(|job| ((job.user, job.key.clone()), job)).collect();
        let mut hints = Self { by_owner, revision: 0 };
        hints.by_owner.values_mut().for_each(|job| _ = Arc::make_mut(job).absent_since.get_or_insert(date()));
        hints.expire();
        hints
    }

    pub fn all(&self) -> Vec<Arc<JobHints>> {
        self.by_owner.values().cloned().collect()
    }

    fn edit(&mut self, owner: Owner) -> &mut JobHints {
        let (user, key) = owner.clone();
        let new = JobHints { user, key, hints: Hints::new(), tenant: None, absent_since: None };
        self.revision += 1;
        Arc::make_mut(self.by_owner.entry(owner).or_insert(new.into()))
    }

    pub fn keep(&mut self, owner: Owner, key: String, value: String) {
        self.edit(owner).hints.keep(key, value);
    }

    pub fn keep_tenant(&mut self, owner: Owner, tenant: String) {
        self.edit(owner).tenant = Some(tenant);
    }

    pub fn tenant(&self, owner: &Owner) -> Option<&String> {
        self.by_owner.get(owner)?.tenant.as_ref()
    }

    pub fn has(&self, owner: &Owner, key: &str) -> bool {
        self.by_owner.get(owner).is_some_and(|job| job.hints.has(key))
    }

    pub fn supersede(&mut self, owner: &Owner, key: &str) {
        if let Some(job) = self.by_owner.get_mut(owner).filter(|job| job.hints.has(key)) {
            Arc::make_mut(job).hints.remove(key);
            self.revision += 1;
        }
    }

    pub fn events(&self, owner: &Owner, job: JobId) -> Vec<Event> {
        self.by_owner.get(owner).into_iter().flat_map(|kept| kept.hints.events(job)).collect()
    }

    pub fn set_present(&mut self, owner: &Owner, present: bool) {
        if self.by_owner.contains_key(owner) {
            self.expire();
            self.by_owner
                .entry(owner.clone())
                .and_modify(|job| Arc::make_mut(job).absent_since = (!present).then(date));
            self.revision += 1;
        }
    }

    fn expire(&mut self) {
        let mut absent = 0;
        self.by_owner.retain(|_, job| {
            absent += usize::from(job.absent_since.is_some());
            job.absent_since.is_none_or(|since| date() < since.saturating_add(PATIENCE) && absent <= MOST_ABSENT)
        });
    }
}
