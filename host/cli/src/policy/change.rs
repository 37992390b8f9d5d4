//! `cugate policy use`, `set` and `rollback`.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use cugate_arbiter::Stored;
use cugate_core::units::{self, ValueError};
use cugate_core::{MILLISECOND, Nanos, SECOND, text};
use cugate_ipc::changes::{Intake, Manner, PolicyName, Request};
use cugate_ipc::control::{self, Error};
use cugate_ipc::message::{Command, Reply, Role};
use cugate_ipc::runtime::Runtime;
use cugate_ipc::variables;
use cugate_quiet::say;
use cugate_registry::{PublicKey, Pulled};
use cugate_wasm::{Limits, Source, UnknownPolicy, registry_path};

use super::{shadow, trial};
use crate::options::duration_in;
use crate::remote::{PullArgs, Remote};
use crate::{automatic, terms};

const UNEXPECTED: &str = "the arbiter did not answer as expected; restart it";
const EXAMPLES: &str = "Examples:
  cugate policy use priority --set min-share=10%
  cugate policy use mine.wasm --shadow
  cugate policy use mine.wasm --trial 30s --keep
  cugate policy use oci://registry.example/team/mine:1.0 --verify-key team.pub";

/// Swap the arbiter's policy, or try one first
///
/// A file is watched from then on, so saving it swaps the policy again. Settings that you leave
/// out return to their defaults.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct UseArgs {
    /// A bundled policy, a .wasm file, an oci:// reference, or a hash from `cugate policy history`
    #[arg(value_name = "NAME|FILE|REF|HASH", value_parser = policy_name)]
    policy: PolicyName,
    /// A setting of the policy
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair)]
    set: Vec<(String, String)>,
    /// Refuse a policy with any other SHA-256, and never fall back on one; the previous policy's pin goes with it
    #[arg(long, value_name = "HEX", env = variables::POLICY_SHA256)]
    policy_sha256: Option<String>,
    /// Run it for this long, compare each job before and during, and go back
    #[arg(long, value_name = "DURATION", value_parser = trial_length)]
    trial: Option<Nanos>,
    /// Stay with it after the trial, if it had no fault or watchdog hit
    #[arg(long, requires = "trial", conflicts_with = "shadow")]
    keep: bool,
    /// Give it the live events and drop its actions, until Ctrl-C or the end of --trial
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    pull: PullArgs,
}

/// Change some of the policy's settings, and keep the rest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cugate policy set min-share=10%")]
pub struct SetArgs {
    /// `cugate status` shows the settings that there are
    #[arg(value_name = "KEY=VALUE", value_parser = units::pair, required = true)]
    settings: Vec<(String, String)>,
}

/// A bundled name or a file wins over a hash.
fn policy_name(typed: &str) -> Result<PolicyName, UnknownPolicy> {
    Source::parse(typed).map(|source| PolicyName::Source(source.to_string())).or_else(|unknown| {
        let lower = typed.trim().to_ascii_lowercase();
        let hash = lower.strip_prefix("sha256:").unwrap_or(&lower);
        let is_hash = (6..=64).contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then(|| PolicyName::Hash(hash.into())).ok_or(unknown)
    })
}

fn trial_length(typed: &str) -> Result<Nanos, ValueError> {
    duration_in(typed, 10 * MILLISECOND..=7 * 24 * 3600 * SECOND, "between 10ms and 7 days")
}

/// Pulls with this user's credentials, within the arbiter's limit, and verifies with its keys as well as with ours.
fn pull_for(runtime: &Runtime, typed: &str, args: &PullArgs) -> anyhow::Result<(Remote, Pulled)> {
    let mut remote = args.open(typed, Limits::default().file_size)?;
    let Reply::Intake(Intake { file_size, keys }) = open(runtime, Command::Intake, None)?.1 else { bail!(UNEXPECTED) };
    remote.demands.file_size = file_size;
    remote
        .demands
        .rings
        .extend((!keys.is_empty()).then(|| keys.into_iter().map(|key| PublicKey::from_base64(&key.base64)).collect()));
    let (pulled, _) = remote.pull()?;
    Ok((remote, pulled))
}

pub fn use_policy(args: UseArgs) -> anyhow::Result<ExitCode> {
    let UseArgs { policy, set, policy_sha256, trial, keep, shadow, pull } = args;
    let manner = match trial {
        _ if shadow => Manner::Shadow(trial),
        Some(length) => Manner::Trial { length, keep },
        None => Manner::Lasting,
    };
    let runtime = Runtime::from_environment();
    let fetched = match &policy {
        PolicyName::Source(typed) if registry_path(typed).is_some() => Some(pull_for(&runtime, typed, &pull)?),
        _ => pull.check_applies([]).map(|()| None)?,
    };
    let policy = fetched.as_ref().map_or(policy, |(remote, pulled)| PolicyName::Pulled(remote.delivery(pulled)));
    let file = fetched.as_ref().map(|(remote, pulled)| remote.cache.file(&pulled.content));
    let request = Request::Use { policy, sha256: policy_sha256, settings: set, manner };
    let (socket, reply) = open(&runtime, Command::Policy(request), file.as_deref())?;
    fetched.iter().filter(|_| manner == Manner::Lasting).for_each(|(remote, pulled)| remote.remember(pulled));
    match (manner, reply) {
        (Manner::Shadow(length), Reply::Shadowed(first)) => shadow::follow(runtime, socket, *first, length),
        (Manner::Trial { length, keep }, Reply::Changed(changed)) => {
            trial::follow(&runtime, &socket, &changed, length, keep)
        }
        (_, reply) => announce(reply),
    }
}

pub fn set(SetArgs { settings }: SetArgs) -> anyhow::Result<ExitCode> {
    announce(open(&Runtime::from_environment(), Command::Policy(Request::Set(settings)), None)?.1)
}

pub fn roll_back() -> anyhow::Result<ExitCode> {
    announce(open(&Runtime::from_environment(), Command::Policy(Request::Rollback), None)?.1)
}

/// An automatic arbiter that has left a choice behind is started again, to change it.
fn open(runtime: &Runtime, command: Command, policy: Option<&Path>) -> anyhow::Result<(UnixStream, Reply)> {
    let choice = || Stored::read(&runtime.path).ok()?.history.current().map(|term| term.number);
    let mut attempt = 0;
    loop {
        let before = choice();
        let file = policy.map(File::open).transpose().context("what was pulled has left the cache; try again")?;
        match control::open_with(runtime, Role::Command(command.clone()), file.as_ref().map(File::as_fd)) {
            // If the choice has changed, the arbiter may have carried out the request before it went.
            Err(Error::NotRunning(_)) if attempt < 20 && before.is_some() && choice() == before => {
                automatic::start(runtime, &[], attempt)?;
                attempt += 1;
            }
            Err(error @ Error::Silent(_)) => bail!("{error}; the request is withdrawn"),
            answered => return Ok(answered?),
        }
    }
}

fn announce(reply: Reply) -> anyhow::Result<ExitCode> {
    let Reply::Changed(changed) = reply else { bail!(UNEXPECTED) };
    match changed.term.ejection() {
        Some(ejection) => say(format_args!(
            "{} was ejected at once, and `cugate status` says what runs now; {}",
            terms::title(&changed.term),
            text::block(&ejection.cause)
        )),
        None => say(format_args!("{} is in force", terms::title_and_settings(&changed.term))),
    }
    terms::explain(&changed);
    Ok(ExitCode::SUCCESS)
}
