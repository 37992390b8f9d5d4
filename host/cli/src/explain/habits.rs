//! How each client shows its requests, and whose are to be explained.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use cugate_core::text;
use cugate_trace::Record;

use crate::traces::{Budget, Survey};

/// In an error.
const MOST_NAMES: usize = 20;

/// The better one is greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Habit {
    /// From a launch to the thread's return from waiting for the GPU.
    #[default]
    Waits,
    /// From `request=begin` to `request=end`.
    Hints,
    Requests,
}

#[derive(Clone, Copy, Default)]
pub struct Client {
    pub habit: Habit,
    /// Whether several threads wait for the GPU. If only one does, all work is taken for its own.
    pub has_threads: bool,
    waiter: Option<u32>,
}

#[derive(Default)]
pub struct Habits {
    clients: BTreeMap<u32, Client>,
    budget: Budget,
}

impl Habits {
    pub fn watch(&mut self, record: &Record) -> Result<()> {
        let (id, habit, waiter) = match *record {
            Record::Synchronized { client, thread, .. } => (client, Habit::Waits, Some(thread)),
            Record::Hint { client, ref key, ref value, .. } if key == "request" && value == "begin" => {
                (client, Habit::Hints, None)
            }
            Record::RequestBegan { client, .. } => (client, Habit::Requests, None),
            _ => return Ok(()),
        };
        let client = self.budget.entry(&mut self.clients, id)?;
        client.has_threads |= client.waiter.zip(waiter).is_some_and(|(one, other)| one != other);
        (client.habit, client.waiter) = (client.habit.max(habit), client.waiter.or(waiter));
        Ok(())
    }

    /// A timeline of several policies calls a job `POLICY: JOB`, and `JOB` alone names them all.
    pub fn choose(self, survey: &Survey, names: &[String]) -> Result<BTreeMap<u32, Client>> {
        let mut clients = self.clients;
        let remedy = "mark requests as examples/hints does, or trace until the program has waited for its work";
        ensure!(!clients.is_empty(), "the trace has no request, and no wait for the GPU; {remedy}");
        let is_called = |id: &u32, name: &str| {
            let whole = survey.who(*id).name();
            whole == name || whole.rsplit_once(": ").is_some_and(|(_, job)| job == name)
        };
        if let Some(name) = names.iter().find(|name| !clients.keys().any(|id| is_called(id, name))) {
            let known: BTreeSet<_> = clients.keys().map(|id| survey.who(*id).name()).collect();
            let known = Vec::from_iter(known.into_iter().take(MOST_NAMES)).join(", ");
            bail!(
                "no job called `{}` has requests in the trace; give one of: {}",
                text::line(name),
                text::line(&known)
            );
        }
        if !names.is_empty() {
            clients.retain(|id, _| names.iter().any(|name| is_called(id, name)));
        } else if clients.values().any(|client| client.habit > Habit::Waits) {
            clients.retain(|_, client| client.habit > Habit::Waits);
        } else {
            let top = clients.keys().map(|id| survey.who(*id).priority).max();
            clients.retain(|id, _| Some(survey.who(*id).priority) == top);
        }
        Ok(clients)
    }
}
