//! Runs the program so that nobody can tell that we stand in between.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use libc::*;
use rustix::process::{self, Resource, Rlimit, Signal};

use crate::signals::Blocked;

/// Job control reaches the whole process group by itself, and faults are our own.
const PASSED_ON: [c_int; 13] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGABRT, SIGURG, SIGPWR, SIGXCPU];

pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let blocked = Blocked::new(PASSED_ON.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).chain([SIGCHLD]));
    // SAFETY: neither disposition is a handler. If SIGCHLD were ignored, the exit status would be lost.
    let on_child = unsafe { signal(SIGCHLD, SIG_DFL) };
    let prepare = move || {
        blocked.restore();
        // SAFETY: as above.
        unsafe { signal(SIGCHLD, on_child) };
        // SIGKILL cannot be passed on in any other way.
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure makes only system calls.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    let (pid, leads_session) = (child.id() as pid_t, process::getsid(None) == Ok(process::getpid()));
    loop {
        // Our threads block every signal, so none is lost between this look and the wait.
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let info = blocked.wait();
        // The terminal sends to the whole group, except that it hangs up on the session's leader alone.
        // SAFETY: a signal that a process sent carries its id.
        let ours_alone = if info.si_code <= 0 {
            (unsafe { info.si_pid() }) != pid
        } else {
            info.si_signo == SIGHUP && leads_session
        };
        if ours_alone && info.si_signo != SIGCHLD {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { kill(pid, info.si_signo) };
        }
    }
}

/// Ends this process as the program ended, by the same signal if it was one.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(killer) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the set is initialised before use, and the default disposition is no handler.
    unsafe {
        let mut only = std::mem::zeroed();
        sigaddset(&mut only, killer);
        signal(killer, SIG_DFL);
        pthread_sigmask(SIG_UNBLOCK, &only, std::ptr::null_mut());
        raise(killer);
    }
    // The first process of a PID namespace survives its own signals.
    ExitCode::from(128 + killer as u8)
}
