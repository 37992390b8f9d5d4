//! A fake host, so that `cargo test` runs a policy natively and in virtual time.
//!
//! A test plays the applications on a [`FakeHost`], which calls the hooks in the order of the real host, and applies
//! the policy's actions. Ids are those that it returns.
//!
//! ```
//! use cugate_sdk::testing::*;
//! use cugate_sdk::*;
//!
//! /// Keeps each new job waiting for a while.
//! struct Stagger(Nanos);
//!
//! impl Policy for Stagger {
//!     const NAME: &str = "stagger";
//!     const SETTINGS: &[Setting] = &[Setting::new("delay", "100ms", "How long a new job waits")];
//!
//!     fn new(setup: &Setup) -> Result<Self, String> {
//!         setup.duration("delay").map(Self)
//!     }
//!
//!     fn job_joined(&mut self, job: &Job) {
//!         host::set_job_mode(job.id, Mode::Closed);
//!         host::set_timer(job.id, self.0);
//!     }
//!
//!     fn timer(&mut self, job: u32) {
//!         host::set_job_mode(job, Mode::Open);
//!     }
//! }
//!
//! let mut host = FakeHost::<Stagger>::new(&[("delay", "30ms")])?;
//! let train = host.join(job("train"));
//! host.busy(train);
//! assert_eq!(host.mode(train), Mode::Closed);
//! host.run(100 * MILLISECOND);
//! assert_eq!((host.mode(train), host.gpu_time(train)), (Mode::Open, 70 * MILLISECOND));
//! # Ok::<(), String>(())
//! ```
//!
//! It has no watchdog and none of the limits on a policy, and its GPU is a crude one: `cugate simulate` has those. A
//! method panics on an id that is not there.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod actions;
pub(crate) mod imports;
mod jobs;
mod observe;
mod requests;
mod specs;
mod succession;
mod work;
mod world;

pub use specs::{JobSpec, LaunchSpec, Machine, RequestSpec, job, kernel, request};
pub use world::Move;
use world::World;

use crate::*;

/// One GPU under the policy `P`. Its clock starts at one second, and moves only in [`advance`](Self::advance) and
/// [`run`](Self::run).
pub struct FakeHost<P> {
    policy: P,
    world: World,
}

impl<P: Policy> std::fmt::Debug for FakeHost<P> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "FakeHost({})", P::NAME)
    }
}

impl<P: Policy> FakeHost<P> {
    /// Configures the policy on the default [`Machine`]. A setting that is left out has its fallback. The error is the
    /// policy's own, or names a key that it does not declare.
    pub fn new(settings: &[(&str, &str)]) -> Result<Self, String> {
        Self::on(Machine::default(), settings)
    }

    /// The same on another machine.
    pub fn on(machine: Machine, settings: &[(&str, &str)]) -> Result<Self, String> {
        let (setup, mut world) = (machine.setup::<P>(settings)?, World::new(machine));
        let mut host = Self { policy: imports::lend(&mut world, || P::new(&setup))?, world };
        host.settle();
        Ok(host)
    }

    /// The policy, for a look at its state.
    pub fn policy(&self) -> &P {
        &self.policy
    }

    /// Runs any code as if it were a hook, and applies its actions. Hooks that have no method here are called this way,
    /// as in `host.call(|policy| policy.room_wanted(job, 1 << 30))`.
    pub fn call<R>(&mut self, hook: impl FnOnce(&mut P) -> R) -> R {
        let result = self.tell(hook);
        self.settle();
        result
    }

    /// Lets time pass, and fires each timer as it falls due. No work finishes.
    pub fn advance(&mut self, time: Nanos) {
        let end = self.world.now.saturating_add(time);
        while let Some((due, token)) = self.world.first_timer().filter(|(due, _)| *due <= end) {
            self.world.pass_to(due);
            self.world.timers.remove(&token);
            self.call(|policy| policy.timer(token));
        }
        self.world.pass_to(end);
    }

    /// Calls a hook. Its actions wait for `settle`, at the end of the event.
    fn tell<R>(&mut self, hook: impl FnOnce(&mut P) -> R) -> R {
        imports::lend(&mut self.world, || hook(&mut self.policy))
    }
}
