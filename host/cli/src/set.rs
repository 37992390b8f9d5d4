//! `cugate set`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use cugate_core::cap::Size;
use cugate_core::{Attributes, Placement, units};
use cugate_ipc::control;
use cugate_ipc::message::{Command, Reply};
use cugate_ipc::runtime::Runtime;
use cugate_wasm::Source;

use crate::labels;

/// How long a job has to take a new cap, before we report that it has not.
const PATIENCE: Duration = Duration::from_secs(5);

/// Change a running job's attributes or memory cap, or send its policy a hint
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate set trainer priority=5 label.limit=25% memory=12GiB")]
pub struct Args {
    /// The job's id or name, as `cugate status` shows them
    job: String,
    /// priority, weight, name, memory, tenant, label.KEY or hint.KEY; an empty value removes a cap, a tenant or a label
    #[arg(value_name = "KEY=VALUE", value_parser = units::pair, required = true)]
    changes: Vec<(String, String)>,
}

/// The changes have been made, so an arbiter that does not answer now is no error.
fn label_warnings(runtime: &Runtime, changes: &[(String, String)]) -> Vec<String> {
    let mut set = Attributes::default();
    for (key, value) in changes.iter().filter(|(key, _)| key.strip_prefix("label.").is_some_and(labels::is_known)) {
        let _ = set.set(key, value);
    }
    let status = (!set.labels.is_empty()).then(|| control::status(runtime).ok()).flatten();
    let policy = status.and_then(|status| Source::parse(&status.policy_source).ok());
    policy.map(|policy| labels::warnings(&set, &policy, Placement::Shared)).unwrap_or_default()
}

pub fn run(Args { job, changes }: Args) -> anyhow::Result<ExitCode> {
    let doubt = changes.iter().rfind(|(key, _)| key == "memory").and_then(|(_, size)| Size::doubt(size));
    let (runtime, began) = (Runtime::from_environment(), Instant::now());
    let mut reply = control::send(&runtime, Command::Set { job, changes: changes.clone() })?;
    doubt.into_iter().chain(label_warnings(&runtime, &changes)).for_each(|doubt| eprintln!("cugate: {doubt}"));
    while let Reply::Standing(standing) = reply {
        if standing.taken || began.elapsed() > PATIENCE {
            for (held, cap) in standing.over.into_iter().map(|(held, cap)| (ByteSize(held), ByteSize(cap))) {
                eprintln!(
                    "cugate: the job holds {held}, more than its new cap of {cap}; nothing is taken away, \
                     but further allocations fail until it holds less"
                );
            }
            if !standing.taken {
                eprintln!("cugate: the job seems to be stopped; the cap applies once it continues");
            }
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
        reply = control::send(&runtime, Command::Standing(standing.job))?;
    }
    Ok(ExitCode::SUCCESS)
}
