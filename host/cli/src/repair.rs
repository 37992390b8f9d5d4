//! What the library runs when its job has lost something that `cugate run` provided.

use std::path::PathBuf;
use std::process::ExitCode;

use cugate_ipc::runtime::Runtime;

use crate::options::{self, LoaderArgs, RulesArgs};
use crate::{automatic, library};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Unpacks the libraries again, around this path of libcugate.so
    Library { path: PathBuf },
    /// Starts an arbiter unless one is running
    Arbiter {
        #[command(flatten)]
        rules: RulesArgs,
        #[command(flatten)]
        loader: LoaderArgs,
    },
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Library { path } => library::restore(&path)?,
        Command::Arbiter { rules, loader } => {
            automatic::start(&Runtime::from_environment(), &options::as_variables(&rules, &loader)?, 0)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
