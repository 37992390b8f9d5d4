//! Policies as WebAssembly components: [`cugate_core::Policy`] over wasmtime.
//!
//! This code runs inside other people's programs, so it prints nothing, installs no signal handler,
//! keeps no descriptor that they could close, and leaves compiling to a child that they cannot see.

mod bindings;
mod budget;
mod cache;
pub mod child;
#[cfg(feature = "compile")]
mod compile;
mod engine;
mod error;
mod exports;
mod host;
mod imports;
mod instance;
mod limits;
mod link;
mod loader;
mod log;
mod outlook;
mod policy;
mod residency;
mod sandbox;
mod source;
mod stack;
mod thread;
mod wasi;
mod watch;

pub use cache::{CacheError, cache_dir, cache_folder, prune_cache};
#[cfg(feature = "compile")]
pub use compile::compile_entry;
pub use error::LoadError;
pub use limits::{LimitError, Limits};
pub use link::{INTERFACE_VERSION, Inspection};
pub use loader::{HINDERED, Loader, check_pin, sha256};
pub use policy::WasmPolicy;
pub use source::{BUNDLED, PULLED, PULLED_PREFIX, Source, UnknownPolicy, registry_path};
pub use thread::spawn;
pub use watch::{Baseline, Watcher};
