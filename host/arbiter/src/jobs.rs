//! The jobs on all GPUs, and who may change them.

use std::collections::BTreeMap;

use cugate_core::{Attributes, Job, JobId, text};
use cugate_ipc::message::JobClaim;

use crate::access::is_operator;

struct Entry {
    job: Job,
    key: String,
    connections: usize,
}

#[derive(Default)]
pub struct Jobs {
    entries: BTreeMap<JobId, Entry>,
    /// A key names a job only among one user's.
    by_key: BTreeMap<(u32, String), JobId>,
    last: JobId,
}

impl Jobs {
    /// Adds a connection to its job, which is made if it is new.
    pub fn enter(&mut self, user: u32, claim: JobClaim, priority_cap: i32) -> Result<Job, String> {
        let JobClaim { key, mut attributes } = claim;
        attributes.check().map_err(|error| error.to_string())?;
        attributes.priority = attributes.priority.min(priority_cap);
        let key = text::clip(&key, Attributes::MAX_TEXT).to_owned();
        let id = *self.by_key.entry((user, key.clone())).or_insert_with(|| {
            self.last = next_free(self.last, |id| self.entries.contains_key(&id));
            self.last
        });
        let entry = self.entries.entry(id).or_insert(Entry { job: Job { id, user, attributes }, key, connections: 0 });
        entry.connections += 1;
        Ok(entry.job.clone())
    }

    pub fn leave(&mut self, id: JobId) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.connections -= 1;
        if entry.connections == 0
            && let Some(entry) = self.entries.remove(&id)
        {
            self.by_key.remove(&(entry.job.user, entry.key));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The job with this id or name, if the user may change it. The user's own jobs come first by name.
    pub fn find(&mut self, typed: &str, user: u32) -> Result<&mut Job, String> {
        let typed = typed.trim();
        let ids = |wanted: &dyn Fn(&Job) -> bool| -> Vec<JobId> {
            self.entries.values().filter(|entry| wanted(&entry.job)).map(|entry| entry.job.id).collect()
        };
        let named = |job: &Job| job.attributes.name == typed;
        let own = |job: &Job| named(job) && job.user == user;
        let tiers = [ids(&|job| typed.parse() == Ok(job.id)), ids(&own), ids(&named)];
        let shown = text::line(text::clip(typed, 80));
        let id = match tiers.iter().find(|ids| !ids.is_empty()).map(Vec::as_slice) {
            Some([id]) => *id,
            Some(ids) => return Err(format!("several jobs are named `{shown}`; give one of their ids: {ids:?}")),
            None => return Err(format!("there is no job `{shown}`; `cugate status` lists the jobs")),
        };
        let job =
            self.entries.get_mut(&id).map(|entry| &mut entry.job).filter(|job| job.user == user || is_operator(user));
        job.ok_or_else(|| format!("job `{shown}` is another user's; ask its owner or the operator"))
    }
}

/// The next id after `last` that is neither zero nor taken.
pub fn next_free(last: u32, taken: impl Fn(u32) -> bool) -> u32 {
    (1..=u32::MAX).map(|step| last.wrapping_add(step)).find(|id| *id != 0 && !taken(*id)).unwrap_or(last)
}
