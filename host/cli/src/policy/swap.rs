//! `cugate policy use`.

use std::process::ExitCode;

use cugate_core::units;
use cugate_ipc::message::{Command, PolicyName};
use cugate_ipc::runtime::Runtime;
use cugate_ipc::{control, variables};
use cugate_wasm::Source;

/// Swap the running arbiter's policy
///
/// A file is watched from then on, so saving it swaps the policy again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy use priority --set min-share=10%")]
pub struct Args {
    /// A bundled policy or a .wasm file
    #[arg(value_name = "NAME|FILE", value_parser = Source::parse)]
    policy: Source,
    /// A setting of the policy
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    set: Vec<(String, String)>,
    /// Refuse a policy with any other SHA-256; the previous policy's pin goes with it
    #[arg(long, value_name = "HEX", env = variables::POLICY_SHA256)]
    policy_sha256: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policy = match args.policy {
        Source::Bundled(name) => PolicyName::Bundled(name),
        Source::File(path) => PolicyName::File(path),
    };
    control::send(
        &Runtime::from_environment(),
        Command::UsePolicy { policy, sha256: args.policy_sha256, settings: args.set },
    )?;
    Ok(ExitCode::SUCCESS)
}
