//! wasmtime's settings. The compiler and the runtime-only library must agree on them, so none is
//! left to a default that depends on cargo features or on the environment.

use std::num::NonZeroUsize;

use wasmtime::{Config, Engine, OperatorCost, WasmBacktraceDetails, WasmFeatures};

use crate::Limits;

/// Part of each cache key. Raise the last number with any change here that alters compiled code.
pub const SETTINGS: &str = concat!("cugate ", env!("CARGO_PKG_VERSION"), " ", env!("TARGET"), " 1");

/// The settings that shape compiled code. No limit is among them, so one entry serves any limits.
pub fn config() -> wasmtime::Result<Config> {
    let features = WasmFeatures::WASM2.difference(WasmFeatures::GC_TYPES)
        | WasmFeatures::COMPONENT_MODEL
        | WasmFeatures::EXTENDED_CONST
        | WasmFeatures::MULTI_MEMORY
        | WasmFeatures::TAIL_CALL;
    let mut config = Config::new();
    config
        // Naming the target leaves out this CPU's extensions: a home folder may serve a whole cluster.
        .target(env!("TARGET"))?
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(features, true)
        .concurrency_support(false)
        .consume_fuel(true)
        .operator_cost(costs())
        // Signal handlers and the unwinder's tables belong to the application.
        .signals_based_traps(false)
        .native_unwind_info(false)
        // A copy-on-write image needs a descriptor, which the application could close and reuse for its own data.
        .memory_init_cow(false)
        .memory_reservation(0)
        .memory_may_move(true)
        .memory_guard_size(64 << 10)
        .debug_symbols(false)
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .wasm_backtrace_max_frames(NonZeroUsize::new(20));
    Ok(config)
}

/// Extra fuel for the operators that call into wasmtime's runtime, on top of what they pay by the byte or element.
fn costs() -> OperatorCost {
    let mut costs = OperatorCost::new();
    (costs.MemoryGrow, costs.TableGrow) = (u8::MAX, u8::MAX);
    (costs.MemoryCopy, costs.MemoryFill, costs.MemoryInit, costs.RefFunc) = (16, 16, 16, 16);
    (costs.TableCopy, costs.TableFill, costs.TableInit) = (16, 16, 16);
    costs
}

/// An engine that runs compiled policies.
pub fn runtime(limits: &Limits) -> wasmtime::Result<Engine> {
    let mut config = config()?;
    #[cfg(feature = "compile")]
    config.enable_compiler(false);
    // With the whole limit reserved, growing never copies.
    config.memory_reservation_for_growth(limits.memory);
    config.max_wasm_stack(limits.stack as usize).async_stack_size(limits.stack as usize);
    Engine::new(&config)
}
