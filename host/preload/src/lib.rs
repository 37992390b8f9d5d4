//! `libcugate.so`: preloaded into a CUDA program, it makes the program's GPU work wait when told to.
//!
//! Every call is forwarded on the caller's thread and returns the driver's own result. Nothing
//! happens, not a thread, a file or a message, until the program uses CUDA.
//!
//! The modules below are layers, from the lowest up. Each imports only from earlier ones, and `session` hands each
//! what it needs. docs/architecture.md lists the threads and locks.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("cugate supports x86-64 Linux with glibc");

mod process;

mod children;
mod device;

mod link;

mod graphs;

mod memory;
mod queues;

mod swap;

mod session;

mod hooks;
