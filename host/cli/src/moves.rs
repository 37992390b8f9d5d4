//! `cugate evict` and `cugate restore`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use bytesize::ByteSize;
use cugate_core::residency::Direction;
use cugate_core::status::SwapStatus;
use cugate_core::units::show_duration;
use cugate_core::{JobId, text};
use cugate_ipc::control;
use cugate_ipc::message::{Command, Reply};
use cugate_ipc::runtime::Runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id or name, as `cugate status` shows them
    job: String,
}

/// The job on each of its GPUs.
fn places(runtime: &Runtime, job: JobId) -> anyhow::Result<Vec<SwapStatus>> {
    let jobs = control::status(runtime)?.gpus.into_iter().flat_map(|gpu| gpu.jobs);
    Ok(jobs.filter(|found| found.id == job).filter_map(|found| found.swap).collect())
}

/// Returns when the move has ended.
pub fn run(Args { job }: Args, direction: Direction) -> anyhow::Result<ExitCode> {
    let (runtime, name) = (Runtime::from_environment(), text::line(job.trim()));
    let Reply::Moving(id) = control::send(&runtime, Command::Move { job, direction })? else {
        bail!("the arbiter did not answer as expected; restart it");
    };
    let (mut places_now, mut has_moved) = (places(&runtime, id)?, false);
    while places_now.iter().any(|place| place.moving.is_some()) {
        std::thread::sleep(Duration::from_millis(5));
        (places_now, has_moved) = (places(&runtime, id)?, true);
    }
    ensure!(!places_now.is_empty(), "job `{name}` ended or was stopped before it had moved; see `cugate status`");
    for place in &places_now {
        let last = place.last_move.as_ref().filter(|last| last.direction == direction);
        let left = if direction == Direction::Out { place.on_card_bytes } else { place.off_card_bytes };
        if let Some(refusal) = last.and_then(|last| last.refusal.as_ref()).filter(|_| left > 0) {
            bail!("cannot {} job `{name}`: {refusal}", if direction == Direction::Out { "evict" } else { "restore" });
        }
        let took =
            last.filter(|_| has_moved).map_or(String::new(), |last| format!(" after {}", show_duration(last.took_ns)));
        let [on, off, fixed] = [place.on_card_bytes, place.off_card_bytes, place.fixed_bytes].map(ByteSize);
        writeln!(
            std::io::stdout(),
            "{name}: {off} is off the card{took}, {on} is on it, and {fixed} more cannot move"
        )?;
    }
    if direction == Direction::Out {
        eprintln!("cugate: it stays out until `cugate restore`; meanwhile its work runs from host memory, slowly");
    }
    Ok(ExitCode::SUCCESS)
}
