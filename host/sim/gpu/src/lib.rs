//! A GPU in virtual time: deterministic, with no I/O and no clock.
//!
//! Contexts take turns in time slices, and a slice's end interrupts running kernels. A context with
//! nothing runnable yields at once. The streams of a context each run in order, and overlap while
//! their kernels fit the device.
//!
//! ```
//! use cugate_sim_gpu::{Gpu, Op, Spec};
//!
//! let mut gpu = Gpu::new(Spec::H100);
//! let context = gpu.add_context();
//! let stream = gpu.add_stream(context, 0);
//! let occupancy = Spec::H100.occupancy(264, 1024, 0, 32);
//! gpu.submit(stream, Op::Run { duration: 5_000, occupancy }, 7);
//! let finished = gpu.step(1_000_000).unwrap();
//! assert_eq!((finished.tag, finished.end, gpu.now()), (7, 5_000, 5_000));
//! ```
#![forbid(unsafe_code)]

mod gpu;
mod op;
mod spec;
mod streams;

pub use gpu::Gpu;
pub use op::{ContextId, Finished, Op, Position, StreamId};
pub use spec::{Occupancy, Spec};

pub type Nanos = u64;
