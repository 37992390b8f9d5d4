//! Puts the parts together, and runs the event loop.

use std::os::unix::net::UnixListener;
use std::path::Path;

use cugate_core::{Nanos, Placement, SECOND};
use cugate_ipc::message::Reply;
use cugate_ipc::now;
use cugate_lifecycle::Steward;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::alarm::Alarm;
use crate::caretaker::{Caretaker, News};
use crate::changes::Changes;
use crate::connections::Connections;
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::folder::Folder;
use crate::gpus::Gpus;
use crate::hints::OperatorHints;
use crate::jobs::Jobs;
use crate::journal::Journal;
use crate::keeping::Keeping;
use crate::mailbox::{Inbox, Letter, Mailbox};
use crate::options::Options;
use crate::peers::Peers;
use crate::poller::{Poller, Token};
use crate::requests::Requests;
use crate::shadows::Shadows;
use crate::startup;
use crate::store::Stored;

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
}

impl Arbiter {
    /// Takes the folder, loads the policy and listens. Peers are served once [`Self::run`] is called.
    pub fn new(folder: &Path, mut options: Options) -> Result<Self, Error> {
        let mut held = Folder::take(folder, options.access.group)?;
        let (mailbox, inbox) = Mailbox::new()?;
        let (Stored { history, watches, hints, keys, .. }, set_aside) = Stored::read_or_set_aside(folder);
        if options.automatic && history.current().is_some() {
            options.keys = keys;
        }
        let set_aside = set_aside.filter(|_| options.told.is_none());
        let on_saved = mailbox.sender(Letter::Saved);
        let mut steward = Steward::new(Placement::Shared, options.rules, options.loader.clone(), history, on_saved);
        startup::choose(&mut steward, &options, watches, folder)?;
        let outage = steward.history().current().map(|term| term.number).zip(options.outage);
        let Options { keys, loader, rules, access, trace, record, automatic, warnings, .. } = options;
        let mut gpus = Gpus::new(steward, rules, trace.is_some());
        let journal = Journal::new(trace, record)?;
        gpus.recorder = journal.recorder();

        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let listener = held.listen()?;
        let (poller, alarm) = (Poller::new()?, Alarm::new()?);
        poller.add(&listener, Token::Listener)?;
        poller.add(&inbox, Token::Mailbox)?;
        poller.add(&alarm, Token::Alarm)?;

        let requests = Requests::new(
            loader,
            keys.clone(),
            folder.into(),
            mailbox.sender(|loaded| Letter::Loaded(Box::new(loaded))),
        );
        let sender = mailbox.clone();
        let shadows = Shadows::new(move |asker, report| sender.post(Letter::Shadowed(asker, report)));
        let keeping = Keeping::new(Caretaker::start(held, automatic, mailbox.sender(Letter::Folder))?, keys);
        let mut changes = Changes::new(requests, shadows, keeping);
        (changes.set_aside, changes.outage) = (set_aside, outage);
        let jobs = Jobs::new(OperatorHints::restore(hints));
        let peers = Peers { connections: Connections::new(poller.clone()), jobs, gpus, access };
        let dispatcher = Dispatcher::new(peers, changes, journal, warnings, automatic.then(|| mailbox.clone()));
        Ok(Self { dispatcher, automatic, mailbox, inbox, listener, poller, alarm })
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    pub fn policy(&self) -> &str {
        self.dispatcher.peers.gpus.source()
    }

    /// Serves until it is told to stop or, if automatic, has been idle for a while.
    pub fn run(mut self) -> Result<(), Error> {
        let Dispatcher { changes, peers, journal, .. } = &self.dispatcher;
        changes.lost_choice(&peers.gpus.steward).into_iter().for_each(|why| journal.log(why));
        let served = self.serve();
        let finished = self.dispatcher.finish(now(), served.is_ok() && !self.automatic);
        served.and(finished)
    }

    fn serve(&mut self) -> Result<(), Error> {
        let (mut events, mut leave_at, poller) = (Vec::with_capacity(256), None, self.poller.clone());
        loop {
            self.dispatcher.send(now());
            let idle = self.automatic && self.dispatcher.peers.jobs.is_empty() && !self.dispatcher.changes.is_busy();
            leave_at = idle.then(|| leave_at.unwrap_or_else(|| now() + IDLE_STAY));
            if leave_at.is_some_and(|at| at <= now()) {
                return Ok(());
            }
            if let Some(wake) = self.dispatcher.next_wake(now()).into_iter().chain(leave_at).min() {
                self.alarm.ring_by(wake)?;
            }
            for (token, writable) in poller.wait(&mut events)? {
                match token {
                    Token::Listener => self.accept(),
                    Token::Mailbox => {
                        for letter in self.inbox.take().collect::<Vec<_>>() {
                            if !self.read(letter)? {
                                return Ok(());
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
        }
    }

    fn accept(&mut self) {
        while let Ok((socket, _)) = self.listener.accept() {
            self.dispatcher.on_connect(socket);
        }
    }

    /// False means that it is to stop.
    fn read(&mut self, letter: Letter) -> Result<bool, Error> {
        let Dispatcher { peers, changes, journal, .. } = &mut self.dispatcher;
        match letter {
            Letter::Stop => return Ok(false),
            Letter::Loaded(loaded) => changes.on_loaded(now(), *loaded, peers),
            Letter::Saved(saved) => changes.on_saved(now(), saved, peers, journal),
            Letter::Shadowed(asker, report) => peers.connections.reply(asker, &Reply::Shadowed(report.into())),
            Letter::Folder(News::Stored(number, failure)) => {
                changes.keeping.on_stored(number, failure).into_iter().for_each(|failure| journal.log(failure));
            }
            Letter::Folder(News::Listener(listener)) => {
                journal.log("the runtime folder or its socket was deleted, and has been put back".into());
                self.accept();
                self.poller.remove(&self.listener);
                self.poller.add(&listener, Token::Listener)?;
                self.listener = listener;
            }
            Letter::Folder(News::Discarded) => journal.log(
                "an automatic arbiter had the folder meanwhile, and the policy that was chosen there is discarded; \
                 repeat `cugate policy use` if you still want it"
                    .into(),
            ),
            Letter::Folder(News::Displaced(error)) => return Err(error),
        }
        Ok(true)
    }
}
