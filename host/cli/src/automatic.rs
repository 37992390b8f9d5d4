//! The automatic arbiter: starting one, and freeing it from what it inherits of whoever did.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, path};

use anyhow::{Context, bail};
use cugate_ipc::runtime::Runtime;
use cugate_ipc::variables;
use nix::sys::signal::SigSet;
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CpuSet};

use crate::options::OWN_PROGRAM;

pub const RETRY: Duration = Duration::from_millis(100);

/// Each with its flag for `ulimit`, and the least that does not hamper an arbiter.
const LIMITS: [(Resource, &str, u64); 7] = [
    (Resource::Fsize, "-f", 1 << 30),
    (Resource::As, "-v", u64::MAX),
    (Resource::Data, "-d", 8 << 30),
    (Resource::Cpu, "-t", u64::MAX),
    (Resource::Stack, "-s", 8 << 20),
    (Resource::Nofile, "-n", 4096),
    (Resource::Nproc, "-u", 1024),
];

/// Starts an arbiter that shares nothing with this process, and returns when it listens or has ended. `rules` are its
/// variables. A later attempt waits first, since another arbiter may be starting or leaving.
pub fn start(runtime: &Runtime, rules: &[(&str, String)], attempt: u32) -> anyhow::Result<()> {
    std::thread::sleep(RETRY * attempt.min(5));
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0(env::current_exe()?);
    command.args(["serve", "--automatic"]).env_clear().envs(rules.iter().cloned()).current_dir("/");
    command.env(variables::DIR, path::absolute(&runtime.path)?).env(variables::CACHE, cugate_wasm::cache_dir()?);
    // We may be in some job ourselves, and the arbiter is in none.
    command.env(variables::JOB, "");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: `detach` makes only system calls and allocates, which the C library's `fork` leaves possible.
    let mut go_between = unsafe { command.pre_exec(detach) }.spawn().context("cannot start the arbiter")?;
    let mut complaint = String::new();
    go_between.stderr.take().map(|mut errors| errors.read_to_string(&mut complaint)).transpose()?;
    // This fails if SIGCHLD is ignored, since the child has then been reaped.
    let _ = go_between.wait();
    match complaint.trim().trim_start_matches("cugate: ") {
        "" => Ok(()),
        complaint => bail!("cannot start the arbiter: {complaint}"),
    }
}

fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    // SAFETY: the parent only exits, and the child goes on to exec. Marking descriptors closes none
    // that is still in use, and a number that is not open is refused.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {}
            _ => libc::_exit(0),
        }
        for entry in std::fs::read_dir("/proc/self/fd")? {
            if let Some(descriptor @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
    Ok(())
}

/// Undoes what it may of `nice`, `taskset`, `chrt`, `ulimit` and the like, and gives a warning for each of the rest.
/// Call it before there is another thread.
pub fn shed_inheritance() -> Vec<String> {
    let mut kept = Vec::new();
    for (resource, flag, needed) in LIMITS {
        let Rlimit { current, maximum } = process::getrlimit(resource);
        let is_short = |limit: Option<u64>| limit.is_some_and(|limit| limit < needed);
        if is_short(current) {
            let enough = Some(needed).filter(|_| matches!(resource, Resource::Stack | Resource::Nofile));
            let set = |current, maximum| process::setrlimit(resource, Rlimit { current, maximum });
            let _ = if is_short(maximum) { set(enough, enough) } else { set(enough.or(maximum), maximum) }
                .or_else(|_| set(maximum, maximum));
            kept.extend(is_short(process::getrlimit(resource).current).then(|| format!("a hard `ulimit {flag}`")));
        }
    }
    // SAFETY: all zeroes is a priority of zero, and neither disposition is a handler.
    let is_normal = unsafe {
        for signal in (1..libc::SIGRTMIN()).filter(|signal| ![libc::SIGSEGV, libc::SIGBUS].contains(signal)) {
            libc::signal(
                signal,
                if [libc::SIGPIPE, libc::SIGXFSZ].contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL },
            );
        }
        libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed()) == 0
    };
    kept.extend((!is_normal).then(|| "a scheduling class from `chrt`".into()));
    let _ = process::setpriority_process(None, 0);
    kept.extend(process::getpriority_process(None).ok().filter(|nice| *nice > 0).map(|nice| format!("`nice` {nice}")));

    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let _ = thread::sched_setaffinity(None, &all);
    // SAFETY: no pointer is passed.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    let is_confined = thread::sched_getaffinity(None).is_ok_and(|cpus| cpus.count() == 1) && online > 1;
    kept.extend(is_confined.then(|| "a cgroup with one processor".into()));

    let _ = SigSet::empty().thread_set_mask();
    let _ = thread::set_name(c"cugate");
    process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let remedy = "`cugate serve`, started without that, takes over";
    kept.iter().map(|what| format!("the arbiter has {what} from the job that started it; {remedy}")).collect()
}
