//! The command's side of `cugate policy use --trial`. The arbiter keeps the time, and goes back if we go.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::{Context, bail};
use cugate_core::Nanos;
use cugate_core::tenure::Stint;
use cugate_core::units::show_duration;
use cugate_ipc::changes::{Changed, Tried};
use cugate_ipc::control;
use cugate_ipc::history::{Cause, Ending};
use cugate_ipc::message::Reply;
use cugate_ipc::runtime::Runtime;
use cugate_quiet::say;

use crate::{table, terms};

pub fn follow(
    runtime: &Runtime,
    socket: &UnixStream,
    began: &Changed,
    length: Nanos,
    keep: bool,
) -> anyhow::Result<ExitCode> {
    say(format_args!("trying {} for {}; Ctrl-C goes back", terms::title(&began.term), show_duration(length)));
    terms::explain(began);
    let cut = "the trial is cut short, and the earlier policy comes back with the arbiter";
    let Reply::Tried(tried) = control::next(runtime, socket).context(cut)? else {
        bail!("the arbiter did not answer as expected; restart it");
    };
    let Tried { term, in_force, .. } = &*tried;
    let is_whole = term.ending == Some(Ending::TrialOver) || term.cause == Cause::Kept;
    let outcome = match &term.ending {
        None => "it is kept".into(),
        Some(Ending::TrialOver) if keep => "so it is not kept".into(),
        Some(Ending::TrialOver) => "the trial is over".into(),
        Some(_) => terms::ending(term),
    };
    let present = match in_force.ending {
        None => format!("{} is in force", terms::title_and_settings(in_force)),
        Some(_) => "nothing is scheduled; choose a policy with `cugate policy use`".into(),
    };
    let verdict = format!("{}: {}; {outcome}", terms::title(term), terms::health(&term.health));
    writeln!(std::io::stdout(), "{}\n\n{verdict}\n{present}", comparison(&tried))?;
    Ok(if is_whole && term.health.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Two rows for each job on each GPU, leaving out those that had gone before the trial.
fn comparison(Tried { before, during, .. }: &Tried) -> String {
    let before: BTreeMap<_, _> = before.iter().map(|(gpu, stint)| ((gpu, stint.job), stint)).collect();
    let during: BTreeMap<_, _> = during.iter().map(|(gpu, stint)| ((gpu, stint.job), stint)).collect();
    let (Some(((first, _), _)), Some(((last, _), _))) = (during.first_key_value(), during.last_key_value()) else {
        return "no job used a GPU, so the trial shows nothing".into();
    };
    let rows = during.iter().flat_map(|(key @ (gpu, job), stint)| {
        [("before", before.get(key)), ("during", Some(stint))].map(|(when, figures)| {
            let identity = [gpu.to_string(), job.to_string(), stint.name.clone(), when.into()];
            identity.into_iter().chain(cells(figures.copied())).skip(usize::from(first == last))
        })
    });
    let header = ["ON", "JOB", "NAME", "WHEN", "GPU", "LAUNCH/S", "WAITS/S", "WAIT P50", "WAIT P99"];
    let header = &header[usize::from(first == last)..];
    table::render(header, |index| index + 5 >= header.len(), rows)
}

fn cells(stint: Option<&Stint>) -> [String; 5] {
    let Some(stint) = stint else { return ["-"; 5].map(Into::into) };
    let wait = |nanos| if stint.wait_rate == 0.0 { "-".into() } else { show_duration(nanos) };
    [
        format!("{:.1}%", stint.gpu_share * 100.0),
        format!("{:.0}", stint.launch_rate),
        format!("{:.1}", stint.wait_rate),
        wait(stint.wait_p50_ns),
        wait(stint.wait_p99_ns),
    ]
}
