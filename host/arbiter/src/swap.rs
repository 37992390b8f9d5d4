//! Loading policies off the scheduling thread, and putting them in charge.

use cugate_core::{Pairs, Policy, text};
use cugate_ipc::message::Reply;
use cugate_wasm::{LoadError, Loader, Source, WasmPolicy, Watcher};

use crate::arbiter::Arbiter;
use crate::connection::ConnectionId;
use crate::mailbox::Letter;

pub struct Loaded {
    source: Source,
    loader: Loader,
    policy: Result<WasmPolicy, LoadError>,
    /// Who asked, and with what settings. Absent when the file of the present policy changed.
    request: Option<(ConnectionId, Pairs)>,
}

pub fn cannot_load(source: &Source, error: impl ToString) -> String {
    format!("cannot load {}: {}", text::line(&source.to_string()), error.to_string())
}

impl Arbiter {
    pub(crate) fn start_loading(
        &mut self,
        asker: ConnectionId,
        source: Source,
        sha256: Option<String>,
        settings: Pairs,
    ) {
        let (mailbox, loader) = (self.mailbox.clone(), Loader { sha256, ..self.options.loader.clone() });
        let load = move || {
            let policy = loader.load(&source);
            mailbox.post(Letter::Loaded(Box::new(Loaded { source, loader, policy, request: Some((asker, settings)) })));
        };
        if let Err(error) = cugate_wasm::spawn("cugate-load", load) {
            self.reply(asker, &Reply::Refused(format!("the arbiter cannot start a thread: {error}")));
        }
    }

    /// Makes saving the present policy's file swap it.
    pub(crate) fn watch(&mut self, loader: Loader, sha256: String) {
        self.watcher = None;
        let (source, mailbox) = (self.options.policy.clone(), self.mailbox.clone());
        let Source::File(path) = source.clone() else { return };
        let watching = Watcher::spawn(loader.clone(), path, sha256, move |policy| {
            let loaded = Loaded { source: source.clone(), loader: loader.clone(), policy, request: None };
            mailbox.post(Letter::Loaded(Box::new(loaded)));
        });
        self.watcher =
            watching.map_err(|error| self.log(format!("changes to the policy will not be noticed: {error}"))).ok();
    }

    pub(crate) fn put_in_charge(&mut self, Loaded { source, loader, policy, request }: Loaded) {
        if request.is_none() && source != self.options.policy {
            return;
        }
        let (asker, settings) = request.unzip();
        let settings = settings.unwrap_or_else(|| self.gpus.settings().clone());
        let swapped = policy.map_err(|error| cannot_load(&source, error)).and_then(|policy| {
            let sha256 = policy.sha256().to_owned();
            self.gpus.swap(policy, settings).map(|()| sha256).map_err(|error| cannot_load(&source, error))
        });
        match (swapped, asker) {
            (Ok(sha256), Some(asker)) => {
                self.options.policy = source;
                self.watch(loader, sha256);
                self.reply(asker, &Reply::Done);
            }
            (Ok(_), None) => {}
            (Err(why), Some(asker)) => self.reply(asker, &Reply::Refused(why)),
            (Err(why), None) => {
                let why = format!("the previous policy stays; {}", text::block(&why));
                self.tell_runners(|_| true, &Reply::Refused(why.clone()));
                self.log(why);
            }
        }
    }
}
