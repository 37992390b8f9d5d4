//! A policy that is loaded, and so can be started on any GPU at once.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use cugate_core::tenure::Appointment;
use cugate_core::{Description, Pairs, Policy, text};
use cugate_ipc::history::{Cause, Term};
use cugate_wasm::{LoadError, Loader, Source, WasmPolicy};

#[derive(Clone)]
pub struct Code {
    pub description: Arc<Description>,
    pub sha256: String,
    /// The component, for an owner that stores it.
    pub content: Option<Arc<[u8]>>,
    copies: Arc<Mutex<dyn FnMut() -> Box<dyn Policy> + Send>>,
}

impl Code {
    /// Each call of `copies` gives the policy, not yet started.
    pub fn new(
        description: Description,
        sha256: String,
        copies: impl FnMut() -> Box<dyn Policy> + Send + 'static,
    ) -> Self {
        Self { description: description.into(), sha256, content: None, copies: Arc::new(Mutex::new(copies)) }
    }

    pub(crate) fn of(mut policy: WasmPolicy, content: Cow<[u8]>) -> Self {
        let code = Self::new(policy.description().clone(), policy.sha256().into(), move || policy.take());
        Self { content: Some(content.into()), ..code }
    }

    /// Blocks while it compiles. If there is a `pin`, the policy must have that SHA-256.
    pub fn load(loader: &Loader, source: &Source, pin: Option<String>) -> Result<Self, LoadError> {
        Self::compile(loader, loader.fetch(source)?, pin)
    }

    /// The same for content that is at hand.
    pub fn compile(loader: &Loader, content: Cow<[u8]>, pin: Option<String>) -> Result<Self, LoadError> {
        Ok(Self::of(Loader { sha256: pin, ..loader.clone() }.load_bytes(&content)?, content))
    }

    pub fn copy(&self) -> Box<dyn Policy> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)()
    }

    pub(crate) fn appointment(&self, term: &Term) -> Appointment {
        Appointment { term: term.number, policy: self.copy(), settings: term.settings.clone() }
    }

    /// An entry for the history, which has yet to begin.
    pub fn term(&self, cause: Cause, source: String, pinned: bool, settings: Pairs) -> Term {
        let (name, sha256) = (self.description.name.clone(), self.sha256.clone());
        Term { cause, source, name, sha256, pinned, settings, ..Term::default() }
    }
}

/// Reads a [`Term::source`].
pub fn source_of(source: &str) -> Source {
    match cugate_wasm::registry_path(source) {
        Some(_) => Source::Registry(source.into()),
        None if source.starts_with('/') => Source::File(source.into()),
        None => Source::Bundled(source.into()),
    }
}

pub fn cannot_load(source: impl Display, error: impl Display) -> String {
    format!("cannot load {}: {error}", text::line(&source.to_string()))
}
