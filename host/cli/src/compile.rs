//! `cugate compile`: the child in which a policy is compiled. Its parent sets its limits.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cugate_core::{Nanos, units};

/// Compile a policy into an entry of the cache
#[derive(clap::Args)]
pub struct Args {
    /// The component
    source: PathBuf,
    /// The entry to write
    entry: PathBuf,
    /// How long to wait for another process that is compiling the same component
    #[arg(long, value_parser = units::duration)]
    patience: Nanos,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match cugate_wasm::compile_entry(&args.source, &args.entry, Duration::from_nanos(args.patience)) {
        Err(error) if error.may_pass() => {
            cugate_quiet::say(error);
            Ok(cugate_wasm::HINDERED.into())
        }
        compiled => Ok(compiled.map(|()| ExitCode::SUCCESS)?),
    }
}
