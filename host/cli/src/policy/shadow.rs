//! The command's side of `cugate policy use --shadow`: tells of each finding as it comes, and sums up at the end.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc;

use cugate_core::shadow::{Difference, Otherwise};
use cugate_core::tenure::Health;
use cugate_core::units::show_duration;
use cugate_core::{Fault, Mode, Nanos, text};
use cugate_ipc::changes::{Cost, ShadowEnd, Shadowed};
use cugate_ipc::control;
use cugate_ipc::message::Reply;
use cugate_ipc::runtime::Runtime;
use cugate_quiet::say;

use crate::signals::Blocked;
use crate::table;

const LIMITS: &str = "A shadow sees the work as the live policy let it run, so it cannot know the waits, shares, moves \
                      or watchdog hits that its own decisions would bring, nor any launch that the live policy did \
                      not ask about. `--trial` shows those.";

pub fn follow(
    runtime: Runtime,
    socket: UnixStream,
    mut latest: Shadowed,
    length: Option<Nanos>,
) -> anyhow::Result<ExitCode> {
    let (interruption, (replies, received)) = (Blocked::new([libc::SIGINT, libc::SIGTERM]), mpsc::channel());
    let interrupted = replies.clone();
    cugate_wasm::spawn("cugate-signals", move || {
        interruption.wait();
        interrupted.send(None).is_ok()
    })?;
    cugate_wasm::spawn("cugate-shadow", move || while replies.send(Some(control::next(&runtime, &socket))).is_ok() {})?;
    let until = length.map_or("until Ctrl-C".into(), |length| format!("for {}", show_duration(length)));
    say(format_args!(
        "policy {} follows the live events {until}, and its actions are dropped",
        text::line(&latest.name)
    ));
    let (mut told, mut cut) = (BTreeSet::new(), None);
    loop {
        news(&latest).filter(|line| told.insert(line.clone())).for_each(say);
        match latest.end.is_none().then(|| received.recv().ok().flatten()).flatten() {
            Some(Ok(Reply::Shadowed(report))) => latest = *report,
            Some(Ok(_)) => {}
            Some(Err(error)) => break cut = Some(error),
            None => break,
        }
    }
    writeln!(std::io::stdout(), "{}", summary(&latest))?;
    cut.map_or(Ok(()), Err)?;
    let is_sound = health(&latest).faults == 0 && latest.end.is_none_or(|end| end == ShadowEnd::Over);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn news(report: &Shadowed) -> impl Iterator<Item = String> {
    let faults = report.gpus.iter().filter_map(|gpu| gpu.policy.last_fault.as_deref());
    let faults = faults
        .map(|fault| format!("it failed: {}", text::block(fault.split(Fault::BACKTRACE).next().unwrap_or(fault))));
    let differences =
        report.gpus.iter().flat_map(|gpu| &gpu.differences).map(|Difference { name, otherwise, .. }| {
            let [live, shadow] = words(*otherwise);
            format!("job `{}` would be {shadow} where it is {live}", text::line(name))
        });
    faults.chain(differences)
}

/// What the job is, and what it would be.
fn words(otherwise: Otherwise) -> [&'static str; 2] {
    match otherwise {
        Otherwise::Mode { live, shadow } => {
            [live, shadow].map(|mode| if mode == Mode::Ask { "asked about" } else { mode.name() })
        }
        Otherwise::Hold => ["let launch", "held"],
        Otherwise::Release => ["held", "let launch"],
        Otherwise::Refuse => ["asking for memory", "refused"],
    }
}

fn health(report: &Shadowed) -> Health {
    let mut sum = Health::default();
    report.gpus.iter().for_each(|gpu| sum += gpu.policy.health);
    sum
}

fn summary(report: &Shadowed) -> String {
    let Shadowed { name, sha256, followed, cost: Cost { calls, total, longest }, gpus, end } = report;
    let (Health { faults, ignored_actions, .. }, name) = (health(report), text::line(name));
    let mut lines = vec![
        format!("shadow    {name} (sha256 {sha256:.12}), over {}", show_duration(*followed)),
        format!("health    faults {faults}, ignored actions {ignored_actions}"),
        format!(
            "cost      {calls} calls, {} each and at most {}; {:.2}% of a core",
            show_duration(total / calls.max(&1)),
            show_duration(*longest),
            *total as f64 * 100.0 / *followed.max(&1) as f64
        ),
    ];
    let last_faults = gpus.iter().filter_map(|gpu| gpu.policy.last_fault.as_deref());
    lines.extend(last_faults.map(|fault| format!("fault     {}", text::block(fault))));
    lines.extend(match end {
        Some(ShadowEnd::Ejected) => Some("ended     it would have been ejected".into()),
        Some(ShadowEnd::Behind) => Some("ended     it could not keep up with the live events".into()),
        Some(ShadowEnd::NotStarted(why)) => Some(format!("ended     {}", text::block(why))),
        Some(ShadowEnd::Over) | None => None,
    });
    let on = usize::from(gpus.len() < 2);
    let row = |gpu: &str, Difference { job, name, otherwise, times, lasted, first }: &Difference| {
        let lasted = if let Otherwise::Mode { .. } = otherwise { show_duration(*lasted) } else { "-".into() };
        let [live, shadow] = words(*otherwise).map(Into::into);
        [gpu.into(), job.to_string(), name.clone(), live, shadow, times.to_string(), lasted, show_duration(*first)]
    };
    let rows: Vec<_> = gpus.iter().flat_map(|gpu| gpu.differences.iter().map(|it| row(&gpu.gpu, it))).collect();
    let header = &["ON", "JOB", "NAME", "WAS", "WOULD BE", "TIMES", "FOR", "FIRST AT"][on..];
    let differences = match rows.is_empty() {
        true if gpus.is_empty() => "no job has used a GPU, so it had nothing to decide".into(),
        true => "it would have decided nothing otherwise".into(),
        false => table::render(
            header,
            |index| index + 3 >= header.len(),
            rows.into_iter().map(|row| row.into_iter().skip(on)),
        ),
    };
    format!("{}\n\n{differences}\n\n{LIMITS}", lines.join("\n"))
}
