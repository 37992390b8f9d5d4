//! From a request about the policy to a loaded policy with its entry. Loading takes a thread of its own.

use std::path::PathBuf;
use std::sync::Arc;

use cugate_core::{Pairs, text};
use cugate_ipc::changes::{Manner, PolicyName, Request};
use cugate_ipc::history::{Cause, Term};
use cugate_lifecycle::{Code, Steward, cannot_load, source_of};
use cugate_wasm::Loader;

use crate::ids::ConnectionId;
use crate::store;

#[derive(Clone, Copy)]
pub struct Order {
    /// Rises with each request.
    pub ticket: u64,
    pub asker: ConnectionId,
    pub user: u32,
    pub manner: Manner,
    /// The policy comes from its file, and not from the history.
    pub was_read: bool,
}

pub struct Loaded {
    pub order: Order,
    pub policy: Result<(Term, Code), String>,
}

pub struct Requests {
    loader: Loader,
    folder: PathBuf,
    on_loaded: Arc<dyn Fn(Loaded) + Send + Sync>,
    last_ticket: u64,
}

impl Requests {
    pub fn new(loader: Loader, folder: PathBuf, on_loaded: impl Fn(Loaded) + Send + Sync + 'static) -> Self {
        Self { loader, folder, on_loaded: Arc::new(on_loaded), last_ticket: 0 }
    }

    /// Gives the policy if it is at hand. Otherwise it goes to `on_loaded` later.
    pub fn take(
        &mut self,
        asker: ConnectionId,
        user: u32,
        request: Request,
        steward: &Steward,
    ) -> Result<Option<Loaded>, String> {
        self.last_ticket += 1;
        let mut order = Order { ticket: self.last_ticket, asker, user, manner: Manner::Lasting, was_read: false };
        let (history, loader) = (steward.history(), self.loader.clone());
        let term = match request {
            Request::Use { policy, sha256, settings, manner } => {
                order.manner = manner;
                let cause = if manner == Manner::Lasting { Cause::Use } else { Cause::Trial };
                match policy {
                    PolicyName::Hash(prefix) => by_hash(history.find(&text::line(&prefix))?, cause, sha256, settings)?,
                    PolicyName::Source(source) => {
                        let load = move || {
                            let code = Code::load(&loader, &source_of(&source), sha256.clone());
                            let code = code.map_err(|error| cannot_load(&source, error))?;
                            Ok((code.term(cause, source, sha256.is_some(), settings), code))
                        };
                        return self.load(Order { was_read: true, ..order }, load);
                    }
                }
            }
            Request::Set(_) if history.current().is_some_and(|term| term.cause == Cause::Trial) => {
                return Err(
                    "a trial is under way; wait for it, or end it with Ctrl-C or `cugate policy rollback`".into()
                );
            }
            Request::Set(changes) => {
                let mut term =
                    history.again(Cause::Set).ok_or("there is no policy; choose one with `cugate policy use`")?;
                term.settings.extend(changes);
                term
            }
            Request::Rollback => history
                .rollback()
                .ok_or("there is no earlier policy to go back to; choose one with `cugate policy use`")?,
        };
        if let Some(code) = steward.code(&term.sha256).cloned() {
            return Ok(Some(Loaded { order, policy: Ok((term, code)) }));
        }
        let folder = self.folder.clone();
        self.load(order, move || store::load(&folder, &loader, &term).map(|code| (term, code)))
    }

    fn load(
        &self,
        order: Order,
        load: impl FnOnce() -> Result<(Term, Code), String> + Send + 'static,
    ) -> Result<Option<Loaded>, String> {
        let on_loaded = self.on_loaded.clone();
        let loading = cugate_wasm::spawn("cugate-load", move || on_loaded(Loaded { order, policy: load() }));
        loading.map(|_| None).map_err(|error| format!("the arbiter cannot start a thread: {error}"))
    }
}

fn by_hash(found: &Term, cause: Cause, pin: Option<String>, settings: Pairs) -> Result<Term, String> {
    let Term { source, name, sha256, .. } = found.clone();
    cugate_wasm::check_pin(pin.as_deref(), &sha256).map_err(|error| error.to_string())?;
    Ok(Term { cause, source, name, sha256, pinned: pin.is_some(), settings, ..Term::default() })
}
