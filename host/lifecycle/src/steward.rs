//! Keeps one policy in force on all of a placement's GPUs.

use cugate_core::tenure::{Ejection, Reason, Tenure};
use cugate_core::{Candidate, Nanos, Placement, Rules, StartError};
use cugate_engine::Engine;
use cugate_ipc::history::{Cause, Ending, Term};
use cugate_wasm::Loader;

use crate::code::Code;
use crate::history::{History, revived};
use crate::watches::{Saved, Watch, Watches};

/// Every engine of a placement, which hears nothing else for as long as it is lent, and the time.
pub struct Fleet<'a> {
    pub now: Nanos,
    pub engines: Vec<&'a mut Engine>,
}

pub struct Steward {
    placement: Placement,
    rules: Rules,
    history: History,
    /// That of the current entry, and of the best reserves.
    codes: Vec<Code>,
    /// What each engine has been told to fall back on. It has the next number.
    standby: Option<Term>,
    /// Accounts of a standby that has taken over, until the history has it.
    early: Vec<Tenure>,
    watches: Watches,
    fallbacks: u64,
    revision: u64,
}

impl Steward {
    /// `on_saved` is called on other threads, and must get its argument to [`Self::reload`].
    pub fn new(
        placement: Placement,
        rules: Rules,
        loader: Loader,
        history: History,
        on_saved: impl Fn(Saved) + Send + Sync + 'static,
    ) -> Self {
        let (watches, (codes, standby, early)) = (Watches::new(loader, on_saved), Default::default());
        Self { placement, rules, history, codes, standby, early, watches, fallbacks: 0, revision: 0 }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn codes(&self) -> &[Code] {
        &self.codes
    }

    pub fn code(&self, sha256: &str) -> Option<&Code> {
        self.codes.iter().find(|code| code.sha256 == sha256)
    }

    pub fn watches(&self) -> Vec<Watch> {
        self.watches.all()
    }

    pub fn watch(&mut self, watch: Watch) {
        self.watches.add(watch);
    }

    pub fn take_complaint(&mut self) -> Option<String> {
        self.watches.failure.take()
    }

    pub fn fallbacks(&self) -> u64 {
        self.fallbacks
    }

    /// Rises whenever there is something new to store.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The entry that is scheduling.
    pub fn in_force(&self) -> Option<&Term> {
        self.history.current().filter(|term| term.ending.is_none())
    }

    /// How many policies stay loaded to fall back on. In the library they take the application's memory.
    fn most_reserves(&self) -> usize {
        if self.placement == Placement::Shared { 4 } else { 2 }
    }

    /// The entries whose content should be at hand, one for each hash.
    fn wanted(&self) -> Vec<&Term> {
        let (mut wanted, reserves) = (Vec::<&Term>::new(), self.history.reserves());
        for term in self.history.current().into_iter().chain(self.history.chosen()).chain(reserves.iter().copied()) {
            wanted.extend(wanted.iter().all(|other| other.sha256 != term.sha256).then_some(term));
        }
        // Saves that no work has tested must not push out the last policy that some has.
        let proven = reserves.into_iter().find(|term| term.worked);
        wanted.truncate(1 + self.most_reserves());
        wanted.extend(proven.filter(|term| wanted.iter().all(|other| other.sha256 != term.sha256)));
        wanted
    }

    /// Starts the policy on a typical device.
    pub fn try_out(&self, term: &Term, code: &Code) -> Result<(), StartError> {
        cugate_engine::trial(code.copy(), &term.settings, self.placement, self.rules)
    }

    /// Puts a policy in charge of every GPU, or on an error of none. Unless it `was_read` from its file just now, what
    /// that holds at present is no change. Gives the new entry, which has an ending if it was ejected at once.
    pub fn change(
        &mut self,
        fleet: &mut Fleet,
        mut term: Term,
        code: Code,
        was_read: bool,
    ) -> Result<Term, StartError> {
        self.review(fleet);
        let number = self.history.next_number();
        term.number = number;
        if fleet.engines.is_empty() {
            self.try_out(&term, &code)?;
        }
        let changed = prepare(fleet, &term, &code).map(|candidates| {
            self.tally(fleet);
            self.begin(fleet, term, Some(code), was_read);
            conclude(fleet, candidates);
        });
        self.review(fleet);
        changed.map(|()| self.history.get(number).cloned().unwrap_or_default())
    }

    /// Begins with a policy, before there is any engine.
    pub fn start(&mut self, term: Term, code: Code) {
        self.begin(&mut Fleet { now: 0, engines: Vec::new() }, term, Some(code), true);
    }

    /// Takes up a stored history, before there is any engine. `load` gives an entry's stored content.
    pub fn resume(&mut self, load: impl Fn(&Term) -> Result<Code, String>) {
        let fleet = &mut Fleet { now: 0, engines: Vec::new() };
        if let Some(term) = self.history.owed().map(|owed| revived(owed, Cause::Return))
            && let Some(code) = load(&term).ok().filter(|code| self.try_out(&term, code).is_ok())
        {
            self.watches.keep_only(&term.source);
            self.begin(fleet, term, Some(code), false);
        }
        let cause = match self.history.current() {
            Some(term) if term.cause == Cause::Trial => Some(Cause::Return),
            // It was ejected with nothing to fall back on, and gets another chance.
            Some(term) if term.ending.is_some() => Some(Cause::Start),
            _ => None,
        };
        if let Some(term) = cause.and_then(|cause| self.history.again(cause)) {
            self.history.end(Ending::TrialAbandoned);
            self.history.push(term);
        }
        let is_tried = self.in_force().is_some_and(|term| self.code(&term.sha256).is_some());
        let missing = self.wanted().into_iter().filter(|term| self.code(&term.sha256).is_none());
        let loaded: Vec<_> = missing.map(load).collect();
        let failure = loaded.first().and_then(|first| first.as_ref().err().cloned());
        self.codes.extend(loaded.into_iter().flatten());
        let started = self.in_force().filter(|_| !is_tried).map(|term| match self.code(&term.sha256) {
            Some(code) => self.try_out(term, code).map_err(|error| error.to_string()),
            None => Err(failure.unwrap_or_default()),
        });
        self.name_standby(fleet);
        if let Some(Err(cause)) = started {
            self.history.end(Ending::Ejected(Ejection { reason: Reason::Load, cause }));
            self.history.current().into_iter().for_each(|term| self.watches.try_again(term));
        }
        self.review(fleet);
    }

    /// Acts on a saved file. An error comes with the file's name.
    pub fn reload(&mut self, fleet: &mut Fleet, saved: Saved) -> Result<(), (String, String)> {
        let Some(Watch { source, pin, settings, .. }) = self.watches.of(&saved).cloned() else { return Ok(()) };
        let changed = saved.code.map_err(|error| error.to_string()).and_then(|code| {
            let term = code.term(Cause::Save, source.clone(), pin.is_some(), settings);
            self.change(fleet, term, code, true).map_err(|error| error.to_string())
        });
        changed.map(drop).map_err(|error| (source, error))
    }

    /// Gives the policy to a new engine, which must join the fleet unless this fails. If the policy does not start on
    /// it, that is an ejection only while there is a fallback and no other GPU has a job.
    pub fn attach(&mut self, fleet: &mut Fleet, engine: &mut Engine) -> Result<(), StartError> {
        self.review(fleet);
        let is_alone = fleet.engines.iter().all(|other| other.is_empty());
        let new = &mut Fleet { now: fleet.now, engines: vec![engine] };
        while let Some((term, code)) = self.in_force().and_then(|term| Some((term, self.code(&term.sha256)?))) {
            match prepare(new, term, code) {
                Ok(candidates) => {
                    self.name_standby(new);
                    conclude(new, candidates);
                    return Ok(());
                }
                Err(error) if is_alone && self.standby.is_some() => self.fail(fleet, error),
                Err(error) => return Err(error),
            }
        }
        self.dismiss(new);
        Ok(())
    }

    fn fail(&mut self, fleet: &mut Fleet, error: StartError) {
        self.history.end(Ending::Ejected(Ejection { reason: Reason::Start, cause: error.to_string() }));
        self.review(fleet);
    }

    /// Ends the trial that is in force. It stays if `keep` is set and it has made no mistake.
    pub fn end_trial(&mut self, fleet: &mut Fleet, ending: Ending, keep: bool, was_read: bool) {
        self.review(fleet);
        let Some(number) = self.in_force().filter(|term| term.cause == Cause::Trial).map(|term| term.number) else {
            return;
        };
        match self.history.get_mut(number).filter(|term| keep && term.health.is_clean()) {
            Some(term) => {
                term.cause = Cause::Kept;
                self.watches.follow(&self.history, was_read);
                self.name_standby(fleet);
            }
            None => self.history.end(ending),
        }
        self.review(fleet);
    }

    /// Makes the next arbiter start afresh. The history stays, to be read.
    pub fn forget(&mut self) {
        self.history.end(Ending::Stopped);
        self.watches.clear();
        self.revision += 1;
    }

    /// Brings the history up to date. If the current policy has ended on any GPU, it puts its successor on all.
    pub fn review(&mut self, fleet: &mut Fleet) {
        self.tally(fleet);
        while self.history.current().is_some_and(|term| term.ending.is_some()) {
            let standby = self.standby.take().and_then(|term| Some((self.code(&term.sha256)?.clone(), term)));
            let Some((code, term)) = standby else { return self.dismiss(fleet) };
            self.fallbacks += u64::from(term.cause == Cause::Fallback);
            self.begin(fleet, term.clone(), None, false);
            self.tally(fleet);
            if self.in_force().is_some() {
                // Where the ejection happened, it has taken over already.
                let lacks_it = |engine: &&mut Engine| engine.scheduler().term() != Some(term.number);
                let engines = fleet.engines.iter_mut().map(|engine| &mut **engine).filter(lacks_it).collect();
                let rest = &mut Fleet { now: fleet.now, engines };
                match prepare(rest, &term, &code) {
                    Ok(candidates) => conclude(rest, candidates),
                    Err(error) => return self.fail(fleet, error),
                }
                self.tally(fleet);
            }
        }
    }

    fn dismiss(&mut self, fleet: &mut Fleet) {
        let Some(term) = self.history.current() else { return };
        let cause = term.ejection().map_or("what it was tried in place of no longer loads", |ejection| &ejection.cause);
        fleet.engines.iter_mut().for_each(|engine| engine.dismiss(fleet.now, &term.name, &term.sha256, cause));
    }

    fn begin(&mut self, fleet: &mut Fleet, term: Term, code: Option<Code>, was_read: bool) {
        self.history.push(term);
        self.watches.follow(&self.history, was_read);
        if let Some(mut code) = code.filter(|code| self.code(&code.sha256).is_none()) {
            code.content.take_if(|_| self.placement == Placement::Embedded);
            self.codes.push(code);
        }
        self.name_standby(fleet);
    }

    fn name_standby(&mut self, fleet: &mut Fleet) {
        let wanted: Vec<_> = self.wanted().into_iter().map(|term| term.sha256.clone()).collect();
        self.codes.retain(|code| wanted.contains(&code.sha256));
        let successor = self.history.successor(|sha256| self.code(sha256).is_some());
        self.standby = successor.map(|term| Term { number: self.history.next_number(), ..term });
        let standby = self.standby.as_ref().and_then(|term| Some((term, self.code(&term.sha256)?)));
        for engine in &mut fleet.engines {
            engine.set_standby(standby.map(|(term, code)| code.appointment(term)));
        }
        self.revision += 1;
    }

    /// Enters what the engines have to tell of each term.
    fn tally(&mut self, fleet: &mut Fleet) {
        let mut tenures = std::mem::take(&mut self.early);
        tenures.extend(fleet.engines.iter_mut().flat_map(|engine| engine.take_tenures(fleet.now)));
        for tenure in &tenures {
            let troubled = tenures.iter().any(|other| other.term == tenure.term && other.troubled);
            let is_early = tenure.term >= self.history.next_number();
            let Some(term) = self.history.get_mut(tenure.term) else {
                self.early.extend(is_early.then(|| tenure.clone()));
                continue;
            };
            term.health += tenure.health;
            let is_first_work = tenure.worked && !term.worked;
            (term.troubled, term.worked) = (troubled, term.worked || tenure.worked);
            term.ending = term.ending.take().or(tenure.ejection.clone().map(Ending::Ejected));
            self.revision += u64::from(is_first_work || !tenure.health.is_clean() || tenure.ejection.is_some());
        }
    }
}

/// Starts the policy on every engine, beside the one in charge. On an error, all go on as they were.
fn prepare(fleet: &mut Fleet, term: &Term, code: &Code) -> Result<Vec<Candidate>, StartError> {
    let now = fleet.now;
    let each = fleet.engines.iter_mut().map(|engine| engine.prepare(now, code.appointment(term)));
    let candidates: Result<_, _> = each.collect();
    candidates.inspect_err(|_| fleet.engines.iter_mut().for_each(|engine| engine.conclude(now, None)))
}

fn conclude(fleet: &mut Fleet, candidates: Vec<Candidate>) {
    for (engine, candidate) in fleet.engines.iter_mut().zip(candidates) {
        engine.conclude(fleet.now, Some(candidate));
    }
}
