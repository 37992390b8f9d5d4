//! Which policy an arbiter starts with: the one that it is told, else the stored one, else `priority`.

use std::path::Path;

use cugate_ipc::history::Cause;
use cugate_lifecycle::{Code, Fleet, Steward, Watch, cannot_load, source_of};
use cugate_wasm::{Loader, Source};

use crate::error::Error;
use crate::options::Choice;
use crate::store;

pub fn choose(
    steward: &mut Steward,
    told: Option<Choice>,
    watches: Vec<Watch>,
    folder: &Path,
    loader: &Loader,
) -> Result<(), Error> {
    match told {
        Some(choice) => start(steward, choice, loader)?,
        None => watches.into_iter().for_each(|watch| steward.watch(watch)),
    }
    steward.resume(|term| store::load(folder, loader, term));
    if steward.in_force().is_none() && steward.history().chosen().is_none_or(|chosen| !chosen.pinned) {
        return start(steward, Choice::default(), loader);
    }
    upgrade(steward, loader);
    Ok(())
}

fn start(steward: &mut Steward, Choice { policy, sha256, settings }: Choice, loader: &Loader) -> Result<(), Error> {
    let refusal = |error: &dyn std::fmt::Display| Error::Policy(cannot_load(&policy, error));
    let code = Code::load(loader, &policy, sha256.clone()).map_err(|error| refusal(&error))?;
    let term = code.term(Cause::Start, policy.to_string(), sha256.is_some(), settings);
    steward.try_out(&term, &code).map_err(|error| refusal(&error))?;
    steward.start(term, code);
    Ok(())
}

/// A bundled name means this release's policy. The stored content stays if that rejects the settings, or has been tried.
fn upgrade(steward: &mut Steward, loader: &Loader) {
    let Some(old) = steward.in_force().filter(|term| !term.pinned) else { return };
    if let bundled @ Source::Bundled(_) = source_of(&old.source)
        && let Ok(code) = Code::load(loader, &bundled, None)
        && steward.history().find(&code.sha256).is_err()
    {
        let term = code.term(Cause::Upgrade, old.source.clone(), false, old.settings.clone());
        let _ = steward.change(&mut Fleet { now: 0, engines: Vec::new() }, term, code, true);
    }
}
