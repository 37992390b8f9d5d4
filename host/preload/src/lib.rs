//! `libcugate.so`: preloaded into a CUDA program, it makes the program's GPU work wait when told to.
//!
//! Every call is forwarded on the caller's thread and returns the driver's own result. Nothing
//! happens, not a thread, a file or a message, until the program uses CUDA.
//!
//! No CUDA call is made while a queue's state is locked: the driver can block for as long as the GPU
//! is busy, and the thread that would unblock it may need that lock.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("cugate supports x86-64 Linux with glibc");

mod capture;
mod context;
mod durations;
mod guard;
mod hints;
mod intercept;
mod kernel;
mod launch;
mod link;
mod local;
mod memory;
mod monitor;
mod once;
mod policy;
mod profile;
mod queue;
mod registry;
mod session;
mod settings;
mod streams;
mod teardown;
