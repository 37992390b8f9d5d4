//! Runs a program that the application cannot notice.
//!
//! An ordinary child sends SIGCHLD, is reaped by the application's `wait`, and leaves no status if
//! SIGCHLD is ignored. A child cloned with no exit signal does none of that, but `execve` makes it
//! ordinary again. So a *keeper* of that kind, which never execs, starts the program and waits for it.
//! Both borrow our memory as after `vfork`, while a thread of ours sleeps, so they only make system calls.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{io, ptr};

use corosensei::stack::{DefaultStack, Stack};
use nix::sys::signal::{SIGCHLD, SigSet};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getppid, getrlimit, setrlimit};

use crate::thread;

const STACK: usize = 256 << 10;

pub struct Command {
    /// The program's path comes first.
    pub arguments: Vec<CString>,
    /// The whole environment.
    pub environment: Vec<CString>,
    /// The file that receives standard output and error.
    pub output: CString,
    /// Bytes of writable memory.
    pub memory: u64,
    pub timeout: Duration,
}

/// What the three processes share. Only one of them runs at a time.
struct Shared<'a> {
    command: &'a Command,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    program_stack: DefaultStack,
    /// The parent that the newest process expects.
    parent: Pid,
    error: Option<io::Error>,
    status: Option<ExitStatus>,
    timed_out: bool,
}

impl Command {
    /// Runs it to its end. `None` means that it was killed at the timeout. It dies with this process,
    /// and has every signal blocked, so a Ctrl-C that the application survives does not stop it.
    pub fn run(self) -> io::Result<Option<ExitStatus>> {
        thread::run_apart(move || self.run_keeper())?
    }

    fn run_keeper(&self) -> io::Result<Option<ExitStatus>> {
        let pointers = |strings: &[CString]| strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
        let mut shared = Shared {
            command: self,
            argv: pointers(&self.arguments),
            envp: pointers(&self.environment),
            program_stack: DefaultStack::new(STACK)?,
            parent: getpid(),
            error: None,
            status: None,
            timed_out: false,
        };
        let stack = DefaultStack::new(STACK)?;
        // A copy of the descriptor table would keep the application's pipes open, so the keeper shares it.
        // SAFETY: the stack is unused, and `shared` outlives the keeper, which has ended on return.
        let keeper = unsafe { vfork(keeper, &stack, libc::CLONE_FILES, &raw mut shared) }?;
        // SAFETY: no pointer is passed.
        unsafe { libc::waitpid(keeper, ptr::null_mut(), libc::__WCLONE) };
        match shared {
            Shared { error: Some(error), .. } => Err(error),
            Shared { timed_out: true, .. } => Ok(None),
            Shared { status, .. } => status.map(Some).ok_or_else(|| io::Error::other("it was killed")),
        }
    }
}

/// Runs `entry` in a new process that shares our memory, and returns once that has exited or exec'd.
///
/// # Safety
/// Nothing else may use `stack` or `shared` meanwhile, and the thread must have its signals blocked.
unsafe fn vfork(
    entry: extern "C" fn(*mut c_void) -> c_int,
    stack: &DefaultStack,
    flags: c_int,
    shared: *mut Shared,
) -> io::Result<libc::pid_t> {
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK;
    // SAFETY: CLONE_VFORK suspends this thread, so the child has its thread-local storage to itself.
    check(unsafe { libc::clone(entry, stack.base().get() as *mut c_void, flags, shared.cast()) })
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The body of a cloned process: ties its life to its parent's, and records the failure of `step`.
///
/// # Safety
/// `shared` must be the argument that [`vfork`] passed on.
unsafe fn enter(shared: *mut c_void, step: fn(&mut Shared) -> io::Result<()>) -> c_int {
    // SAFETY: every other user of it is suspended.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    let tied = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    if getppid() == Some(shared.parent)
        && let Err(error) = tied.map_err(io::Error::from).and_then(|()| step(shared))
    {
        shared.error = Some(error);
    }
    1
}

extern "C" fn keeper(shared: *mut c_void) -> c_int {
    // SAFETY: only `vfork` calls this.
    unsafe { enter(shared, supervise) }
}

extern "C" fn program(shared: *mut c_void) -> c_int {
    // SAFETY: only `vfork` calls this.
    unsafe { enter(shared, execute) }
}

fn supervise(shared: &mut Shared) -> io::Result<()> {
    shared.parent = getpid();
    let (start, mut status, sigchld) = (Instant::now(), 0, SigSet::from(SIGCHLD));
    // SAFETY: the keeper has its own signal dispositions, and the program has left its stack and `shared`
    // when `vfork` returns.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let pointer = &raw mut *shared;
        let pid = vfork(program, &(*pointer).program_stack, libc::SIGCHLD, pointer)?;
        while check(libc::waitpid(pid, &mut status, if shared.timed_out { 0 } else { libc::WNOHANG }))? == 0 {
            let left = shared.command.timeout.saturating_sub(start.elapsed());
            if left.is_zero() {
                libc::kill(pid, libc::SIGKILL);
                shared.timed_out = true;
            }
            let left = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() };
            libc::sigtimedwait(sigchld.as_ref(), ptr::null_mut(), &left);
        }
    }
    shared.status = Some(ExitStatus::from_raw(status));
    Ok(())
}

fn execute(shared: &mut Shared) -> io::Result<()> {
    // Unlike the address space, data leaves out what malloc merely reserves for each thread.
    for (resource, most) in [(Resource::Data, shared.command.memory), (Resource::Core, 0)] {
        let most = Some(getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    // SAFETY: this process has its own descriptor table and uses nothing from it. The strings end in
    // NUL, and the lists in a null pointer.
    unsafe {
        thread::leave_descriptors();
        check(libc::dup2(check(libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY))?, 0))?;
        let output = check(libc::open(shared.command.output.as_ptr(), libc::O_WRONLY | libc::O_CREAT, 0o600))?;
        check(libc::dup2(output, 1))?;
        check(libc::dup2(output, 2))?;
        // The function of that name is hooked, and would make the program part of the job.
        check(libc::syscall(libc::SYS_execve, shared.argv[0], shared.argv.as_ptr(), shared.envp.as_ptr()) as c_int)
            .map(drop)
    }
}
