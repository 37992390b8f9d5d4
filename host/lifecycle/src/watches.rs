//! The files whose saving changes the policy: that of the policy in force, and that of one which it stands in for.

use std::sync::Arc;

use cugate_core::Pairs;
use cugate_ipc::history::{Cause, Term};
use cugate_wasm::{Baseline, LoadError, Loader, Source, Watcher};
use serde::{Deserialize, Serialize};

use crate::code::{Code, source_of};
use crate::history::History;

/// A file, and how its next content is to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub source: String,
    pub pin: Option<String>,
    pub settings: Pairs,
    pub seen: Baseline,
}

/// A file's new content, on its way to the steward.
pub struct Saved {
    pub(crate) watch: u64,
    pub(crate) code: Result<Code, LoadError>,
}

struct Active {
    id: u64,
    watch: Watch,
    _watcher: Watcher,
}

pub struct Watches {
    loader: Loader,
    on_saved: Arc<dyn Fn(Saved) + Send + Sync>,
    active: Vec<Active>,
    last: u64,
    /// Why a file could not be watched, until the owner takes it.
    pub failure: Option<String>,
}

impl Watches {
    pub fn new(loader: Loader, on_saved: impl Fn(Saved) + Send + Sync + 'static) -> Self {
        Self { loader, on_saved: Arc::new(on_saved), active: Vec::new(), last: 0, failure: None }
    }

    pub fn all(&self) -> Vec<Watch> {
        self.active.iter().map(|active| active.watch.clone()).collect()
    }

    /// Nothing if that file is no longer watched.
    pub fn of(&self, saved: &Saved) -> Option<&Watch> {
        self.active.iter().find(|active| active.id == saved.watch).map(|active| &active.watch)
    }

    pub fn clear(&mut self) {
        self.active.clear();
    }

    pub fn keep_only(&mut self, source: &str) {
        self.active.retain(|active| active.watch.source == source);
    }

    /// Makes the entry's own content news again, so that its file is loaded as soon as that can be done.
    pub fn try_again(&mut self, term: &Term) {
        let is_its = |watch: &Watch| watch.source == term.source && watch.seen == Baseline::content(&term.sha256);
        if let Some(watch) = self.all().into_iter().find(is_its) {
            self.clear();
            self.add(Watch { seen: Baseline::default(), ..watch });
        }
    }

    pub fn add(&mut self, watch: Watch) {
        let Source::File(path) = source_of(&watch.source) else { return };
        self.last += 1;
        let (id, on_saved) = (self.last, self.on_saved.clone());
        let loader = Loader { sha256: watch.pin.clone(), ..self.loader.clone() };
        let watcher = Watcher::spawn(loader, path, watch.seen.clone(), move |loaded| {
            on_saved(Saved { watch: id, code: loaded.map(|(policy, content)| Code::of(policy, content.into())) });
        });
        match watcher {
            Ok(_watcher) => self.active.push(Active { id, watch, _watcher }),
            Err(error) => self.failure = Some(format!("changes to the policy will not be noticed: {error}")),
        }
    }

    /// Call when the current entry has begun, or was kept. Unless it `was_read` from its file, that may hold something else.
    pub fn follow(&mut self, history: &History, was_read: bool) {
        let Some(term) = history.current() else { return };
        let is_its = |active: &Active| active.watch.source == term.source;
        match term.cause {
            Cause::Trial | Cause::Return => return,
            Cause::Set | Cause::Save => self.active.retain(|active| is_its(active) && active.watch.pin == term.pin()),
            Cause::Fallback => self.active.truncate(1),
            Cause::Start | Cause::Use | Cause::Kept | Cause::Rollback | Cause::Upgrade | Cause::Follow => self.clear(),
        }
        let Some(Active { watch, .. }) = self.active.iter_mut().find(|active| is_its(active)) else {
            // What was read from the file last is no news either, even once its stamp has changed.
            let other = history.terms().iter().rfind(|it| it.source == term.source && it.sha256 != term.sha256);
            let seen = match was_read {
                true => Baseline::content(&term.sha256),
                false => Baseline::present(term.source.as_ref(), &other.unwrap_or(term).sha256),
            };
            let (source, pin, settings) = (term.source.clone(), term.pin(), term.settings.clone());
            return self.add(Watch { source, pin, settings, seen });
        };
        if term.cause == Cause::Save {
            watch.seen = Baseline::content(&term.sha256);
        }
        // A fallback on the same content means that the settings were at fault.
        if history.fallback_from().is_none_or(|failed| failed.sha256 == term.sha256) {
            watch.settings.clone_from(&term.settings);
        }
    }
}
