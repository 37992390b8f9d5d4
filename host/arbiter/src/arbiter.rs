//! Puts the parts together, and runs the event loop.

use std::os::unix::net::UnixListener;
use std::path::Path;

use cugate_core::{Nanos, Policy, SECOND};
use cugate_ipc::now;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::alarm::Alarm;
use crate::connections::Connections;
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::folder::Folder;
use crate::gpus::Gpus;
use crate::jobs::Jobs;
use crate::journal::Journal;
use crate::mailbox::{Inbox, Letter, Mailbox};
use crate::options::Options;
use crate::peers::Peers;
use crate::poller::{Poller, Token};
use crate::swapper::{Swapper, cannot_load, copies};

/// How long an automatic arbiter stays without a job.
const IDLE_STAY: Nanos = 3 * SECOND;

pub struct Arbiter {
    dispatcher: Dispatcher,
    automatic: bool,
    mailbox: Mailbox,
    inbox: Inbox,
    listener: UnixListener,
    poller: Poller,
    alarm: Alarm,
    _folder: Folder,
}

impl Arbiter {
    /// Takes the folder, loads the policy and listens. Peers are served once [`Self::run`] is called.
    pub fn new(folder: &Path, options: Options) -> Result<Self, Error> {
        let Options { policy: source, settings, loader, rules, access, trace, automatic } = options;
        let held = Folder::take(folder, access.group)?;
        let policy = loader.load(&source).map_err(|error| Error::Policy(cannot_load(&source, error)))?;
        let sha256 = policy.sha256().to_owned();
        let gpus = Gpus::new(copies(policy), settings, rules, trace.is_some());
        let gpus = gpus.map_err(|error| Error::Policy(cannot_load(&source, error)))?;
        let journal = Journal::new(trace)?;

        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let (mailbox, inbox) = Mailbox::new()?;
        let listener = held.listen(access.group).map_err(|cause| Error::Folder(folder.into(), cause))?;
        let (poller, alarm) = (Poller::new()?, Alarm::new()?);
        poller.add(&listener, Token::Listener)?;
        poller.add(&inbox, Token::Mailbox)?;
        poller.add(&alarm, Token::Alarm)?;

        let sender = mailbox.clone();
        let mut swapper =
            Swapper::new(source, loader.clone(), move |loaded| sender.post(Letter::Loaded(loaded.into())));
        swapper.watch(loader, sha256, &journal);
        let peers = Peers { connections: Connections::new(poller.clone()), jobs: Jobs::default(), gpus, access };
        let dispatcher = Dispatcher::new(peers, swapper, journal, rules.max_hold, automatic.then(|| mailbox.clone()));
        Ok(Self { dispatcher, automatic, mailbox, inbox, listener, poller, alarm, _folder: held })
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// Serves until it is told to stop or, if automatic, has been idle for a while.
    pub fn run(mut self) -> Result<(), Error> {
        let (mut events, mut leave_at) = (Vec::with_capacity(256), None);
        'serving: loop {
            let idle = self.automatic && self.dispatcher.peers.jobs.is_empty();
            leave_at = idle.then(|| leave_at.unwrap_or_else(|| now() + IDLE_STAY));
            if let Some(wake) = self.dispatcher.next_wake(now()).into_iter().chain(leave_at).min() {
                self.alarm.ring_by(wake)?;
            }
            for (token, writable) in self.poller.wait(&mut events)? {
                match token {
                    Token::Listener => {
                        while let Ok((socket, _)) = self.listener.accept() {
                            self.dispatcher.on_connect(socket);
                        }
                    }
                    Token::Mailbox => {
                        for letter in self.inbox.take() {
                            match letter {
                                Letter::Stop => break 'serving,
                                Letter::Loaded(loaded) => self.dispatcher.on_loaded(*loaded),
                            }
                        }
                    }
                    Token::Alarm => {
                        let due = self.alarm.silence();
                        self.dispatcher.on_alarm(now(), due);
                    }
                    Token::Connection(id) => self.dispatcher.on_ready(now, id, writable),
                }
            }
            self.dispatcher.send(now());
            if self.dispatcher.peers.jobs.is_empty() && leave_at.is_some_and(|at| at <= now()) {
                break;
            }
        }
        self.dispatcher.finish(now())
    }
}
