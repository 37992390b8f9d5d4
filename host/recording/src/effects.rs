//! What a hook's answer changes. Two answers are the same decision if they change the same things.

use std::collections::{BTreeMap, BTreeSet};

use cugate_core::*;
use serde::Serialize;

use crate::input::Input;

/// The net effect of one hook.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Decided {
    /// The answer of `launch` or `allow-allocation`.
    pub verdict: Option<&'static str>,
    /// Modes, timers and releases by their ids, and then moves in their order.
    pub actions: Vec<Action>,
}

/// What an instance has decided that still stands.
#[derive(Default)]
pub struct Standing {
    /// Of the jobs that are not open.
    jobs: BTreeMap<JobId, Mode>,
    queues: BTreeMap<QueueId, Mode>,
    /// When each is due.
    timers: BTreeMap<u32, Nanos>,
    manages: bool,
}

/// Gives a key a value or none, and says whether that is a change.
fn assign<T: PartialEq + Copy>(map: &mut BTreeMap<u32, T>, key: u32, value: Option<T>) -> bool {
    let was = match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    was != value
}

impl Standing {
    pub fn has_timer(&self, token: u32) -> bool {
        self.timers.contains_key(&token)
    }

    pub fn follow(&mut self, now: Nanos, input: &Input, answer: bool, actions: &[Action]) -> Decided {
        let (mut jobs, mut queues, mut timers) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let (mut releases, mut moves) = (BTreeSet::new(), Vec::new());
        for action in actions {
            match *action {
                Action::SetJobMode(job, mode) => _ = jobs.insert(job, mode),
                Action::SetQueueMode(queue, mode) => _ = queues.insert(queue, mode),
                Action::SetTimer { token, delay } => _ = timers.insert(token, Some(delay.max(MICROSECOND))),
                Action::CancelTimer(token) => _ = timers.insert(token, None),
                Action::Release(launch) => _ = releases.insert(launch),
                Action::Manage => moves.extend((!std::mem::replace(&mut self.manages, true)).then_some(Action::Manage)),
                Action::Evict(_) | Action::Restore(_) | Action::Refuse(_) => moves.push(action.clone()),
                Action::Log(_) | Action::SetMetric(..) => {}
            }
        }
        let mut verdict = None;
        match *input {
            Input::Timer { token } => _ = self.timers.remove(&token),
            Input::JobLeft { job } => _ = (self.jobs.remove(&job), jobs.remove(&job)),
            Input::QueueClosed { queue, .. } => _ = (self.queues.remove(&queue), queues.remove(&queue)),
            Input::Launch { .. } => verdict = Some(if answer { "run" } else { "hold" }),
            Input::AllowAllocation { .. } => verdict = Some(if answer { "allow" } else { "refuse" }),
            _ => {}
        }
        jobs.retain(|job, mode| assign(&mut self.jobs, *job, Some(*mode).filter(|mode| *mode != Mode::Open)));
        queues.retain(|queue, mode| assign(&mut self.queues, *queue, *mode));
        timers.retain(|token, delay| assign(&mut self.timers, *token, delay.map(|delay| now.saturating_add(delay))));
        moves.dedup();

        let timer = |(token, delay): (u32, Option<Nanos>)| {
            delay.map_or(Action::CancelTimer(token), |delay| Action::SetTimer { token, delay })
        };
        let mut actions: Vec<_> = jobs.into_iter().map(|(job, mode)| Action::SetJobMode(job, mode)).collect();
        actions.extend(queues.into_iter().map(|(queue, mode)| Action::SetQueueMode(queue, mode)));
        actions.extend(timers.into_iter().map(timer).chain(releases.into_iter().map(Action::Release)).chain(moves));
        Decided { verdict, actions }
    }
}
