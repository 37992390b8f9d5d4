//! The policy of the embedded placement: loaded once for the process, and again whenever its file changes.

use std::fmt::Display;
use std::sync::{Arc, Mutex, Weak};

use cugate_core::{Placement, StartError, text};
use cugate_engine::tell_whereabouts;
use cugate_ipc::history::Cause;
use cugate_ipc::ledger::{Counter, Ledger};
use cugate_ipc::now;
use cugate_lifecycle::{Code, Fleet, History, Saved, Steward, Watch};
use cugate_wasm::{Baseline, Source};

use super::embedded::{Embedded, JOB};
use crate::process::guard::{lock, shield};
use crate::process::say::say;
use crate::process::settings::Settings;

struct Shared {
    name: String,
    steward: Steward,
    /// One for each GPU in use.
    schedulers: Vec<&'static Embedded>,
}

pub struct EmbeddedPolicy(Arc<Mutex<Shared>>);

impl Shared {
    fn with_steward<T>(&mut self, step: impl FnOnce(&mut Steward, &mut Fleet) -> T) -> T {
        Embedded::with_engines(&self.schedulers, |engines| step(&mut self.steward, &mut Fleet { now: now(), engines }))
    }

    fn complain(&self, previous_stays: bool, error: impl Display) {
        let meanwhile = if previous_stays { "the previous policy stays" } else { "work runs unscheduled" };
        say(format_args!("cannot load {}, so {meanwhile}: {}", self.name, text::block(&error.to_string())));
    }

    fn reload(&mut self, saved: Saved) {
        if let Err((_, error)) = self.with_steward(|steward, fleet| steward.reload(fleet, saved)) {
            self.complain(self.steward.in_force().is_some(), error);
        }
    }
}

impl EmbeddedPolicy {
    /// A file that does not load is watched all the same, so that fixing it starts the scheduling.
    pub fn load(source: &Source, settings: &Settings) -> Self {
        let policy = Arc::new_cyclic(|shared: &Weak<Mutex<Shared>>| {
            let shared = shared.clone();
            let on_saved = move |saved| _ = shield(|| shared.upgrade().map(|shared| lock(&shared).reload(saved)));
            let (rules, loader) = (settings.rules, settings.loader.clone());
            let steward = Steward::new(Placement::Embedded, rules, loader, History::default(), on_saved);
            Mutex::new(Shared { name: text::line(&source.to_string()), steward, schedulers: Vec::new() })
        });
        let (pin, given) = (settings.loader.sha256.clone(), settings.policy_settings.clone());
        let (loaded, source) = (Code::load(&settings.loader, source, pin.clone()), source.to_string());
        let mut shared = lock(&policy);
        match loaded {
            Ok(code) => shared.steward.start(code.term(Cause::Start, source, pin.is_some(), given), code),
            Err(error) => {
                shared.complain(false, error);
                shared.steward.watch(Watch { source, pin, settings: given, seen: Baseline::default() });
            }
        }
        shared.steward.take_complaint().into_iter().for_each(say);
        drop(shared);
        Self(policy)
    }

    /// A function that takes one GPU's ejection to all of them.
    pub fn reviewer(&self) -> impl Fn() + Send + 'static {
        let shared = self.0.clone();
        move || lock(&shared).with_steward(Steward::review)
    }

    pub fn attach(&self, scheduler: &'static Embedded, ledger: &Ledger) {
        let shared = &mut *lock(&self.0);
        shared.schedulers.push(scheduler);
        let attach = |steward: &mut Steward, fleet: &mut Fleet| {
            fleet.engines.pop().map_or(Ok(()), |engine| steward.attach(fleet, engine))
        };
        if let Err(error) = shared.with_steward(attach) {
            if let StartError::Fault(_) = error {
                ledger.add(0, Counter::PolicyFaults, 1);
            }
            shared.complain(false, error);
        }
        Embedded::with_engines(&shared.schedulers, |engines| tell_whereabouts(now(), JOB, engines));
    }
}
