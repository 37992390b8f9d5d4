//! A host for unit tests: it has a virtual clock and timers, and records actions. Each thread has its own.

use std::cell::RefCell;
use std::collections::BTreeMap;

use cugate_sdk::*;

use crate::Id;

/// An action of [`cugate_sdk::residency`].
#[derive(Debug, PartialEq)]
pub enum Move {
    Evict(JobId),
    Restore(JobId),
    Refuse(JobId),
}

#[derive(Default)]
struct State {
    now: Nanos,
    timers: BTreeMap<u32, Nanos>,
    /// Of jobs and queues alike, since a policy sets only one kind.
    modes: BTreeMap<Id, Mode>,
    released: Vec<LaunchId>,
    moves: Vec<Move>,
    calls: usize,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

/// The functions of [`cugate_sdk::host`] that this crate calls.
pub mod host {
    use super::*;

    fn call<T>(action: impl FnOnce(&mut State) -> T) -> T {
        STATE.with_borrow_mut(|state| {
            state.calls += 1;
            action(state)
        })
    }

    pub fn now() -> Nanos {
        call(|state| state.now)
    }

    pub fn set_job_mode(job: JobId, mode: Mode) {
        call(|state| state.modes.insert(job, mode));
    }

    pub fn set_queue_mode(queue: QueueId, mode: Option<Mode>) {
        call(|state| state.modes.insert(queue, mode.unwrap_or(Mode::Open)));
    }

    pub fn release(launch: LaunchId) {
        call(|state| state.released.push(launch));
    }

    pub fn set_timer(token: u32, delay: Nanos) {
        call(|state| state.timers.insert(token, state.now.saturating_add(delay.max(MICROSECOND))));
    }

    pub fn cancel_timer(token: u32) {
        call(|state| state.timers.remove(&token));
    }
}

/// The functions of [`cugate_sdk::residency`].
pub mod residency {
    use super::*;

    pub fn manage() {}

    pub fn evict(job: JobId) {
        STATE.with_borrow_mut(|state| state.moves.push(Move::Evict(job)));
    }

    pub fn restore(job: JobId) {
        STATE.with_borrow_mut(|state| state.moves.push(Move::Restore(job)));
    }

    pub fn refuse(job: JobId) {
        STATE.with_borrow_mut(|state| state.moves.push(Move::Refuse(job)));
    }
}

/// Starts afresh, as a new policy does, with a `max-hold` of 5 s.
pub fn setup(settings: &[(&str, &str)]) -> Setup {
    STATE.set(State { now: SECOND, ..State::default() });
    let device = Device {
        name: String::new(),
        multiprocessors: 1,
        threads_per_multiprocessor: 1,
        blocks_per_multiprocessor: 1,
        registers_per_multiprocessor: 1,
        shared_memory_per_multiprocessor: 1,
        memory: 1,
    };
    let settings = settings.iter().map(|&(key, value)| Pair { key: key.into(), value: value.into() }).collect();
    Setup { settings, device, placement: Placement::Shared, max_hold: 5 * SECOND }
}

pub fn job(id: JobId, priority: i32) -> Job {
    Job { id, name: String::new(), user: 0, priority, weight: 100, labels: Vec::new() }
}

/// Lets time pass, and calls `hook` with the token of each timer as it falls due.
pub fn pass(time: Nanos, mut hook: impl FnMut(u32)) {
    let end = STATE.with_borrow(|state| state.now + time);
    while let Some(token) = STATE.with_borrow_mut(|state| {
        let next = state.timers.iter().map(|(&token, &due)| (due, token)).min().filter(|&(due, _)| due <= end);
        state.now = next.map_or(end, |(due, _)| due);
        next.map(|(_, token)| token).inspect(|token| _ = state.timers.remove(token))
    }) {
        hook(token);
    }
}

pub fn mode(id: Id) -> Mode {
    STATE.with_borrow(|state| state.modes.get(&id).copied().unwrap_or(Mode::Open))
}

/// The launches released since the last call.
pub fn released() -> Vec<LaunchId> {
    STATE.with_borrow_mut(|state| std::mem::take(&mut state.released))
}

/// Those since the last call.
pub fn moves() -> Vec<Move> {
    STATE.with_borrow_mut(|state| std::mem::take(&mut state.moves))
}

/// How many timers are set.
pub fn timers() -> usize {
    STATE.with_borrow(|state| state.timers.len())
}

/// How many calls the host has had since the last call of this.
pub fn calls() -> usize {
    STATE.with_borrow_mut(|state| std::mem::take(&mut state.calls))
}
