//! The policies that have been in force, and the rules for going back among them.

use std::collections::BTreeMap;

use cugate_core::tenure::{Reason, TermId};
use cugate_ipc::history::{Cause, Ending, Term, date};
use serde::{Deserialize, Serialize};

const MOST_TERMS: usize = 100;
/// The entries that this many rollbacks lead to stay, however old they are.
const STEPS_KEPT: usize = 10;

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Term>);

/// The same policy and settings, for a new entry.
pub fn revived(term: &Term, cause: Cause) -> Term {
    Term { cause, user: None, health: Default::default(), troubled: false, worked: false, ending: None, ..term.clone() }
}

impl History {
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn get(&self, number: TermId) -> Option<&Term> {
        self.0.iter().find(|term| term.number == number)
    }

    pub(crate) fn get_mut(&mut self, number: TermId) -> Option<&mut Term> {
        self.0.iter_mut().find(|term| term.number == number)
    }

    /// The last entry, unless it has been forgotten. It has an ending if nothing is in force.
    pub fn current(&self) -> Option<&Term> {
        self.0.last().filter(|term| term.ending != Some(Ending::Stopped))
    }

    /// The current entry, or the one that its trial returns to.
    pub fn chosen(&self) -> Option<&Term> {
        self.current().and_then(|term| if term.cause == Cause::Trial { self.get(term.back?) } else { Some(term) })
    }

    /// The entry that the chosen one goes on from, since a trial that went back changes nothing.
    fn origin(&self) -> Option<&Term> {
        let before_trial = |term: &&Term| {
            let trial = self.before(term, Cause::Return).filter(|earlier| earlier.cause == Cause::Trial)?;
            self.get(trial.back.filter(|back| *back < trial.number)?)
        };
        std::iter::successors(self.chosen(), before_trial).last()
    }

    /// The entry before this one, if this one has that cause.
    fn before(&self, term: &Term, cause: Cause) -> Option<&Term> {
        self.get(term.number.checked_sub(1)?).filter(|_| term.cause == cause)
    }

    /// The entry whose ejection put the current policy in charge.
    pub fn fallback_from(&self) -> Option<&Term> {
        self.before(self.origin()?, Cause::Fallback).filter(|_| self.current() == self.chosen())
    }

    /// The choice that an arbiter could not take up, while others stand in for it.
    pub fn owed(&self) -> Option<&Term> {
        let unloaded = |term: &&Term| term.ejection().is_some_and(|ejection| ejection.reason == Reason::Load);
        let earlier = |term: &&Term| self.before(term, Cause::Fallback).filter(unloaded);
        let first = self.chosen().filter(unloaded).or(self.origin());
        std::iter::successors(first, earlier).last().filter(unloaded)
    }

    pub(crate) fn next_number(&self) -> TermId {
        self.0.last().map_or(1, |term| term.number + 1)
    }

    /// Ends the current entry, unless it has ended, and begins this one.
    pub(crate) fn push(&mut self, mut term: Term) {
        (term.number, term.began) = (self.next_number(), date());
        term.settings = term.settings.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect();
        if !matches!(term.cause, Cause::Rollback | Cause::Fallback | Cause::Return) {
            term.back = self.chosen().map(|chosen| chosen.number);
        }
        self.end(Ending::Replaced(term.cause));
        self.0.push(term);
        if self.0.len() > MOST_TERMS {
            // A long run of trials or bad saves must not push out what there is to go back to.
            let needed: Vec<_> = self.way_back().take(STEPS_KEPT).map(|term| term.number).collect();
            let gone = self.0.remove(self.0.iter().position(|term| !needed.contains(&term.number)).unwrap_or(0));
            let repeats = self.0.iter_mut().filter(|term| term.back == Some(gone.number) && term.is_like(&gone));
            repeats.for_each(|term| term.back = gone.back);
        }
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        if let Some(term) = self.0.last_mut().filter(|term| term.ending.is_none() || ending == Ending::Stopped) {
            term.ending = Some(ending);
        }
    }

    /// The chosen policy and settings again.
    pub fn again(&self, cause: Cause) -> Option<Term> {
        self.chosen().map(|chosen| revived(chosen, cause))
    }

    /// The entries that rollbacks lead to, one after another. Choosing what is in force already is no step.
    fn way_back(&self) -> impl Iterator<Item = &Term> {
        let step = |term: &Term| {
            let earlier = |later: &&Term| self.get(later.back.filter(|back| *back < later.number)?);
            let is_step = |found: &&Term| term.cause == Cause::Trial || !found.is_like(term);
            std::iter::successors(earlier(&term), earlier).find(is_step)
        };
        std::iter::successors(self.current().and_then(step), move |term| step(term))
    }

    pub fn rollback(&self) -> Option<Term> {
        self.way_back().next().map(|earlier| revived(earlier, Cause::Rollback))
    }

    /// The entries that could be fallen back on, the best first: those that ran well, and the latest of them.
    pub(crate) fn reserves(&self) -> Vec<&Term> {
        let (mut reserves, mut passed) = (Vec::new(), Vec::from_iter(self.chosen()));
        for term in self.0.iter().rev().take_while(|term| term.ending != Some(Ending::Stopped)) {
            let is_trial = term.cause == Cause::Trial;
            if passed.iter().all(|later| !later.is_like(term)) && (!is_trial || term.ejection().is_some()) {
                passed.push(term);
                reserves.extend(term.ejection().is_none().then_some(term));
            }
        }
        reserves.sort_by_key(|term| term.troubled || term.ending == Some(Ending::Replaced(Cause::Rollback)));
        reserves
    }

    /// What takes over when the current entry ends by itself, among those whose content is at hand.
    pub(crate) fn successor(&self, is_loaded: impl Fn(&str) -> bool) -> Option<Term> {
        let chosen = self.chosen()?;
        if self.current()?.cause == Cause::Trial && is_loaded(&chosen.sha256) {
            return Some(revived(chosen, Cause::Return));
        }
        let fits = |term: &&Term| is_loaded(&term.sha256) && (!chosen.pinned || term.sha256 == chosen.sha256);
        let found = self.reserves().into_iter().find(fits)?;
        // The operator has lifted the pin of a file that they chose again without it.
        let pinned = chosen.pinned || (found.pinned && found.source != chosen.source);
        Some(Term { pinned, ..revived(found, Cause::Fallback) })
    }

    /// The latest entry whose hash begins so.
    pub fn find(&self, prefix: &str) -> Result<&Term, String> {
        let mut found = self.0.iter().rev().filter(|term| term.sha256.starts_with(prefix));
        let first = found.next().ok_or_else(|| {
            format!("no policy in the history has the hash {prefix}; `cugate policy history` lists them")
        })?;
        match found.all(|other| other.sha256 == first.sha256) {
            true => Ok(first),
            false => Err(format!("several hashes in the history begin with {prefix}; give more of it")),
        }
    }
}
