//! `cugate policy`: a module per subcommand.

mod build;
mod check;
mod list;
mod new;
mod swap;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::Args),
    Build(build::Args),
    Check(check::Args),
    List(list::Args),
    Use(swap::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Check(args) => check::run(args),
        Command::List(args) => list::run(args),
        Command::Use(args) => swap::run(args),
    }
}
