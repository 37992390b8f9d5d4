//! Keeps the job known to the arbiter for as long as it runs, starting one if there is none.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, path, thread};

use anyhow::{Context, bail};
use cugate_core::{Nanos, text, units};
use cugate_ipc::control::{self, Error};
use cugate_ipc::ledger::Ledger;
use cugate_ipc::message::{JobClaim, Reply, Report, Role};
use cugate_ipc::runtime::Runtime;
use cugate_ipc::{frame, variables};

use super::say;

/// How long another arbiter may take to start, or to leave.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_millis(100);

/// `rules` are variables for an arbiter that this call starts.
pub fn join(
    runtime: Runtime,
    job: JobClaim,
    ledger: Arc<Ledger>,
    rules: &[(&str, String)],
    max_hold: Option<Nanos>,
) -> anyhow::Result<()> {
    let (began, mut attempts) = (Instant::now(), 0);
    let socket = loop {
        match control::open(&runtime, Role::Runner(job.clone())) {
            Ok((socket, welcome)) => {
                explain(&job, max_hold, welcome);
                break Some(socket);
            }
            Err(Error::NotRunning(_)) if began.elapsed() < PATIENCE => {
                thread::sleep(RETRY * attempts.min(5));
                start(&runtime, rules)?;
                attempts += 1;
            }
            Err(error @ Error::Silent(_)) => {
                say(format_args!("{error}; the job runs unscheduled until then"));
                break None;
            }
            Err(error) => return Err(error.into()),
        }
    };
    cugate_wasm::spawn("cugate-job", move || stay_joined(&runtime, job, &ledger, socket))?;
    Ok(())
}

/// Tells the user if the arbiter changed the priority or `--max-hold` that they asked for.
fn explain(job: &JobClaim, asked_max_hold: Option<Nanos>, welcome: Reply) {
    let Reply::Welcome { attributes, max_hold, .. } = welcome else { return };
    if attributes.priority != job.attributes.priority {
        say(format_args!("the operator allows you priority {} at most, so the job has that", attributes.priority));
    }
    if asked_max_hold.is_some_and(|asked| asked != max_hold) {
        let in_force = units::show_duration(max_hold);
        say(format_args!("the running arbiter's --max-hold of {in_force} applies; `cugate serve` sets it"));
    }
}

fn stay_joined(runtime: &Runtime, mut job: JobClaim, ledger: &Ledger, mut socket: Option<UnixStream>) {
    let mut welcome = None;
    loop {
        match welcome.take().map(Ok).or_else(|| socket.as_mut().map(frame::read)) {
            Some(Ok(Reply::Cap(cap) | Reply::Welcome { cap, .. })) => {
                ledger.take_cap(cap);
                let mut report = Vec::new();
                frame::encode(&Report::CapTaken(cap.revision), &mut report);
                // The next read finds out if the arbiter has gone.
                let _ = socket.as_mut().map(|socket| socket.write_all(&report));
            }
            Some(Ok(Reply::Attributes(attributes))) => job.attributes = attributes,
            Some(Ok(Reply::Notice(notice))) => say(format_args!("{notice}")),
            Some(Ok(Reply::Refused(why))) => say(format_args!("{}", text::block(&why))),
            Some(Ok(_)) => {}
            Some(Err(_)) | None => {
                thread::sleep(RETRY * 3);
                job.cap = ledger.cap();
                (socket, welcome) = control::open(runtime, Role::Runner(job.clone())).ok().unzip();
            }
        }
    }
}

/// Starts an arbiter that shares nothing with this process, and returns when it listens or has ended.
pub fn start(runtime: &Runtime, rules: &[(&str, String)]) -> anyhow::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["serve", "--automatic"]).env_clear().envs(rules.iter().cloned()).current_dir("/");
    command.env(variables::DIR, path::absolute(&runtime.path)?).env(variables::CACHE, cugate_wasm::cache_dir()?);
    // We may be in some job ourselves, and the arbiter is in none.
    command.env(variables::JOB, "");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: `detach` makes only system calls, and allocates only where this process has one thread.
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
