//! `cugate doctor`: checks each thing that cugate needs, and says how to mend what fails.

use std::fs;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use cugate_core::text;
use cugate_ipc::claim::Claim;
use cugate_ipc::control;
use cugate_ipc::message::Status;
use cugate_ipc::runtime::Runtime;
use ratatui::crossterm::style::{Color, Stylize};

use crate::authoring::Language;
use crate::demo::cuda::Driver;
use crate::demo::program::REQUEST_KERNELS;
use crate::demo::session::Session;
use crate::view;

/// Check the driver, the GPUs, the library, the arbiter, the cache and the toolchains
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cugate doctor\n\nIt exits with 1 if a check fails. A missing toolchain is only a note."
)]
pub struct Args {
    /// Leave the real driver out, on a machine that needs none
    #[arg(long)]
    simulated_gpu: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut report = Report { failed: false };
    let real = !args.simulated_gpu && report.require("driver", driver()) && report.require("GPUs", gpus());
    if real {
        report.require("sharing", sharing());
    }
    let cache = report.require("cache", cache());
    if cache && report.require("library", library()) {
        report.require("launch", launch(real));
    }
    let status = control::status(&Runtime::from_environment());
    let notes = status.iter().flat_map(|status| view::fallback(status).into_iter().chain(status.warnings.clone()));
    let notes: Vec<_> = notes.collect();
    report.require("arbiter", arbiter(status));
    notes.into_iter().for_each(|note| show("arbiter", &Err(anyhow!(note)), ("note", Color::Yellow)));
    for language in Language::value_variants() {
        let found = language.find_toolchain().map(|program| program.display().to_string());
        let needed = || format!("needed only to build {} policies", language.name());
        show(language.name(), &found.with_context(needed), ("note", Color::Yellow));
    }
    Ok(if report.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

struct Report {
    failed: bool,
}

impl Report {
    fn require(&mut self, subject: &str, result: Result<String>) -> bool {
        show(subject, &result, ("FAIL", Color::Red));
        self.failed |= result.is_err();
        result.is_ok()
    }
}

fn show(subject: &str, result: &Result<String>, failure: (&str, Color)) {
    let ((word, colour), text) = match result {
        Ok(found) => (("ok", Color::Green), found.clone()),
        Err(error) => (failure, format!("{error:#}")),
    };
    let word = format!("{word:<6}");
    let coloured = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let word = if coloured { word.with(colour).to_string() } else { word };
    println!("{word}{subject:<12}{}", text::block(&text));
}

fn driver() -> Result<String> {
    let remedy = "install NVIDIA's driver, or in a container start it with the GPU (docker run --gpus all); \
                  without a GPU, use --simulated-gpu";
    let (major, minor) =
        Driver::load().and_then(|driver| driver.version()).map_err(|why| anyhow!("{why}; {remedy}"))?;
    Ok(format!("libcuda.so.1, for CUDA {major}.{minor}"))
}

fn gpus() -> Result<String> {
    let remedy = "see that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it";
    Ok(Driver::load()?.devices().map_err(|why| anyhow!("{why}; {remedy}"))?.join(", "))
}

fn sharing() -> Result<String> {
    let driver = cugate_cuda::Driver::if_loaded().context("the driver is not loaded")?;
    Ok(match driver.is_under_mps(0) {
        true => "under MPS: jobs run side by side, and killing one can end the others".into(),
        false => "in the driver's time slices, without MPS".into(),
    })
}

fn cache() -> Result<String> {
    let folder = cugate_wasm::cache_dir()?;
    tempfile::tempfile_in(&folder)
        .map_err(|why| anyhow!("cannot write in {folder:?}: {why}; set CUGATE_CACHE to a folder that you can write"))?;
    Ok(folder.display().to_string())
}

fn library() -> Result<String> {
    Ok(crate::library::preload()?.display().to_string())
}

/// Runs a CUDA program under a policy, and sees that the library counted its launches.
fn launch(real: bool) -> Result<String> {
    let session = Session::new(!real)?;
    let summary = session.file("summary.json");
    let mut program = session.start(&[&"--policy", &"fifo", &"--summary", &summary])?;
    let remedy = "see that the GPU has free memory and is not in exclusive mode (nvidia-smi -q -d COMPUTE)";
    program.ask("request").and_then(|_| program.finish()).map_err(|why| anyhow!("{why}; {remedy}"))?;
    let seen = serde_json::from_slice::<serde_json::Value>(&fs::read(summary)?)?["launches"].take();
    ensure!(
        seen == REQUEST_KERNELS,
        "the library saw {seen} of {REQUEST_KERNELS} launches; remove other CUDA interposers from LD_PRELOAD and \
         /etc/ld.so.preload"
    );
    Ok(format!("{seen} kernels ran under a policy, on the {} GPU", if real { "real" } else { "simulated" }))
}

fn arbiter(status: Result<Status, control::Error>) -> Result<String> {
    let status = match status {
        Err(control::Error::NotRunning(folder)) if Claim::on(&folder).is_some_and(|claim| claim.is_anothers()) => {
            bail!(
                "one is running, but cannot be reached in {}; unless it is just starting, continue it or end it",
                folder.display()
            );
        }
        Err(control::Error::NotRunning(folder)) => {
            return Ok(format!("none is running in {}; `cugate run` starts one", folder.display()));
        }
        answer => answer?,
    };
    if let Some(policy) = status.term.iter().find(|term| term.ending.is_some()) {
        bail!("policy {} was ejected; `cugate status` says why, and `cugate policy use` loads another", policy.name);
    }
    let mps = if status.gpus.iter().any(|gpu| gpu.mps) { ", and jobs under MPS" } else { "" };
    Ok(format!("process {}, with policy {}{mps}", status.pid, status.policy_source))
}
