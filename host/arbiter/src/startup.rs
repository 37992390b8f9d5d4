//! Which policy an arbiter starts with: the one that it is told, else the stored one, else `priority`.

use std::path::Path;

use cugate_ipc::history::{Cause, Ending, Term};
use cugate_lifecycle::{Code, Fleet, Steward, Watch, cannot_load, source_of};
use cugate_wasm::{Loader, Source};

use crate::error::Error;
use crate::options::{Choice, Options};
use crate::{store, trust};

pub fn choose(
    steward: &mut Steward,
    Options { told, reserve, keys, loader, .. }: &Options,
    watches: Vec<Watch>,
    folder: &Path,
) -> Result<(), Error> {
    let mut reserves = steward.history().terms().iter().rev().take_while(|term| term.ending != Some(Ending::Stopped));
    if let Some(choice) = reserve.clone().filter(|it| reserves.all(|term| term.source != it.policy.to_string())) {
        let _ = start(steward, Cause::Start, choice, loader);
    }
    match told.clone() {
        Some(choice) => start(steward, Cause::Start, choice, loader)?,
        None => {
            watches.into_iter().for_each(|watch| steward.watch(watch));
            upgrade(steward, loader);
        }
    }
    steward.resume(|term| {
        trust::check(keys, &term.source, term.provenance.as_ref()).and_then(|()| store::load(folder, loader, term))
    });
    match steward.history().current() {
        None => start(steward, Cause::Start, Choice::default(), loader),
        Some(failed) if failed.ending.is_some() && !failed.pinned => {
            start(steward, Cause::Fallback, Choice::default(), loader)
        }
        _ => Ok(()),
    }
}

fn start(
    steward: &mut Steward,
    cause: Cause,
    Choice { policy, sha256, settings, pulled }: Choice,
    loader: &Loader,
) -> Result<(), Error> {
    let refusal = |error: &dyn std::fmt::Display| Error::Policy(cannot_load(&policy, error));
    let (provenance, content) = pulled.unzip();
    let content = content.map_or_else(|| loader.fetch(&policy), |content| Ok(content.into()));
    let code = content.and_then(|it| Code::compile(loader, it, sha256.clone())).map_err(|error| refusal(&error))?;
    let term = Term { provenance, ..code.term(cause, policy.to_string(), sha256.is_some(), settings) };
    steward.try_out(&term, &code).map_err(|error| refusal(&error))?;
    steward.start(term, code);
    Ok(())
}

/// A bundled name means this release's policy. The stored content stays if that rejects the settings, or has been tried.
fn upgrade(steward: &mut Steward, loader: &Loader) {
    let history = steward.history();
    let Some(old) = history.chosen().filter(|term| !term.pinned && history.owed().is_none()) else { return };
    if let bundled @ Source::Bundled(_) = source_of(&old.source)
        && loader.fetch(&bundled).is_ok_and(|content| history.find(&cugate_wasm::sha256(&content)).is_err())
        && let Ok(code) = Code::load(loader, &bundled, None)
    {
        let term = code.term(Cause::Upgrade, old.source.clone(), false, old.settings.clone());
        let _ = steward.change(&mut Fleet { now: 0, engines: Vec::new() }, term, code, true);
    }
}
