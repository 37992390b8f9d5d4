//! `cugate policy list`: the bundled policies and their settings.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use cugate_core::{Description, Policy, text};
use cugate_wasm::BUNDLED;

use crate::options::LoaderArgs;
use crate::{json, table};

/// Describe the bundled policies and their settings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy list")]
pub struct Args {
    /// Prints JSON
    #[arg(long)]
    json: bool,
}

/// A policy's name and purpose, and a line for each setting with its default.
pub fn describe(Description { name, about, settings, .. }: &Description) -> String {
    let rows =
        settings.iter().map(|setting| vec![format!("  {}={}", setting.key, setting.fallback), setting.about.clone()]);
    let heading = text::line(&if about.is_empty() { name.clone() } else { format!("{name}: {about}") });
    format!("{heading}\n{}", table::render(&[], |_| false, rows)).trim_end().into()
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let loader = LoaderArgs::default().loader()?;
    let descriptions = BUNDLED.iter().map(|(name, content)| {
        Ok(loader.load_bytes(content).with_context(|| format!("cannot load {name}"))?.description().clone())
    });
    let descriptions = descriptions.collect::<anyhow::Result<Vec<_>>>()?;
    let listing = match args.json {
        true => json::pretty(&serde_json::json!({ "version": 1, "policies": descriptions }))?,
        false => descriptions.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    };
    writeln!(std::io::stdout(), "{listing}")?;
    Ok(ExitCode::SUCCESS)
}
