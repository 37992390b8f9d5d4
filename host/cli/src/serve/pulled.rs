//! Which content an arbiter starts with when its policy is in a registry.

use std::time::Duration;

use anyhow::{Result, ensure};
use cugate_arbiter::{Choice, Options, Stored};
use cugate_core::Placement;
use cugate_ipc::runtime::Runtime;
use cugate_quiet::say;
use cugate_registry::Pulled;
use cugate_wasm::{Loader, Source};

use super::course;
use super::follow::Follower;
use crate::remote::{PullArgs, Start, provenance};

const NO_TAG: &str = "--follow needs a policy that is an oci:// tag, with no digest and no --policy-sha256";

/// Puts the content into `options`. With a period to `follow` at, it gives what is to do that.
pub fn prepare(
    options: &mut Options,
    args: &PullArgs,
    follow: Option<Duration>,
    runtime: &Runtime,
) -> Result<Option<Follower>> {
    let Some(told) = options.told.clone().filter(|told| matches!(told.policy, Source::Registry(_))) else {
        ensure!(follow.is_none(), NO_TAG);
        return Ok(None);
    };
    let remote = args.open(&told.policy.to_string(), options.loader.limits.file_size)?;
    ensure!(follow.is_none() || remote.reference().digest().is_none() && told.sha256.is_none(), NO_TAG);
    let (loader, rules) = (Loader { sha256: told.sha256.clone(), ..options.loader.clone() }, options.rules);
    let try_out = |content: &[u8]| {
        Ok(cugate_engine::trial(Box::new(loader.load_bytes(content)?), &told.settings, Placement::Shared, rules)?)
    };

    // A follower waits for no registry. It starts where it left off, and the tag's move comes by the usual path.
    let history = Stored::read(&runtime.path).unwrap_or_default().history;
    let is_wanted = |pulled: &Pulled| course::ejected(history.terms(), &pulled.digest.to_string()).is_none();
    let mut earlier = Vec::from_iter(remote.remembered(is_wanted, &try_out).take(if follow.is_some() { 2 } else { 0 }));
    let (remote, start) = if earlier.is_empty() {
        remote.start(is_wanted, &try_out)?
    } else {
        let digest = &earlier[0].pulled.digest;
        say(format_args!("starting with the last verified policy, {digest}, before the registry is asked"));
        (remote, earlier.remove(0))
    };

    options.outage = start.outage.clone().filter(|_| follow.is_none());
    let choice = |Start { pulled, content, .. }| Choice {
        policy: Source::Registry(remote.reference().to_string()),
        pulled: Some((provenance(&pulled), content)),
        ..told.clone()
    };
    (options.told, options.reserve) = (Some(choice(start)), earlier.pop().map(choice));
    Ok(follow.map(|period| Follower::new(remote, Loader { is_sparing: true, ..loader }, runtime.clone(), period)))
}
