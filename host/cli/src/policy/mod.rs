//! `cugate policy`: a module per subcommand.

mod build;
mod change;
mod check;
mod findings;
mod history;
mod inspect;
mod list;
mod new;
mod random;
mod replay;
mod shadow;
mod signing;
mod test;
mod transfer;
mod trial;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Check(check::Args),
    Replay(replay::Args),
    List(list::Args),
    Inspect(inspect::Args),
    Push(transfer::PushArgs),
    Pull(transfer::PullArgs),
    Sign(signing::SignArgs),
    Verify(signing::VerifyArgs),
    Use(change::UseArgs),
    Set(change::SetArgs),
    /// Go back to the previous policy and settings, even if its file has changed since
    #[command(after_help = "Example:\n  cugate policy rollback")]
    Rollback,
    History(history::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Check(args) => check::run(args),
        Command::Replay(args) => replay::run(args),
        Command::List(args) => list::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Push(args) => transfer::push(args),
        Command::Pull(args) => transfer::pull(args),
        Command::Sign(args) => signing::sign(args),
        Command::Verify(args) => signing::verify(args),
        Command::Use(args) => change::use_policy(args),
        Command::Set(args) => change::set(args),
        Command::Rollback => change::roll_back(),
        Command::History(args) => history::run(args),
    }
}
