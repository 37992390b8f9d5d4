//! `cugate set`.

use std::process::ExitCode;

use cugate_core::units;
use cugate_ipc::control;
use cugate_ipc::message::Command;
use cugate_ipc::runtime::Runtime;

/// Change a running job's attributes, or send its policy a hint
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate set trainer priority=5 label.limit=25%")]
pub struct Args {
    /// The job's id or name, as `cugate status` shows them
    job: String,
    /// priority, weight, name, label.KEY (an empty value removes it) or hint.KEY
    #[arg(value_name = "KEY=VALUE", value_parser = units::pair, required = true)]
    changes: Vec<(String, String)>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    control::send(&Runtime::from_environment(), Command::Set { job: args.job, changes: args.changes })?;
    Ok(ExitCode::SUCCESS)
}
