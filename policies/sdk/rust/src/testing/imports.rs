//! What stands in natively for the WIT's imports. Each function hides the generated one of its name.

use std::cell::RefCell;

use super::world::{Action, Move, NO_BACKLOG, World};
use crate::bindings::cugate::scheduler as real;

thread_local! {
    /// Present while a hook runs.
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

/// Gives the world back, even if the hook panics.
struct Loan<'a>(&'a mut World);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        crate::host::NOW.set(None);
        *self.0 = WORLD.take().unwrap_or_default();
    }
}

pub(super) fn lend<R>(world: &mut World, hook: impl FnOnce() -> R) -> R {
    WORLD.set(Some(std::mem::take(world)));
    let _loan = Loan(world);
    hook()
}

fn with<R>(call: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(|world| {
        let world = world.as_mut().expect("the host is there only in a hook; use `testing::FakeHost`, or its `call`");
        world.calls += 1;
        call(world)
    })
}

fn act(action: Action) {
    with(|world| world.actions.push_back(action));
}

pub mod host {
    pub use real::host::*;

    use super::*;

    pub fn now() -> Nanos {
        with(|world| world.now)
    }

    /// Sets the mode of all queues of a job, present and future, except those with a mode of their own.
    pub fn set_job_mode(job: JobId, mode: Mode) {
        act(Action::JobMode(job, mode));
    }

    /// Gives a queue a mode of its own, or with `None` returns it to its job's.
    pub fn set_queue_mode(queue: QueueId, mode: Option<Mode>) {
        act(Action::QueueMode(queue, mode));
    }

    /// Lets a held launch run, after the earlier held ones of its queue.
    pub fn release(launch: LaunchId) {
        act(Action::Release(launch));
    }

    /// Calls the `timer` hook with `token` once, after `delay`. It replaces a timer with the same token.
    pub fn set_timer(token: u32, delay: Nanos) {
        act(Action::SetTimer(token, delay));
    }

    /// Clears a timer, if it is set.
    pub fn cancel_timer(token: u32) {
        act(Action::CancelTimer(token));
    }

    /// Inside `launch` and `launch_started`, the name of that launch. Elsewhere it is empty.
    pub fn launch_name() -> String {
        with(|world| world.launch_name.clone())
    }

    /// Adds a line to the policy log.
    pub fn log(message: &str) {
        // The test runner shows it if the test fails. A function that only logs can be tested without a host.
        println!("{message}");
        if WORLD.with_borrow(Option::is_some) {
            act(Action::Log(message.into()));
        }
    }

    /// Publishes a gauge.
    pub fn set_metric(name: &str, value: f64) {
        act(Action::Metric(name.into(), value));
    }
}

/// How the driver shares the GPU.
pub mod sharing {
    use super::with;

    /// Whether the GPU has clients and all are under MPS, where their kernels run side by side.
    pub fn under_mps() -> bool {
        with(|world| world.under_mps)
    }
}

/// Moving swappable jobs off the card and back.
pub mod residency {
    pub use real::residency::*;

    use super::*;

    /// From now on a job that lacks room waits for this policy. Call it in `new`.
    pub fn manage() {
        act(Action::Manage);
    }

    /// Moves the job's memory to the host.
    pub fn evict(job: JobId) {
        act(Action::Move(Move::Evict(job)));
    }

    /// Moves it back, if all of it fits.
    pub fn restore(job: JobId) {
        act(Action::Move(Move::Restore(job)));
    }

    /// Ends the job's wait for room.
    pub fn refuse(job: JobId) {
        act(Action::Move(Move::Refuse(job)));
    }
}

/// Work that was launched and has not finished, in every mode.
pub mod pending {
    pub use real::pending::*;

    use super::*;

    /// An idle or unknown queue has none.
    pub fn of_queue(queue: QueueId) -> Backlog {
        with(|world| world.queues.get(&queue).map_or(NO_BACKLOG, |state| state.pending))
    }

    /// The sum over its queues.
    pub fn of_job(job: JobId) -> Backlog {
        with(|world| {
            world.queues_of(job).fold(NO_BACKLOG, |sum, state| Backlog {
                launches: sum.launches.saturating_add(state.pending.launches),
                time: sum.time.saturating_add(state.pending.time),
            })
        })
    }
}

/// This GPU and the machine's others, by UUID.
pub mod gpus {
    pub use real::gpus::*;

    use super::*;

    /// The one that this instance schedules.
    pub fn current() -> String {
        with(|world| world.machine.gpu.clone())
    }

    /// The others on which the job has a client, sorted.
    pub fn others(job: JobId) -> Vec<String> {
        with(|world| world.jobs.get(&job).map(|state| state.other_gpus.clone()).unwrap_or_default())
    }
}

/// Whose a job is. The operator assigns that, and a job cannot claim it.
pub mod tenants {
    pub use real::tenants::*;

    use super::*;

    /// Empty if it has none. By convention a `/` parts the levels of a hierarchy.
    pub fn of_job(job: JobId) -> String {
        with(|world| world.jobs.get(&job).map(|state| state.spec.tenant.clone()).unwrap_or_default())
    }
}
