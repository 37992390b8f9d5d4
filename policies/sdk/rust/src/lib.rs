//! Write a cugate scheduling policy in Rust: implement [`Policy`], act through [`host`], and [`export!`] it.
//!
//! ```no_run
//! use cugate_sdk::*;
//!
//! /// Keeps each new job waiting for a while.
//! struct Stagger {
//!     delay: Nanos,
//! }
//!
//! impl Policy for Stagger {
//!     const NAME: &str = "stagger";
//!     const SETTINGS: &[Setting] = &[Setting::new("delay", "100ms", "How long a new job waits")];
//!
//!     fn new(setup: &Setup) -> Result<Self, String> {
//!         Ok(Self { delay: setup.duration("delay")? })
//!     }
//!
//!     fn job_joined(&mut self, job: &Job) {
//!         host::set_job_mode(job.id, Mode::Closed);
//!         host::set_timer(job.id, self.delay);
//!     }
//!
//!     fn timer(&mut self, job: u32) {
//!         host::set_job_mode(job, Mode::Open);
//!     }
//! }
//!
//! export!(Stagger);
//! # fn main() {}
//! ```
//!
//! [`parts`] has the machinery of the bundled policies, and [`testing`] a fake host for `cargo test`.
//! `wit/scheduler.wit` has the units of every field and the order of the hooks.

mod exports;
pub mod host;
pub mod parse;
pub mod parts;
mod policy;
mod settings;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "informed-policy",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        additional_derives: [PartialEq, Eq],
    });
}

#[cfg(target_family = "wasm")]
use bindings::cugate::scheduler as imports;
pub use bindings::cugate::scheduler::types::{
    Client, ClientId, Device, Dim3, Job, JobId, Launch, LaunchId, LaunchKind, Mode, Nanos, Pair, Placement, Queue,
    QueueId, Setup, Verdict, Work,
};
pub use bindings::exports::cugate::scheduler::request_hooks::{Request, RequestId};
#[doc(hidden)]
pub use exports::Exports;
pub use imports::{gpus, pending, residency, sharing, tenants};
pub use pending::Backlog;
pub use policy::Policy;
pub use settings::Setting;
#[cfg(not(target_family = "wasm"))]
use testing::imports;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

impl Dim3 {
    /// The blocks of a grid, or the threads of a block.
    pub fn count(&self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }
}

/// Makes a [`Policy`] the one that this component exports.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
        type CugateExports = $crate::Exports<$policy>;
        // A native linker refuses the names of the exports, and unit tests need none.
        #[cfg(target_family = "wasm")]
        $crate::bindings::export_bindings!(CugateExports with_types_in $crate::bindings);
    };
}

/// Adds a line to the policy log, with the arguments of `format!`.
#[macro_export]
macro_rules! log {
    ($($argument:tt)*) => {
        $crate::host::log(&::std::format!($($argument)*))
    };
}
