//! `cugate report`: what a trace amounts to.

mod summary;
mod svg;
mod tables;
mod window;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use cugate_core::{Nanos, units};
use cugate_trace::Trace;

use self::summary::Summary;
use self::window::Window;
use crate::json;
use crate::output::Output;

/// Summarise a trace by client and kernel, and draw its timeline
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate report trace.json --svg timeline.svg --from 2s --span 50ms")]
pub struct Args {
    /// A file written by `--trace`
    trace: PathBuf,
    /// Also draw the timeline into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
    /// Leave out this much after the first launch
    #[arg(long, value_name = "DURATION", value_parser = units::duration, default_value = "0s")]
    from: Nanos,
    /// Cover this much [default: to the end of the last work]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    span: Option<Nanos>,
    /// The most rows in the tables of kernels, API calls and events
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let trace = Trace::read(&args.trace)?;
    let window = Window::new(&trace, args.from, args.span)?;
    if let Some(path) = &args.svg {
        let same = path.canonicalize().ok() == Some(args.trace.canonicalize()?);
        ensure!(!same, "--svg names the trace itself; give another file");
        let drawing = svg::draw(&window)?;
        Output::open(path, &svg::KIND)?.write(&drawing)?;
    }
    let summary = Summary::new(&window);
    let report = if args.json { json::pretty(&summary)? } else { tables::render(&summary, args.top) };
    match writeln!(std::io::stdout(), "{report}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
