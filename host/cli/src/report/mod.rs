//! `cugate report`: what a trace amounts to.

mod closures;
mod sketch;
mod summary;
mod svg;
mod tables;
mod totals;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use self::sketch::Sketch;
use self::summary::Summary;
use self::totals::Totals;
use crate::json;
use crate::output::{self, Output};
use crate::traces::{Input, Survey, WindowArgs};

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
    #[command(flatten)]
    window: WindowArgs,
    /// The most rows in the tables of kernels, API calls and events
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut input = Input::open(&args.trace)?;
    if let Some(path) = args.svg.as_ref().and_then(|path| path.canonicalize().ok()) {
        ensure!(Some(path) != args.trace.canonicalize().ok(), "--svg names the trace itself; give another file");
    }
    let survey = Survey::of(&mut input, &args.window, |_| Ok(()))?;
    let totals = Totals::of(&mut input, &survey)?;
    let sketch = args.svg.is_some().then(|| Sketch::of(&mut input, &survey, &totals)).transpose()?;
    let summary = Summary::new(&input, &survey, &totals);
    if let Some((path, sketch)) = args.svg.zip(sketch) {
        Output::open(&path, &svg::KIND)?.write(svg::draw(&sketch, &summary, &survey.window)?)?;
    }
    output::print(&if args.json { json::pretty(&summary)? } else { tables::render(&summary, args.top) })?;
    Ok(ExitCode::SUCCESS)
}
