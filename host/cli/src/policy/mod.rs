//! `cugate policy`: a module per subcommand.

mod swap;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    Use(swap::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Use(args) => swap::run(args),
    }
}
