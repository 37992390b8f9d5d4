//! The event loop.

use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cugate_core::{MICROSECOND, MILLISECOND, Nanos, Policy, SECOND};
use cugate_ipc::message::Reply;
use cugate_ipc::page::{PULSE_PERIOD, PULSE_TIMEOUT};
use cugate_ipc::{frame, now};
use cugate_trace::{Record, Writer};
use cugate_wasm::Watcher;
use rustc_hash::FxHashMap;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use crate::clients::membership;
use crate::connection::{Connection, ConnectionId, Stage};
use crate::folder::Folder;
use crate::gpus::Gpus;
use crate::jobs::{Jobs, next_free};
use crate::mailbox::{Letter, Mailbox};
use crate::swap::cannot_load;
use crate::{Error, Options};

/// How long an automatic arbiter stays without a job.
const IDLE_STAY: Nanos = 3 * SECOND;
/// A processor that has been idle for longer takes about 70 µs to wake, against 20, and that delay comes
/// between a server's launch and the closed gate. So we only nap while gated work is being reported.
const NAP: Nanos = 140 * MICROSECOND;
const ALERT_AFTER_REPORT: Nanos = 10 * MILLISECOND;
const MAX_CONNECTIONS_PER_USER: usize = 2048;
const FLUSH_PERIOD: Duration = Duration::from_millis(200);

/// Tokens above those of connections.
const LISTENER: u64 = 1 << 32;
const MAILBOX: u64 = LISTENER + 1;
const TIMER: u64 = LISTENER + 2;

pub struct Arbiter {
    pub(crate) options: Options,
    pub(crate) connections: FxHashMap<ConnectionId, Connection>,
    pub(crate) jobs: Jobs,
    pub(crate) gpus: Gpus,
    pub(crate) mailbox: Mailbox,
    pub(crate) watcher: Option<Watcher>,
    letters: mpsc::Receiver<Letter>,
    log: mpsc::SyncSender<String>,
    writer: Option<Arc<Writer>>,
    listener: UnixListener,
    epoll: OwnedFd,
    timer: OwnedFd,
    last_connection: ConnectionId,
    /// Connections with replies that are yet to be sent.
    to_flush: Vec<ConnectionId>,
    next_pulse: Option<Nanos>,
    alert_until: Nanos,
    _folder: Folder,
}

fn watch_for_input(epoll: &OwnedFd, source: impl AsFd, token: u64) -> rustix::io::Result<()> {
    epoll::add(epoll, source, EventData::new_u64(token), EventFlags::IN)
}

fn start_trace(path: &Path) -> std::io::Result<Arc<Writer>> {
    let writer = Arc::new(Writer::create(path)?);
    let shared = Arc::downgrade(&writer);
    cugate_wasm::spawn("cugate-trace", move || {
        while shared.upgrade().map(|writer| writer.flush()).is_some() {
            std::thread::sleep(FLUSH_PERIOD);
        }
    })?;
    Ok(writer)
}

impl Arbiter {
    /// Takes the folder, loads the policy and listens. Peers are served once [`Self::run`] is called.
    pub fn new(folder: &Path, options: Options) -> Result<Self, Error> {
        let held = Folder::take(folder, options.access.group)?;
        let policy =
            options.loader.load(&options.policy).map_err(|error| Error::Policy(cannot_load(&options.policy, error)))?;
        let sha256 = policy.sha256().to_owned();
        let gpus = Gpus::new(policy, options.settings.clone(), options.rules, options.trace.is_some());
        let gpus = gpus.map_err(|error| Error::Policy(cannot_load(&options.policy, error)))?;
        let writer =
            options.trace.as_ref().map(|path| start_trace(path).map_err(|cause| Error::Trace(path.clone(), cause)));

        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
        let (mailbox, letters) = Mailbox::new()?;
        // A standard error that nobody reads must not stop the scheduling.
        let (log, lines) = mpsc::sync_channel::<String>(1024);
        cugate_wasm::spawn("cugate-log", || {
            lines.into_iter().try_for_each(|line| writeln!(std::io::stderr(), "cugate: {line}"))
        })?;
        let mut arbiter = Self {
            connections: FxHashMap::default(),
            jobs: Jobs::default(),
            gpus,
            mailbox,
            watcher: None,
            letters,
            log,
            writer: writer.transpose()?,
            listener: held.listen(options.access.group).map_err(|cause| Error::Folder(folder.into(), cause))?,
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?,
            last_connection: 0,
            to_flush: Vec::new(),
            next_pulse: None,
            alert_until: 0,
            options,
            _folder: held,
        };
        // Edge-triggered, so that running out of descriptors does not make us spin.
        epoll::add(&arbiter.epoll, &arbiter.listener, EventData::new_u64(LISTENER), EventFlags::IN | EventFlags::ET)?;
        watch_for_input(&arbiter.epoll, &arbiter.mailbox.flag, MAILBOX)?;
        watch_for_input(&arbiter.epoll, &arbiter.timer, TIMER)?;
        arbiter.watch(arbiter.options.loader.clone(), sha256);
        Ok(arbiter)
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// Serves until it is told to stop or, if automatic, has been idle for a while.
    pub fn run(mut self) -> Result<(), Error> {
        let (mut events, mut scratch) = (Vec::with_capacity(256), vec![0; 32 << 10]);
        let (mut alarm, mut leave_at) = (None, None);
        'serving: loop {
            let idle = self.options.automatic && self.jobs.is_empty();
            leave_at = idle.then(|| leave_at.unwrap_or_else(|| now() + IDLE_STAY));
            let wakes = self.gpus.engines.values().map(|engine| engine.next_wake());
            let nap = Some(now()).filter(|now| *now < self.alert_until).map(|now| now + NAP);
            let wake = wakes.chain([self.next_pulse, leave_at, nap]).flatten().min();
            // A timer that is too early costs less than setting it at every event.
            if let Some(wake) = wake.filter(|wake| alarm.is_none_or(|alarm| *wake < alarm)) {
                let time =
                    Itimerspec { it_interval: cugate_ipc::timespec(0), it_value: cugate_ipc::timespec(wake.max(1)) };
                timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &time)?;
                alarm = Some(wake);
            }
            events.clear();
            rustix::io::retry_on_intr(|| epoll::wait(&self.epoll, spare_capacity(&mut events), None))?;
            for event in &events {
                match event.data.u64() {
                    LISTENER => self.accept(),
                    MAILBOX if !self.read_letters() => break 'serving,
                    MAILBOX => {}
                    TIMER => {
                        let _ = rustix::io::read(&self.timer, &mut [0; 8]);
                        self.on_timer(now(), alarm.take());
                    }
                    id => self.serve(id as ConnectionId, event.flags, &mut scratch),
                }
            }
            self.deliver(now());
            self.flush();
            if self.jobs.is_empty() && leave_at.is_some_and(|at| at <= now()) {
                break;
            }
        }
        self.finish()
    }

    fn finish(mut self) -> Result<(), Error> {
        self.flush();
        self.select(|_| true).into_iter().for_each(|id| self.drop_connection(now(), id));
        let Some((writer, path)) = self.writer.take().zip(self.options.trace.take()) else { return Ok(()) };
        writer.flush().and_then(|()| cugate_trace::finish(&path)).map_err(|cause| Error::Trace(path, cause))
    }

    /// False means stop.
    fn read_letters(&mut self) -> bool {
        let _ = rustix::io::read(&self.mailbox.flag, &mut [0; 8]);
        while let Ok(letter) = self.letters.try_recv() {
            match letter {
                Letter::Stop => return false,
                Letter::Loaded(loaded) => self.put_in_charge(*loaded),
            }
        }
        true
    }

    fn on_timer(&mut self, now: Nanos, due: Option<Nanos>) {
        // We were stopped, and the waits since then are not the policy's doing. The clients rejoin.
        if due.is_some_and(|due| now > due + PULSE_TIMEOUT) {
            self.select(|peer| membership(peer).is_some()).into_iter().for_each(|id| self.drop_connection(now, id));
        }
        self.gpus.engines.values_mut().for_each(|engine| engine.advance(now));
        if self.next_pulse.is_some_and(|at| at <= now) {
            self.next_pulse = self.pulse(now).then_some(now + PULSE_PERIOD);
        }
    }

    fn accept(&mut self) {
        while let Ok((socket, _)) = self.listener.accept() {
            let Ok(connection) = Connection::new(socket) else { continue };
            let id = next_free(self.last_connection, |id| self.connections.contains_key(&id));
            let room = self.connections.len() < MAX_CONNECTIONS_PER_USER
                || self.select(|other| other.user == connection.user).len() < MAX_CONNECTIONS_PER_USER;
            if room && watch_for_input(&self.epoll, &connection.socket, id.into()).is_ok() {
                self.connections.insert(id, connection);
                self.last_connection = id;
            }
        }
    }

    fn serve(&mut self, id: ConnectionId, ready: EventFlags, scratch: &mut [u8]) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if ready.contains(EventFlags::OUT) && !connection.flush() {
            let _ = epoll::modify(&self.epoll, &connection.socket, EventData::new_u64(id.into()), EventFlags::IN);
        }
        let open = connection.receive(scratch);
        let mut unread = std::mem::take(&mut connection.unread);
        let (mut rest, now) = (&unread[..], now());
        let sound = loop {
            match frame::split(&mut rest, frame::MAX_TO_ARBITER) {
                Ok(Some(body)) if self.on_message(now, id, body) => {}
                Ok(None) => break true,
                _ => break false,
            }
        };
        unread.drain(..unread.len() - rest.len());
        match self.connections.get_mut(&id) {
            Some(connection) if open && sound => connection.unread = unread,
            _ => self.drop_connection(now, id),
        }
    }

    /// False means that the peer does not keep to the protocol.
    fn on_message(&mut self, now: Nanos, id: ConnectionId, body: &[u8]) -> bool {
        match self.connections.get(&id).map(|connection| &connection.stage) {
            Some(Stage::Client(member)) => {
                let Some((engine, report)) = self.gpus.engines.get_mut(&member.gpu).zip(frame::decode(body).ok())
                else {
                    return false;
                };
                engine.receive(now, id, report);
                if engine.is_tiered() {
                    self.alert_until = now + ALERT_AFTER_REPORT;
                }
                self.next_pulse.get_or_insert(now + PULSE_PERIOD);
            }
            Some(Stage::New) => {
                if let Some(reply) = self.greet(now, id, body).unwrap_or_else(|why| Some(Reply::Refused(why))) {
                    self.reply(id, &reply);
                }
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn drop_connection(&mut self, now: Nanos, id: ConnectionId) {
        let Some(connection) = self.connections.remove(&id) else { return };
        // A compiler being started may hold a copy of the descriptor, which would keep it registered.
        let _ = epoll::delete(&self.epoll, &connection.socket);
        if let Stage::Client(member) = &connection.stage
            && let Some(engine) = self.gpus.engines.get_mut(&member.gpu)
        {
            engine.leave(now, id);
        }
        connection.job().into_iter().for_each(|job| self.jobs.leave(job));
    }

    pub(crate) fn select(&self, wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        self.connections.iter().filter(|(_, connection)| wanted(connection)).map(|(id, _)| *id).collect()
    }

    pub(crate) fn reply(&mut self, id: ConnectionId, reply: &Reply) {
        match self.connections.get_mut(&id).map(|connection| connection.queue(reply)) {
            Some(true) if self.to_flush.last() != Some(&id) => self.to_flush.push(id),
            Some(false) => self.drop_connection(now(), id),
            _ => {}
        }
    }

    pub(crate) fn tell(&mut self, wanted: impl Fn(&Connection) -> bool, reply: &Reply) {
        self.select(wanted).into_iter().for_each(|id| self.reply(id, reply));
    }

    fn flush(&mut self) {
        for id in self.to_flush.drain(..) {
            if let Some(connection) = self.connections.get_mut(&id)
                && connection.flush()
            {
                let interest = EventFlags::IN | EventFlags::OUT;
                let _ = epoll::modify(&self.epoll, &connection.socket, EventData::new_u64(id.into()), interest);
            }
        }
    }

    pub(crate) fn trace(&self, record: Record) {
        if let Some(writer) = &self.writer {
            writer.write(record);
        }
    }

    pub(crate) fn log(&self, line: String) {
        let _ = self.log.try_send(line);
    }
}
