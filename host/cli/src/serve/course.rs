//! The rules of following a tag: what the history allows, and when to look again.

use std::time::Duration;

use cugate_core::Pairs;
use cugate_core::tenure::Reason;
use cugate_ipc::history::{Cause, Ending, Term};

/// Failures in a row stretch the period up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
const MOST_DOUBLINGS: u32 = 5;
/// A registry may ask for no longer a pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq)]
pub enum Course {
    /// What the tag has next is to run with these settings.
    Follow(Pairs),
    Trial,
    /// The operator has chosen another policy, or pinned this one.
    Overruled,
}

/// A tag is followed for as long as a file would be watched: also while another policy stands in for it.
pub fn course(history: &[Term], reference: &str) -> Course {
    let terms = history.rsplit(|term| term.ending == Some(Ending::Stopped)).next().unwrap_or_default();
    if terms.last().is_some_and(|term| term.cause == Cause::Trial) {
        return Course::Trial;
    }
    // Before a gap in the numbers are only the entries that rollbacks lead to, and any choice may be in the gap.
    let unbroken = terms.chunk_by(|term, next| term.number + 1 == next.number).last().unwrap_or_default();
    let is_choice = |term: &&Term| !matches!(term.cause, Cause::Fallback | Cause::Trial | Cause::Return | Cause::Set);
    if unbroken.iter().rfind(is_choice).or(terms.last()).is_none_or(|term| term.source != reference || term.pinned) {
        return Course::Overruled;
    }
    let has_the_settings = |place: &usize| match terms[*place].cause {
        Cause::Trial | Cause::Return => false,
        // A fallback on the same content means that the settings were at fault.
        Cause::Fallback => terms[..*place].last().is_some_and(|failed| failed.sha256 == terms[*place].sha256),
        _ => true,
    };
    let mut own = (0..terms.len()).rev().filter(|place| terms[*place].source == reference);
    Course::Follow(own.clone().find(has_the_settings).or(own.next()).map_or(vec![], |it| terms[it].settings.clone()))
}

pub fn has(term: &Term, digest: &str) -> bool {
    term.provenance.as_ref().is_some_and(|it| it.digest == digest)
}

/// Whether the operator has gone back from this digest, and there has been no new start, choice or push since.
pub fn is_rolled_back(history: &[Term], digest: &str) -> bool {
    let is_news = |term: &Term| matches!(term.cause, Cause::Start | Cause::Use | Cause::Follow);
    let last = history.iter().rfind(|term| has(term, digest) || is_news(term));
    last.is_some_and(|term| has(term, digest) && term.ending == Some(Ending::Replaced(Cause::Rollback)))
}

/// The last entry with this digest, if it ran and was ejected.
pub fn ejected<'a>(history: &'a [Term], digest: &str) -> Option<&'a Term> {
    let last = history.iter().rfind(|term| has(term, digest));
    last.filter(|term| term.ejection().is_some_and(|ejection| ejection.reason != Reason::Load))
}

/// Whether this look at an unsigned digest is one at which to search for its signature again.
pub fn seeks_signature(looks: u32) -> bool {
    looks < 8 || looks.is_multiple_of(8)
}

/// The time until the next look, after this many `failures` in a row. `chance` is from 0 to 1, and keeps the machines
/// of a fleet apart.
pub fn pause(period: Duration, failures: u32, asked: Option<Duration>, chance: f64) -> Duration {
    let stretched = (period * (1 << failures.min(MOST_DOUBLINGS))).min(LONGEST_BACKOFF.max(period));
    let asked = asked.unwrap_or_default().min(LONGEST_PAUSE);
    stretched.mul_f64(0.75 + chance / 2.0).max(asked.mul_f64(1.0 + chance / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAG: &str = "oci://a.example/mine:stable";

    /// Each entry is a cause, a source, the content and one setting.
    fn terms(entries: &[(Cause, &str, &str, &str)]) -> Vec<Term> {
        let term = |(&(cause, source, sha256, slice), number): (&(Cause, &str, &str, &str), _)| Term {
            number,
            cause,
            source: source.into(),
            sha256: sha256.into(),
            settings: vec![("slice".into(), slice.into())],
            ..Term::default()
        };
        entries.iter().zip(1..).map(term).collect()
    }

    #[test]
    fn the_operators_last_word_decides_whether_and_with_which_settings() {
        use Cause::*;
        let with = |slice: &str| Course::Follow(vec![("slice".into(), slice.into())]);
        for (later, expected) in [
            (&[][..], with("1")),
            (&[(Set, TAG, "a", "2")], with("2")),
            (&[(Set, TAG, "a", "2"), (Fallback, TAG, "a", "1")], with("1")),
            (&[(Follow, TAG, "b", "1"), (Set, TAG, "b", "2"), (Fallback, TAG, "a", "1")], with("2")),
            (&[(Fallback, "fair", "f", "9"), (Set, "fair", "f", "8")], with("1")),
            (&[(Trial, TAG, "b", "9")], Course::Trial),
            (&[(Trial, TAG, "b", "9"), (Return, TAG, "a", "1")], with("1")),
            (&[(Kept, "fair", "f", "9")], Course::Overruled),
            (&[(Use, "fair", "f", "9"), (Fallback, TAG, "a", "1")], Course::Overruled),
            (&[(Use, "fair", "f", "9"), (Rollback, TAG, "a", "1")], with("1")),
        ] {
            assert_eq!(course(&terms(&[&[(Start, TAG, "a", "1")], later].concat()), TAG), expected, "{later:?}");
        }
        let mut pruned = terms(&[(Start, TAG, "a", "1"), (Use, "fair", "f", "9"), (Set, "fair", "f", "8")]);
        pruned.remove(1);
        assert_eq!(course(&pruned, TAG), Course::Overruled);
        let pinned = Term { pinned: true, ..terms(&[(Use, TAG, "a", "1")]).remove(0) };
        assert_eq!(course(&[pinned], TAG), Course::Overruled);
    }

    #[test]
    fn looks_are_spread_grow_rarer_with_failures_and_obey_the_registry() {
        let seconds = |period, failures, asked: Option<u64>| {
            let (period, asked) = (Duration::from_secs(period), asked.map(Duration::from_secs));
            [0.0, 1.0].map(|chance| pause(period, failures, asked, chance).as_secs())
        };
        assert_eq!([0, 1, 2].map(|failures| seconds(40, failures, None)), [[30, 50], [60, 100], [120, 200]]);
        assert_eq!([4, 40, 4000].map(|period| seconds(period, u32::MAX, None)), [[96, 160], [450, 750], [3000, 5000]]);
        assert_eq!([1, 200, u64::MAX].map(|it| seconds(40, 1, Some(it))), [[60, 100], [200, 300], [3600, 5400]]);
    }
}
