//! Finds the functions that a policy exports, and calls the one for each [`Hook`].

use cugate_core::Hook;
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Engine, Result, Store};

use crate::bindings::{Verdict, gpu_hooks, hooks, memory, pending_hooks, request_hooks, residency_hooks, state};
use crate::host::Host;

/// The optional interfaces. We look for them ourselves, since bindgen reports a missing one and a faulty one alike.
const STATE: &str = "cugate:scheduler/state@0.1.0";
const MEMORY: &str = "cugate:scheduler/memory@0.1.0";
const RESIDENCY: &str = "cugate:scheduler/residency-hooks@0.1.0";
const REQUESTS: &str = "cugate:scheduler/request-hooks@0.1.0";
const PENDING: &str = "cugate:scheduler/pending-hooks@0.1.0";
const GPUS: &str = "cugate:scheduler/gpu-hooks@0.1.0";

/// A component that has its imports, and the places of its exports.
pub struct Linked {
    component: InstancePre<Host>,
    hooks: hooks::GuestIndices,
    state: Option<state::GuestIndices>,
    memory: Option<memory::GuestIndices>,
    residency: Option<residency_hooks::GuestIndices>,
    requests: Option<request_hooks::GuestIndices>,
    pending: Option<pending_hooks::GuestIndices>,
    gpus: Option<gpu_hooks::GuestIndices>,
}

/// The functions of one instance.
pub struct Exports {
    pub hooks: hooks::Guest,
    pub state: Option<state::Guest>,
    memory: Option<memory::Guest>,
    residency: Option<residency_hooks::Guest>,
    requests: Option<request_hooks::Guest>,
    pending: Option<pending_hooks::Guest>,
    gpus: Option<gpu_hooks::Guest>,
}

impl Linked {
    /// Fails if an exported interface lacks a function.
    pub fn new(component: InstancePre<Host>) -> Result<Self> {
        let has = |interface| component.component().get_export_index(None, interface).is_some();
        Ok(Self {
            hooks: hooks::GuestIndices::new(&component)?,
            state: has(STATE).then(|| state::GuestIndices::new(&component)).transpose()?,
            memory: has(MEMORY).then(|| memory::GuestIndices::new(&component)).transpose()?,
            residency: has(RESIDENCY).then(|| residency_hooks::GuestIndices::new(&component)).transpose()?,
            requests: has(REQUESTS).then(|| request_hooks::GuestIndices::new(&component)).transpose()?,
            pending: has(PENDING).then(|| pending_hooks::GuestIndices::new(&component)).transpose()?,
            gpus: has(GPUS).then(|| gpu_hooks::GuestIndices::new(&component)).transpose()?,
            component,
        })
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some()
    }

    pub fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub fn has_residency(&self) -> bool {
        self.residency.is_some()
    }

    pub fn engine(&self) -> &Engine {
        self.component.engine()
    }

    /// Runs the guest's start-up code.
    pub fn instantiate(&self, store: &mut Store<Host>) -> Result<Instance> {
        self.component.instantiate(store)
    }

    /// Fails if a function's type is not the one in the WIT.
    pub fn exports(&self, store: &mut Store<Host>, instance: &Instance) -> Result<Exports> {
        Ok(Exports {
            hooks: self.hooks.load(&mut *store, instance)?,
            state: self.state.as_ref().map(|state| state.load(&mut *store, instance)).transpose()?,
            memory: self.memory.as_ref().map(|memory| memory.load(&mut *store, instance)).transpose()?,
            residency: self.residency.as_ref().map(|residency| residency.load(&mut *store, instance)).transpose()?,
            requests: self.requests.as_ref().map(|requests| requests.load(&mut *store, instance)).transpose()?,
            pending: self.pending.as_ref().map(|pending| pending.load(&mut *store, instance)).transpose()?,
            gpus: self.gpus.as_ref().map(|gpus| gpus.load(&mut *store, instance)).transpose()?,
        })
    }
}

impl Exports {
    /// Answers as [`cugate_core::Policy::call`] does. A hook of an interface that the policy lacks does nothing.
    #[inline]
    pub fn call(&self, store: &mut Store<Host>, hook: Hook) -> Result<bool> {
        if let Hook::Launch(launch) | Hook::LaunchStarted(launch) = hook {
            store.data_mut().set_launch_name(&launch.shape.name);
        }
        let (Self { hooks, state, memory, .. }, residency) = (self, self.residency.as_ref());
        match hook {
            Hook::Launch(launch) => return Ok(hooks.call_launch(store, launch.into())? == Verdict::Run),
            Hook::AllowAllocation(job, bytes) => {
                return memory.as_ref().map_or(Ok(true), |memory| memory.call_allow_allocation(store, job, bytes));
            }
            Hook::JobJoined(job) => hooks.call_job_joined(store, &job.into()),
            Hook::JobChanged(job) => hooks.call_job_changed(store, &job.into()),
            Hook::JobLeft(job) => hooks.call_job_left(store, job),
            Hook::ClientJoined(client) => hooks.call_client_joined(store, &client.into()),
            Hook::ClientLeft(job, client) => hooks.call_client_left(store, job, client),
            Hook::QueueOpened(queue) => hooks.call_queue_opened(store, queue.into()),
            Hook::QueueClosed(job, queue) => hooks.call_queue_closed(store, job, queue),
            Hook::JobBusy(job) => hooks.call_job_busy(store, job),
            Hook::JobIdle(job) => hooks.call_job_idle(store, job),
            Hook::QueueBusy(job, queue) => hooks.call_queue_busy(store, job, queue),
            Hook::QueueIdle(job, queue) => hooks.call_queue_idle(store, job, queue),
            Hook::QueueWaits { job, queue, other } => hooks.call_queue_waits(store, job, queue, other),
            Hook::Synchronized { job, client, thread } => hooks.call_synchronized(store, job, client, thread),
            Hook::LaunchStarted(launch) => hooks.call_launch_started(store, launch.into()),
            Hook::Completed(work) => hooks.call_completed(store, work.into()),
            Hook::Timer(token) => hooks.call_timer(store, token),
            Hook::Hint { job, key, value } => hooks.call_hint(store, job, key, value),
            Hook::Restore { version, saved } => {
                state.as_ref().map_or(Ok(()), |state| state.call_restore(store, version, saved))
            }
            Hook::MemoryChanged(job, bytes) => {
                memory.as_ref().map_or(Ok(()), |memory| memory.call_memory_changed(store, job, bytes))
            }
            Hook::CardChanged(free) => residency.map_or(Ok(()), |it| it.call_card_changed(store, free)),
            Hook::ResidencyChanged { job, on_card, off_card, fixed } => {
                residency.map_or(Ok(()), |it| it.call_residency_changed(store, job, on_card, off_card, fixed))
            }
            Hook::RoomWanted(job, bytes) => residency.map_or(Ok(()), |it| it.call_room_wanted(store, job, bytes)),
            Hook::MoveBegan { job, out } => residency.map_or(Ok(()), |it| it.call_move_began(store, job, out)),
            Hook::MoveEnded { job, done, took } => {
                residency.map_or(Ok(()), |it| it.call_move_ended(store, job, done, took))
            }
            Hook::RequestBegan(request) => {
                self.requests.as_ref().map_or(Ok(()), |it| it.call_request_began(store, &request.into()))
            }
            Hook::RequestEnded(job, request) => {
                self.requests.as_ref().map_or(Ok(()), |it| it.call_request_ended(store, job, request))
            }
            Hook::PendingChanged { job, queue, pending } => {
                self.pending.as_ref().map_or(Ok(()), |it| it.call_pending_changed(store, job, queue, pending.into()))
            }
            Hook::GpusChanged(job, _) => self.gpus.as_ref().map_or(Ok(()), |it| it.call_gpus_changed(store, job)),
        }
        .map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    use wit_bindgen_core::wit_parser::{Resolve, WorldItem};

    use super::*;

    /// The interfaces that a world exports, each with its functions.
    fn exports_of(world: &str) -> Vec<(String, Vec<String>)> {
        let mut wit = Resolve::default();
        let package = wit.push_str("scheduler.wit", include_str!("../../../wit/scheduler.wit")).unwrap();
        let exports = wit.worlds[wit.packages[package].worlds[world]].exports.iter();
        let describe = |(key, item): (_, &WorldItem)| {
            let WorldItem::Interface { id, .. } = item else { panic!("only interfaces are bound, not {item:?}") };
            (wit.name_world_key(key), wit.interfaces[*id].functions.keys().cloned().collect())
        };
        exports.map(describe).collect()
    }

    #[test]
    fn each_function_that_the_wit_exports_is_called() {
        let mut exported: Vec<_> =
            exports_of("informed-policy").into_iter().flat_map(|(_, functions)| functions).collect();
        let mut called = [Hook::NAMES, &["describe", "configure", "save"]].concat();
        exported.sort();
        called.sort();
        assert_eq!(exported, called);
    }

    #[test]
    fn each_optional_interface_is_looked_for() {
        let required = exports_of("minimal-policy");
        let optional = exports_of("informed-policy").into_iter().filter(|interface| !required.contains(interface));
        assert_eq!(
            optional.map(|(name, _)| name).collect::<Vec<_>>(),
            [REQUESTS, PENDING, GPUS, RESIDENCY, STATE, MEMORY]
        );
    }
}
