//! The policy of the embedded placement: loaded once for the process, and again whenever its file changes.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use cugate_core::{Pairs, Placement, Policy, Rules, StartError, text};
use cugate_ipc::ledger::{Counter, Ledger};
use cugate_wasm::{LoadError, Source, WasmPolicy, Watcher};

use super::embedded::Embedded;
use crate::process::guard::{lock, shield};
use crate::process::say::say;
use crate::process::settings::Settings;

struct Shared {
    name: String,
    settings: Pairs,
    rules: Rules,
    /// The last good one.
    policy: Option<WasmPolicy>,
    /// One for each GPU in use.
    schedulers: Vec<&'static Embedded>,
}

pub struct EmbeddedPolicy {
    shared: Arc<Mutex<Shared>>,
    _watcher: Option<Watcher>,
}

impl Shared {
    fn complain(&self, error: impl Display) {
        let meanwhile = if self.policy.is_some() { "the previous policy stays" } else { "work runs unscheduled" };
        say(format_args!("cannot load {}, so {meanwhile}: {}", self.name, text::block(&error.to_string())));
    }

    fn replace(&mut self, loaded: Result<WasmPolicy, LoadError>) {
        let mut policy = match loaded {
            Ok(policy) => policy,
            Err(error) => return self.complain(error),
        };
        let installed = match &self.schedulers[..] {
            [] if self.policy.is_none() => Ok(()),
            [] => cugate_engine::trial(policy.take(), &self.settings, Placement::Embedded, self.rules),
            all => all.iter().enumerate().try_for_each(|(done, scheduler)| {
                let installed = scheduler.install(policy.take(), &self.settings);
                if let (Err(_), Some(previous)) = (&installed, &mut self.policy) {
                    all[..done].iter().for_each(|swapped| drop(swapped.install(previous.take(), &self.settings)));
                }
                installed
            }),
        };
        match installed {
            Ok(()) => self.policy = Some(policy),
            Err(error) => self.complain(error),
        }
    }
}

impl EmbeddedPolicy {
    /// A file that does not load is watched all the same, so that fixing it starts the scheduling.
    pub fn load(source: &Source, settings: &Settings) -> Self {
        let mut shared = Shared {
            name: text::line(&source.to_string()),
            settings: settings.policy_settings.clone(),
            rules: settings.rules,
            policy: None,
            schedulers: Vec::new(),
        };
        shared.replace(settings.loader.load(source));
        let sha256 = shared.policy.as_ref().map(|policy| policy.sha256().to_owned()).unwrap_or_default();
        let shared = Arc::new(Mutex::new(shared));
        let Source::File(path) = source else { return Self { shared, _watcher: None } };
        let target = shared.clone();
        let on_change = move |loaded| shield(|| lock(&target).replace(loaded)).unwrap_or_default();
        let watcher = Watcher::spawn(settings.loader.clone(), path.clone(), sha256, on_change);
        let complain = |error| say(format_args!("changes to the policy will not be noticed: {error}"));
        Self { shared, _watcher: watcher.map_err(complain).ok() }
    }

    pub fn attach(&self, scheduler: &'static Embedded, ledger: &Ledger) {
        let shared = &mut *lock(&self.shared);
        if let Some(Err(error)) =
            shared.policy.as_mut().map(|policy| scheduler.install(policy.take(), &shared.settings))
        {
            if let StartError::Fault(_) = error {
                ledger.add(0, Counter::PolicyFaults, 1);
            }
            shared.policy = None;
            shared.complain(error);
        }
        shared.schedulers.push(scheduler);
    }
}
