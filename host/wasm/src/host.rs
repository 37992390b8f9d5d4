//! The `host` interface, and the state behind it and WASI.

use std::sync::Arc;

use cugate_core::{Nanos, Request, text};
use wasmtime::component::LinkerInstance;
use wasmtime::{ResourceLimiter, Result, StoreContextMut, Trap, ensure};

use crate::Limits;
use crate::bindings::Mode;
use crate::limits::show_size;
use crate::log::Log;

/// The fuel of a call to the host, on top of one for each byte that it moves.
const CALL_FUEL: u64 = 100;
/// Longer than any that the scheduler accepts.
const MAX_METRIC_NAME: usize = 136;
/// Python's runtime is some tens of core modules that share one memory.
const MAX_INSTANCES: usize = 128;
const MAX_MEMORIES: usize = 8;

pub type Context<'a> = StoreContextMut<'a, Host>;

pub struct Host {
    pub limits: Limits,
    pub now: Nanos,
    pub requests: Vec<Request>,
    pub log: Log,
    pub random: fastrand::Rng,
    pub launch_name: Option<Arc<str>>,
    /// Whether this hook has set a timer.
    pub set_timer: bool,
    calls: u64,
    memory: u64,
    table_elements: u64,
}

impl Host {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            now: 0,
            requests: Vec::new(),
            log: Log::new(limits.log),
            random: fastrand::Rng::with_seed(0x6375_6761_7465),
            launch_name: None,
            set_timer: false,
            calls: 0,
            memory: 0,
            table_elements: 0,
        }
    }

    #[inline]
    pub fn begin_hook(&mut self, now: Nanos) {
        (self.now, self.calls, self.set_timer) = (now, 0, false);
        self.log.begin_hook();
    }
}

/// Accounts for a call to the host that moves `bytes`. Fuel by itself counts only the guest's work.
pub fn charge<'a>(context: &'a mut Context, bytes: usize) -> Result<&'a mut Host> {
    let left = context.get_fuel()?.checked_sub(CALL_FUEL.saturating_add(bytes as u64));
    context.set_fuel(left.ok_or(Trap::OutOfFuel)?)?;
    let host = context.data_mut();
    host.calls += 1;
    let most = host.limits.actions;
    ensure!(host.calls <= most, "it called the host more than {most} times in one hook (`--policy-limit actions=N`)");
    // The requests of a takeover pile up over all its hooks.
    ensure!(
        host.requests.len() as u64 <= 4 * most,
        "it piled up more than {} actions (`--policy-limit actions=N`)",
        4 * most
    );
    Ok(host)
}

fn request(mut context: Context, request: Request) -> Result<()> {
    charge(&mut context, 0)?.requests.push(request);
    Ok(())
}

pub fn define(host: &mut LinkerInstance<Host>) -> Result<()> {
    host.func_wrap("now", |mut cx, ()| Ok((charge(&mut cx, 0)?.now,)))?;
    host.func_wrap("set-job-mode", |cx, (job, mode): (u32, Mode)| request(cx, Request::SetJobMode(job, mode.into())))?;
    host.func_wrap("set-queue-mode", |cx, (queue, mode): (u32, Option<Mode>)| {
        request(cx, Request::SetQueueMode(queue, mode.map(Into::into)))
    })?;
    host.func_wrap("release", |cx, (launch,)| request(cx, Request::Release(launch)))?;
    host.func_wrap("set-timer", |mut cx, (token, delay)| {
        cx.data_mut().set_timer = true;
        request(cx, Request::SetTimer { token, delay })
    })?;
    host.func_wrap("cancel-timer", |cx, (token,)| request(cx, Request::CancelTimer(token)))?;
    host.func_wrap("launch-name", |mut cx, ()| {
        let name = cx.data().launch_name.clone().unwrap_or_default();
        charge(&mut cx, name.len())?;
        Ok((name,))
    })?;
    host.func_wrap("log", |mut cx, (message,): (String,)| {
        let host = charge(&mut cx, message.len())?;
        host.log.line(host.now, &message, &mut host.requests);
        Ok(())
    })?;
    host.func_wrap("set-metric", |mut cx, (name, value): (String, f64)| {
        let metric = Request::SetMetric(text::clip(&name, MAX_METRIC_NAME).into(), value);
        charge(&mut cx, name.len())?.requests.push(metric);
        Ok(())
    })
}

/// Growth past a limit traps, which names the cause; a refusal would end in the guest's own abort.
impl ResourceLimiter for Host {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let most = self.limits.memory;
        let allowed = grow(&mut self.memory, current, desired, maximum);
        ensure!(self.memory <= most, "it needs more than {} of memory (`--policy-limit memory=SIZE`)", show_size(most));
        Ok(allowed)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let most = self.limits.tables;
        let allowed = grow(&mut self.table_elements, current, desired, maximum);
        ensure!(self.table_elements <= most, "it needs more than {most} table elements (`--policy-limit tables=N`)");
        Ok(allowed)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

/// Adds the growth to `total`, unless the guest's own declared maximum forbids it.
fn grow(total: &mut u64, current: usize, desired: usize, maximum: Option<usize>) -> bool {
    let allowed = maximum.is_none_or(|maximum| desired <= maximum);
    if allowed {
        *total = total.saturating_add(desired.saturating_sub(current) as u64);
    }
    allowed
}
