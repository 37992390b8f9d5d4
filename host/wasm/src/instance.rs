//! One running copy of a policy. After a fault it must not be called again.

use std::fmt::Write;
use std::mem;

use cugate_core::units::show_fraction;
use cugate_core::{Description, Fault, Hook, Nanos, Request, Setup, text};
use wasmtime::component::{self, ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::{Error, Result, Store, Trap, WasmBacktrace, format_err};

use crate::bindings::{Hooks, MinimalPolicyPre, Verdict};
use crate::budget::Cpu;
use crate::error::explain;
use crate::host::Host;
use crate::limits::show_size;
use crate::stack::Stack;
use crate::{Limits, LoadError, link};

/// The most bytes that a guest passes or returns at once, saved state aside. wasmtime checks it before
/// it allocates.
const TRANSFER: usize = 1 << 20;
/// An interpreter's start-up costs this many hooks' worth of fuel, at most.
const START_FUEL: u64 = 5;
const MAX_HANDLES: usize = 4096;

struct StateHooks {
    save: TypedFunc<(), (Vec<u8>,)>,
    restore: TypedFunc<(u32, Vec<u8>), ()>,
}

struct MemoryHooks {
    changed: TypedFunc<(u32, u64), ()>,
    allow: TypedFunc<(u32, u64), (bool,)>,
}

struct Exports {
    hooks: Hooks,
    state: Option<StateHooks>,
    memory: Option<MemoryHooks>,
}

/// A store, and the stack that its guest runs on.
struct Sandbox {
    store: Store<Host>,
    stack: Stack,
}

pub struct Instance {
    sandbox: Sandbox,
    exports: Exports,
    cpu: Cpu,
    fuel: u64,
}

impl Instance {
    pub fn new(linked: &MinimalPolicyPre<Host>, limits: &Limits) -> Result<(Self, Description), LoadError> {
        let mut store = Store::new(linked.engine(), Host::new(limits));
        store.limiter(|host| host);
        store.set_hostcall_fuel(TRANSFER);
        store.set_max_component_handles(MAX_HANDLES);
        let mut sandbox = Sandbox { store, stack: Stack::new(limits.stack).map_err(LoadError::sandbox)? };

        // Nothing is there to be scheduled yet, so what it asks for is dropped.
        let (fuel, ignored) = (limits.fuel.saturating_mul(START_FUEL), &mut Vec::new());
        // Filling the memory with its initial data costs fuel too.
        let exports = sandbox.enter("start-up", 0, fuel.saturating_add(limits.memory), ignored, |store| {
            let instance = linked.instance_pre().instantiate(&mut *store)?;
            Ok(Exports::find(store, &instance))
        })?;
        let exports = exports.map_err(LoadError::mismatch)?;
        let description = sandbox.enter("describe", 0, fuel, ignored, |store| exports.hooks.call_describe(store))?;
        Ok((Self { sandbox, exports, cpu: Cpu::new(limits), fuel: limits.fuel }, description.into()))
    }

    /// The inner error is the policy's own refusal.
    pub fn configure(
        &mut self,
        now: Nanos,
        setup: &Setup,
        requests: &mut Vec<Request>,
    ) -> Result<Result<(), String>, Fault> {
        self.sandbox.enter("configure", now, self.fuel, requests, |store| {
            self.exports.hooks.call_configure(store, &setup.into())
        })
    }

    #[inline]
    pub fn call(&mut self, now: Nanos, hook: Hook, requests: &mut Vec<Request>) -> Result<bool, Fault> {
        self.sandbox.enter(name(&hook), now, self.fuel, requests, |store| {
            let answer = self.exports.call(store, hook)?;
            let used = self.fuel - store.get_fuel()?;
            let within_share = match hook {
                Hook::Timer(_) => self.cpu.charge_timer(now, used),
                _ => self.cpu.charge_event(now, used, store.data().set_timer),
            };
            within_share.then_some(answer).ok_or_else(|| {
                let percent = show_fraction(store.data().limits.cpu);
                format_err!(
                    "its timers and long hooks use more than {percent} of a core (`--policy-limit cpu=PERCENT`)"
                )
            })
        })
    }

    pub fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault> {
        let Some(state) = &self.exports.state else { return Ok(Vec::new()) };
        self.sandbox.enter("save", now, self.fuel, &mut Vec::new(), |store| {
            let most = store.data().limits.state;
            let too_large =
                || format_err!("its saved state is larger than {} (`--policy-limit state=SIZE`)", show_size(most));
            store.set_hostcall_fuel(TRANSFER.max(most as usize));
            let saved = state.save.call(&mut *store, ());
            store.set_hostcall_fuel(TRANSFER);
            match saved {
                Ok((saved,)) if saved.len() as u64 <= most => Ok(saved),
                Err(error) if !is_oversized(&error) => Err(error),
                _ => Err(too_large()),
            }
        })
    }
}

impl Sandbox {
    /// Runs guest code under the limits. Its requests are appended, unless it faults.
    #[inline]
    fn enter<T>(
        &mut self,
        hook: &str,
        now: Nanos,
        fuel: u64,
        requests: &mut Vec<Request>,
        body: impl FnOnce(&mut Store<Host>) -> Result<T>,
    ) -> Result<T, Fault> {
        let before = requests.len();
        let host = self.store.data_mut();
        host.begin_hook(now);
        mem::swap(&mut host.requests, requests);
        let result = self.stack.run(|| self.store.set_fuel(fuel).and_then(|()| body(&mut self.store)));
        let host = self.store.data_mut();
        host.launch_name = None;
        host.log.flush(now, &mut host.requests);
        mem::swap(&mut host.requests, requests);
        result.map_err(|error| {
            requests.truncate(before);
            self.fault(hook, fuel, &error)
        })
    }

    /// The hook and the cause on one line, then what the guest last wrote, then its backtrace.
    #[cold]
    fn fault(&mut self, hook: &str, fuel: u64, error: &Error) -> Fault {
        let host = self.store.data_mut();
        // Demangling recurses, and the names are the guest's.
        let report = self.stack.run(|| {
            let mut report = format!("in `{hook}`: ");
            match error.downcast_ref::<Trap>() {
                Some(Trap::OutOfFuel) => {
                    write!(report, "it used all its {fuel} fuel, as an endless loop would (`--policy-limit fuel=N`)")
                }
                Some(Trap::StackOverflow) => {
                    write!(
                        report,
                        "it overflowed its stack of {} (`--policy-limit stack=SIZE`)",
                        show_size(host.limits.stack)
                    )
                }
                _ if is_oversized(error) => {
                    write!(report, "it passed more than {} at once", show_size(TRANSFER as u64))
                }
                _ => write!(report, "{}", explain(&format_err!("{}", error.root_cause()))),
            }?;
            for line in host.log.last_words().lines() {
                write!(report, "\n{}", text::line(line))?;
            }
            let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
            for (depth, frame) in frames.iter().enumerate() {
                let name = frame.func_name().map(|name| rustc_demangle::demangle(text::clip(name, 1024)));
                let name = name.map_or_else(|| format!("function {}", frame.func_index()), |name| format!("{name:#}"));
                let heading = if depth == 0 { Fault::BACKTRACE } else { "" };
                let offset = frame.module_offset().unwrap_or(0);
                write!(report, "{heading}\n{depth:>4}: {offset:#8x} {}", text::line(text::clip(&name, 200)))?;
            }
            Ok(report)
        });
        Fault(report.unwrap_or_else(|error| explain(&error)))
    }
}

/// wasmtime keeps the type of this error private.
fn is_oversized(error: &Error) -> bool {
    error.root_cause().to_string().contains("fuel allocated for hostcalls")
}

impl Exports {
    fn find(store: &mut Store<Host>, instance: &component::Instance) -> Result<Self> {
        let hooks = crate::bindings::MinimalPolicy::new(&mut *store, instance)?.cugate_scheduler_hooks().clone();
        let (mut state, mut memory) = (None, None);
        if let Some(at) = instance.get_export_index(&mut *store, None, link::STATE) {
            let save = function(store, instance, &at, "save")?;
            state = Some(StateHooks { save, restore: function(store, instance, &at, "restore")? });
        }
        if let Some(at) = instance.get_export_index(&mut *store, None, link::MEMORY) {
            let changed = function(store, instance, &at, "memory-changed")?;
            memory = Some(MemoryHooks { changed, allow: function(store, instance, &at, "allow-allocation")? });
        }
        Ok(Self { hooks, state, memory })
    }

    #[inline]
    fn call(&self, store: &mut Store<Host>, hook: Hook) -> Result<bool> {
        if let Hook::Launch(launch) | Hook::LaunchStarted(launch) = hook {
            store.data_mut().launch_name = Some(launch.shape.name.clone());
        }
        let Self { hooks, state, memory } = self;
        match hook {
            Hook::Launch(launch) => return Ok(hooks.call_launch(store, launch.into())? == Verdict::Run),
            Hook::AllowAllocation(job, bytes) => {
                return memory.as_ref().map_or(Ok(true), |memory| Ok(memory.allow.call(store, (job, bytes))?.0));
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
                state.as_ref().map_or(Ok(()), |s| s.restore.call(store, (version, saved.into())))
            }
            Hook::MemoryChanged(job, bytes) => memory.as_ref().map_or(Ok(()), |m| m.changed.call(store, (job, bytes))),
        }
        .map(|()| true)
    }
}

fn function<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
    store: &mut Store<Host>,
    instance: &component::Instance,
    interface: &component::ComponentExportIndex,
    name: &str,
) -> Result<TypedFunc<Params, Results>> {
    let index = instance.get_export_index(&mut *store, Some(interface), name);
    instance.get_typed_func(store, index.ok_or_else(|| format_err!("`{name}` is missing"))?)
}

/// As the WIT spells it.
fn name(hook: &Hook) -> &'static str {
    match hook {
        Hook::JobJoined(_) => "job-joined",
        Hook::JobChanged(_) => "job-changed",
        Hook::JobLeft(_) => "job-left",
        Hook::ClientJoined(_) => "client-joined",
        Hook::ClientLeft(..) => "client-left",
        Hook::QueueOpened(_) => "queue-opened",
        Hook::QueueClosed(..) => "queue-closed",
        Hook::JobBusy(_) => "job-busy",
        Hook::JobIdle(_) => "job-idle",
        Hook::QueueBusy(..) => "queue-busy",
        Hook::QueueIdle(..) => "queue-idle",
        Hook::QueueWaits { .. } => "queue-waits",
        Hook::Synchronized { .. } => "synchronized",
        Hook::Launch(_) => "launch",
        Hook::LaunchStarted(_) => "launch-started",
        Hook::Completed(_) => "completed",
        Hook::Timer(_) => "timer",
        Hook::Hint { .. } => "hint",
        Hook::Restore { .. } => "restore",
        Hook::MemoryChanged(..) => "memory-changed",
        Hook::AllowAllocation(..) => "allow-allocation",
    }
}
