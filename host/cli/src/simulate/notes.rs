//! What figures do not say: logs, ejections and missed expectations. Every text here is safe to print.

use cugate_core::units::show_duration;
use cugate_simulate::{Outcome, Verdict};

use super::results::{Results, Row};

/// Keeps this many lines of the policy's log and as many of the scheduler's messages, so that neither buries the other.
pub fn shorten_log(outcome: &mut Outcome, most: usize) {
    let (mut incidents, mut counts) = (std::mem::take(&mut outcome.incidents).into_iter().peekable(), [0, 0]);
    outcome.messages.retain(|message| {
        let incident = incidents.next_if_eq(message);
        let count = &mut counts[usize::from(incident.is_some())];
        *count += 1;
        outcome.incidents.extend(incident.filter(|_| *count <= most));
        outcome.messages_left_out += u64::from(*count > most);
        *count <= most
    });
    outcome.messages.shrink_to_fit();
}

/// A run's messages, and how many more there were. `remedy` says where those can be read.
pub fn log(outcome: &Outcome, remedy: &str) -> Vec<String> {
    let left_out = outcome.messages_left_out;
    let rest = (left_out > 0).then(|| format!("the log is cut, with {left_out} of its lines left out; {remedy}"));
    outcome.messages.iter().cloned().chain(rest).collect()
}

pub fn miss(Verdict { subject, expected, found, .. }: &Verdict) -> String {
    format!("{subject}: expected {expected}, found {found}")
}

pub fn ejection(results: &Results, row: &Row) -> Option<String> {
    let seed = row.ejected()?;
    let at = show_duration(row.runs[seed].ejected_at_ns.unwrap_or_default());
    Some(format!(
        "{} was ejected at {at}{}, and work then ran unscheduled, so its figures say nothing of the policy",
        row.label(),
        results.with_seed(seed)
    ))
}

/// Nothing if the scenario expects nothing.
pub fn expectations(results: &Results, row: &Row) -> Option<String> {
    let misses = row.misses.as_ref()?;
    let Some(first) = misses.iter().position(|missed| !missed.is_empty()) else {
        let verdict = if row.ejected().is_some() { "cannot be said to meet" } else { "meets" };
        return Some(format!("{} {verdict} the scenario's expectations", row.marked_label()));
    };
    let (missing, all) = (misses.iter().filter(|missed| !missed.is_empty()).count(), misses.len());
    let when =
        if all > 1 { format!(" on {missing} of {all} seeds, as{}", results.with_seed(first)) } else { "".into() };
    let lines: String = misses[first].iter().map(|verdict| format!("\n  {}", miss(verdict))).collect();
    Some(format!("{} misses expectations{when}:{lines}", row.marked_label()))
}
