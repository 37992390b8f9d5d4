//! Runs guest code under the limits, and describes its faults.

use std::fmt::Write;
use std::mem;

use cugate_core::{Action, Fault, Nanos, text};
use wasmtime::{Engine, Error, Result, Store, Trap, WasmBacktrace, format_err};

use crate::error::explain;
use crate::host::Host;
use crate::limits::{Limits, show_size};
use crate::stack::Stack;

/// The most bytes that a guest passes or returns at once, saved state aside. wasmtime checks it before
/// it allocates.
pub const TRANSFER: usize = 1 << 20;
const MAX_HANDLES: usize = 4096;

/// A store, and the stack that its guest runs on.
pub struct Sandbox {
    store: Store<Host>,
    stack: Stack,
}

impl Sandbox {
    pub fn new(engine: &Engine, limits: &Limits) -> Result<Self> {
        let mut store = Store::new(engine, Host::new(limits));
        store.limiter(|host| host);
        store.set_hostcall_fuel(TRANSFER);
        store.set_max_component_handles(MAX_HANDLES);
        Ok(Self { store, stack: Stack::new(limits.stack)? })
    }

    /// Runs guest code under the limits. Its actions are appended, unless it faults.
    #[inline]
    pub fn enter<T>(
        &mut self,
        hook: &str,
        now: Nanos,
        fuel: u64,
        actions: &mut Vec<Action>,
        body: impl FnOnce(&mut Store<Host>) -> Result<T>,
    ) -> Result<T, Fault> {
        let before = actions.len();
        let host = self.store.data_mut();
        host.begin_hook(now);
        mem::swap(&mut host.actions, actions);
        let result = self.stack.run(|| self.store.set_fuel(fuel).and_then(|()| body(&mut self.store)));
        let host = self.store.data_mut();
        host.log.flush(now, &mut host.actions);
        mem::swap(&mut host.actions, actions);
        result.map_err(|error| {
            actions.truncate(before);
            self.fault(hook, fuel, &error)
        })
    }

    /// Describes a fault: the hook and the cause on one line, then what the guest last wrote, then its backtrace.
    #[cold]
    fn fault(&mut self, hook: &str, fuel: u64, error: &Error) -> Fault {
        let host = self.store.data_mut();
        // This runs on our own stack, because demangling recurses as deeply as the guest's names make it.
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

/// Whether the guest passed more than [`TRANSFER`]. It goes by the message, since the error's type is private.
pub fn is_oversized(error: &Error) -> bool {
    error.root_cause().to_string().contains("fuel allocated for hostcalls")
}
