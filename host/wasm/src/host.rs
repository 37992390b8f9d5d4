//! The state behind a policy's imports, and the limits on their use.

use std::sync::Arc;

use cugate_core::{Action, Nanos};
use wasmtime::{ResourceLimiter, Result, StoreContextMut, Trap, ensure};

use crate::limits::{Limits, show_size};
use crate::log::Log;
use crate::outlook::Outlook;

/// The fuel of a call to the host, on top of one for each byte that it moves.
const CALL_FUEL: u64 = 100;
/// The most core instances in a policy. Python's runtime alone has some tens.
const MAX_INSTANCES: usize = 128;
const MAX_MEMORIES: usize = 8;

pub type Context<'a> = StoreContextMut<'a, Host>;

pub struct Host {
    pub limits: Limits,
    pub now: Nanos,
    pub actions: Vec<Action>,
    pub log: Log,
    pub outlook: Outlook,
    pub random: fastrand::Rng,
    /// Whether this hook has set a timer.
    pub set_timer: bool,
    /// The name of the last launch. It outlives its hook, so that a repeated kernel costs no atomic operation.
    launch_name: Arc<str>,
    /// Whether this hook is about that launch.
    in_launch: bool,
    calls: u64,
    memory: u64,
    table_elements: u64,
}

impl Host {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            now: 0,
            actions: Vec::new(),
            log: Log::new(limits.log),
            outlook: Outlook::default(),
            random: fastrand::Rng::with_seed(0x6375_6761_7465),
            set_timer: false,
            launch_name: Arc::default(),
            in_launch: false,
            calls: 0,
            memory: 0,
            table_elements: 0,
        }
    }

    #[inline]
    pub fn begin_hook(&mut self, now: Nanos) {
        (self.now, self.calls, self.set_timer, self.in_launch) = (now, 0, false, false);
        self.log.begin_hook();
    }

    /// Sets what [`Self::launch_name`] gives until the next hook begins.
    #[inline]
    pub fn set_launch_name(&mut self, name: &Arc<str>) {
        if !Arc::ptr_eq(&self.launch_name, name) {
            self.launch_name = name.clone();
        }
        self.in_launch = true;
    }

    pub fn launch_name(&self) -> &str {
        if self.in_launch { &self.launch_name } else { "" }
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
    // While a new instance is told the live state, its actions accumulate over many hooks.
    ensure!(
        host.actions.len() as u64 <= 4 * most,
        "it piled up more than {} actions (`--policy-limit actions=N`)",
        4 * most
    );
    Ok(host)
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
