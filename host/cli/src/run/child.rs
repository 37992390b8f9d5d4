//! Runs the program, and passes on its signals and exit status as if it had been started directly.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::*;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::witness::Witness;
use crate::signals::{Blocked, set_of};

/// The signals that we forward. Job control reaches the whole process group anyway, and a fault is about us.
const PASSED_ON: [c_int; 17] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGABRT, SIGURG, SIGPWR, SIGXCPU,
    SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO,
];

/// What we inherited for SIGPIPE. Rust's runtime replaces it before `main`, and resets it in children.
static ON_BROKEN_PIPE: AtomicUsize = AtomicUsize::new(SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_BROKEN_PIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: ignoring is no handler, and is what the runtime is about to choose.
        ON_BROKEN_PIPE.store(unsafe { signal(SIGPIPE, SIG_IGN) }, Relaxed);
    }
    note
};

pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let blocked = Blocked::new(PASSED_ON.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).chain([SIGCHLD]));
    // SAFETY: neither disposition is a handler. If SIGCHLD were ignored, the exit status would be lost.
    let on_child = unsafe { signal(SIGCHLD, SIG_DFL) };
    let prepare = move || {
        blocked.restore();
        // SAFETY: as above.
        unsafe {
            signal(SIGCHLD, on_child);
            signal(SIGPIPE, ON_BROKEN_PIPE.load(Relaxed));
        }
        // The kernel kills the program when we die, since we cannot catch SIGKILL to forward it.
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // The witness starts first, so that it misses no signal. If it fails to start, every signal is forwarded.
    let mut witness = Witness::start();
    // SAFETY: the closure makes only system calls.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    let pid = child.id() as pid_t;
    loop {
        // Our threads block every signal, so none is lost between this look and the wait.
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let info = blocked.wait();
        if info.si_signo == SIGCHLD {
            continue;
        }
        let in_our_group = process::getpgid(Some(Pid::from_child(&child))) == Ok(process::getpgrp());
        let had_it = witness.as_mut().is_ok_and(|witness| witness.also_had(info.si_signo)) && in_our_group;
        // SAFETY: a signal that a process sent carries its id.
        let from_child = info.si_code <= 0 && unsafe { info.si_pid() } == pid;
        if !had_it && !from_child {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { kill(pid, info.si_signo) };
        }
    }
}

/// Ends this process as the program ended, by the same signal if it was one.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(killer) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the default disposition is no handler.
    unsafe { signal(killer, SIG_DFL) };
    let _ = set_of([killer]).thread_unblock();
    // SAFETY: no pointer is passed, and no handler runs.
    unsafe { raise(killer) };
    // The first process of a PID namespace survives its own signals.
    ExitCode::from(128 + killer as u8)
}
