//! Which policy is in force: loading another off the scheduling thread, and putting it in charge.

use std::io;
use std::sync::Arc;

use cugate_core::{Pairs, Policy, text};
use cugate_wasm::{LoadError, Loader, Source, WasmPolicy, Watcher};

use crate::gpus::{Copies, Gpus};
use crate::ids::ConnectionId;
use crate::journal::Journal;

/// The result of a load, on its way to the scheduling thread.
pub struct Loaded {
    source: Source,
    loader: Loader,
    policy: Result<WasmPolicy, LoadError>,
    /// Who asked, and with what settings. Absent when the file of the present policy changed.
    request: Option<(ConnectionId, Pairs)>,
}

/// How an attempt to swap ended.
pub struct Outcome {
    /// Absent when the file of the present policy changed.
    pub asker: Option<ConnectionId>,
    pub result: Result<(), String>,
}

pub struct Swapper {
    /// Where the policy in force came from.
    source: Source,
    loader: Loader,
    watcher: Option<Watcher>,
    on_loaded: Arc<dyn Fn(Loaded) + Send + Sync>,
}

pub fn cannot_load(source: &Source, error: impl ToString) -> String {
    format!("cannot load {}: {}", text::line(&source.to_string()), error.to_string())
}

pub fn copies(mut policy: WasmPolicy) -> Copies {
    Box::new(move || policy.take())
}

impl Swapper {
    /// `on_loaded` is called on other threads, and must get its argument to [`Self::put_in_charge`].
    pub fn new(source: Source, loader: Loader, on_loaded: impl Fn(Loaded) + Send + Sync + 'static) -> Self {
        Self { source, loader, watcher: None, on_loaded: Arc::new(on_loaded) }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Loads a policy on a new thread. If there is a `pin`, the policy must have that SHA-256.
    pub fn load(&self, asker: ConnectionId, source: Source, pin: Option<String>, settings: Pairs) -> io::Result<()> {
        let (on_loaded, loader) = (self.on_loaded.clone(), Loader { sha256: pin, ..self.loader.clone() });
        let load = move || {
            let policy = loader.load(&source);
            on_loaded(Loaded { source, loader, policy, request: Some((asker, settings)) });
        };
        cugate_wasm::spawn("cugate-load", load).map(drop)
    }

    /// Reloads the present policy's file with `loader` whenever it changes. `sha256` is that of its present content.
    pub fn watch(&mut self, loader: Loader, sha256: String, journal: &Journal) {
        self.watcher = None;
        let (source, on_loaded) = (self.source.clone(), self.on_loaded.clone());
        let Source::File(path) = source.clone() else { return };
        let watching = Watcher::spawn(loader.clone(), path, sha256, move |policy| {
            on_loaded(Loaded { source: source.clone(), loader: loader.clone(), policy, request: None });
        });
        self.watcher =
            watching.map_err(|error| journal.log(format!("changes to the policy will not be noticed: {error}"))).ok();
    }

    /// Gives nothing for a change to a file that is no longer the policy's.
    pub fn put_in_charge(&mut self, loaded: Loaded, gpus: &mut Gpus, journal: &Journal) -> Option<Outcome> {
        let Loaded { source, loader, policy, request } = loaded;
        if request.is_none() && source != self.source {
            return None;
        }
        let (asker, settings) = request.unzip();
        let settings = settings.unwrap_or_else(|| gpus.settings().clone());
        let swapped = policy.map_err(|error| cannot_load(&source, error)).and_then(|policy| {
            let sha256 = policy.sha256().to_owned();
            gpus.swap(copies(policy), settings).map(|()| sha256).map_err(|error| cannot_load(&source, error))
        });
        if let (Ok(sha256), Some(_)) = (&swapped, asker) {
            self.source = source;
            self.watch(loader, sha256.clone(), journal);
        }
        Some(Outcome { asker, result: swapped.map(drop) })
    }
}
