//! One running copy of a policy. After a fault it must not be called again.

use cugate_core::units::show_fraction;
use cugate_core::{Action, Description, Fault, Hook, Nanos, Setup};
use wasmtime::format_err;

use crate::budget::Cpu;
use crate::error::LoadError;
use crate::exports::{Exports, Linked};
use crate::limits::{Limits, show_size};
use crate::sandbox::{Sandbox, TRANSFER, is_oversized};

/// Start-up gets the fuel of this many hooks, which is enough for an interpreter.
const START_FUEL: u64 = 5;

pub struct Instance {
    sandbox: Sandbox,
    exports: Exports,
    cpu: Cpu,
    fuel: u64,
}

impl Instance {
    pub fn new(linked: &Linked, limits: &Limits) -> Result<(Self, Description), LoadError> {
        let mut sandbox = Sandbox::new(linked.engine(), limits).map_err(LoadError::sandbox)?;

        // Actions asked for during start-up and `describe` are dropped, since there is nothing to schedule yet.
        let (fuel, ignored) = (limits.fuel.saturating_mul(START_FUEL), &mut Vec::new());
        // Filling the memory with its initial data costs fuel too.
        let exports = sandbox.enter("start-up", 0, fuel.saturating_add(limits.memory), ignored, |store| {
            let instance = linked.instantiate(store)?;
            Ok(linked.exports(store, &instance))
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
        actions: &mut Vec<Action>,
    ) -> Result<Result<(), String>, Fault> {
        self.sandbox.enter("configure", now, self.fuel, actions, |store| {
            store.data_mut().outlook.gpu.clone_from(&setup.device.uuid);
            self.exports.hooks.call_configure(store, &setup.into())
        })
    }

    #[inline]
    pub fn call(&mut self, now: Nanos, hook: Hook, actions: &mut Vec<Action>) -> Result<bool, Fault> {
        self.sandbox.enter(hook.name(), now, self.fuel, actions, |store| {
            store.data_mut().outlook.follow(hook);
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
            let saved = state.call_save(&mut *store);
            store.set_hostcall_fuel(TRANSFER);
            match saved {
                Ok(saved) if saved.len() as u64 <= most => Ok(saved),
                Err(error) if !is_oversized(&error) => Err(error),
                _ => Err(too_large()),
            }
        })
    }
}
