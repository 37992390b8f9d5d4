//! With keys, nothing from a registry is compiled or run unless one of them has signed it.
//!
//! Signatures are verified by whoever pulls, which only the operator may do for the arbiter. This holds each entry of
//! the history to the keys of today, so it also covers a restart, a rollback and a fallback.

use cugate_core::text;
use cugate_ipc::changes::TrustedKey;
use cugate_ipc::history::Provenance;

pub fn check(keys: &[TrustedKey], source: &str, provenance: Option<&Provenance>) -> Result<(), String> {
    let is_trusted = |it: &Provenance| keys.iter().any(|key| it.signed_by.contains(&key.fingerprint));
    if keys.is_empty() || cugate_wasm::registry_path(source).is_none() || provenance.is_some_and(is_trusted) {
        return Ok(());
    }
    let remedy = "have it signed, and give its reference to `cugate policy use`";
    Err(format!("what came from {} was not verified with any of this arbiter's keys; {remedy}", text::line(source)))
}
