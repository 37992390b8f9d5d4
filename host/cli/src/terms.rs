//! Entries of the policy's history in words. Every text here is safe to print.

use cugate_core::tenure::Health;
use cugate_core::text;
use cugate_ipc::changes::{Changed, Reset};
use cugate_ipc::history::{Cause, Ending, Term};
use cugate_quiet::say;

pub fn title(term: &Term) -> String {
    text::line(&format!("policy {} (sha256 {:.12})", term.name, term.sha256))
}

pub fn settings(term: &Term) -> String {
    text::line(&term.settings.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" "))
}

pub fn title_and_settings(term: &Term) -> String {
    if term.settings.is_empty() { title(term) } else { format!("{} with {}", title(term), settings(term)) }
}

/// For the fingerprints of keys.
pub fn signers(signed_by: &[String]) -> String {
    match signed_by.iter().map(|key| format!("{key:.19}")).collect::<Vec<_>>().join(" and ") {
        none if none.is_empty() => "signature not checked".into(),
        keys => text::line(&format!("signed by key {keys}")),
    }
}

pub fn health(Health { faults, watchdog_hits, ignored_actions }: &Health) -> String {
    format!("faults {faults}, watchdog hits {watchdog_hits}, ignored actions {ignored_actions}")
}

/// Why it ended. That of an ejection may have several lines.
pub fn ending(term: &Term) -> String {
    match &term.ending {
        None => "in force".into(),
        Some(Ending::Ejected(ejection)) => format!("ejected: {}", text::block(&ejection.cause)),
        Some(Ending::Replaced(Cause::Rollback)) => "rolled back".into(),
        Some(Ending::Replaced(cause)) => format!("replaced by a later {}", cause.name()),
        Some(Ending::TrialOver) => "its trial was over".into(),
        Some(Ending::TrialAbandoned) => "its trial was cut short".into(),
        Some(Ending::Stopped) => "the arbiter was stopped".into(),
    }
}

/// Tells the user of what a change has done besides.
pub fn explain(changed: &Changed) {
    for Reset { key, was, now } in &changed.resets {
        say(text::line(&match now {
            Some(now) => format!("this resets {key} from {was} to {now}; `cugate policy set` keeps the other settings"),
            None => format!("this drops {key}={was}, which the new policy does not have"),
        }));
    }
    changed.unstored.iter().for_each(|why| say(text::block(why)));
}
