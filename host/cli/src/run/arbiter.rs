//! Keeps the job known to the arbiter for as long as it runs, starting one if there is none.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use cugate_core::{Nanos, text, units};
use cugate_ipc::control::{self, Error};
use cugate_ipc::frame;
use cugate_ipc::ledger::Ledger;
use cugate_ipc::message::{JobClaim, Reply, Report, Role};
use cugate_ipc::runtime::Runtime;
use cugate_quiet::say;

use crate::automatic::{self, RETRY};
use crate::labels::Watch;

/// How long another arbiter may take to start, or to leave.
const PATIENCE: Duration = Duration::from_secs(120);
/// How often in a row it tries to replace an automatic arbiter that has gone.
const MOST_RESTARTS: u32 = 5;

/// `rules` are variables for an arbiter that this call starts.
pub fn join(
    runtime: Runtime,
    job: JobClaim,
    ledger: Arc<Ledger>,
    rules: Vec<(&'static str, String)>,
    max_hold: Option<Nanos>,
) -> anyhow::Result<()> {
    let (began, mut attempts, mut labels) = (Instant::now(), 0, Watch::default());
    let joined = loop {
        match control::open(&runtime, Role::Runner(job.clone())) {
            Ok((socket, welcome)) => {
                follow(&mut labels, &job, &welcome);
                explain(&job, max_hold, &welcome);
                break Some((socket, welcome));
            }
            Err(Error::NotRunning(_)) if began.elapsed() < PATIENCE => {
                automatic::start(&runtime, &rules, attempts)?;
                attempts += 1;
            }
            Err(error @ Error::Silent(_)) => {
                say(format_args!("{error}; the job runs unscheduled until then"));
                break None;
            }
            Err(error) => return Err(error.into()),
        }
    };
    cugate_wasm::spawn("cugate-job", move || stay_joined(&runtime, job, &ledger, &rules, joined, labels))?;
    Ok(())
}

/// Tells the user if the arbiter changed the priority or `--max-hold` that they asked for.
fn explain(job: &JobClaim, asked_max_hold: Option<Nanos>, welcome: &Reply) {
    let Reply::Welcome { attributes, max_hold, .. } = welcome else { return };
    if attributes.priority != job.attributes.priority {
        say(format_args!("the operator allows you priority {} at most, so the job has that", attributes.priority));
    }
    if asked_max_hold.is_some_and(|asked| asked != *max_hold) {
        let in_force = units::show_duration(*max_hold);
        say(format_args!("the running arbiter's --max-hold of {in_force} applies; `cugate serve` sets it"));
    }
}

/// Tells the user if this reply leaves a label of the job without effect.
fn follow(labels: &mut Watch, job: &JobClaim, reply: &Reply) {
    let warnings = match reply {
        Reply::Welcome { policy, attributes, .. } => labels.policy_is(policy, attributes),
        Reply::Policy(policy) => labels.policy_is(policy, &job.attributes),
        Reply::Attributes(attributes) => labels.attributes_are(attributes),
        _ => return,
    };
    warnings.into_iter().for_each(say);
}

fn stay_joined(
    runtime: &Runtime,
    mut job: JobClaim,
    ledger: &Ledger,
    rules: &[(&str, String)],
    joined: Option<(UnixStream, Reply)>,
    mut labels: Watch,
) {
    let ((mut socket, mut welcome), mut restarts) = (joined.unzip(), 0);
    loop {
        if let Some(Reply::Welcome { automatic, .. }) = welcome {
            restarts = if automatic { MOST_RESTARTS } else { 0 };
        }
        let reply = welcome.take().map(Ok).or_else(|| socket.as_mut().map(frame::read));
        reply.iter().flatten().for_each(|reply| follow(&mut labels, &job, reply));
        match reply {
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
                // The wait lets `cugate serve` take over, and its spread keeps all jobs from starting an arbiter at once.
                thread::sleep(RETRY.mul_f64(1.5 + 2.0 * fastrand::f64()));
                job.cap = ledger.cap();
                let open = || control::open(runtime, Role::Runner(job.clone()));
                let mut joined = open();
                if restarts > 0 && matches!(joined, Err(Error::NotRunning(_))) {
                    restarts -= 1;
                    match automatic::start(runtime, rules, 0) {
                        Err(error) if restarts == 0 => {
                            say(text::block(&format!("the job runs unscheduled; {error:#}")))
                        }
                        _ => joined = open(),
                    }
                }
                (socket, welcome) = joined.ok().unzip();
            }
        }
    }
}
