//! The connection to the arbiter. Without one the process runs unscheduled, and keeps trying to rejoin.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use cugate_core::{MILLISECOND, Nanos, SECOND, text};
use cugate_ipc::futex::Bell;
use cugate_ipc::message::{JobClaim, Reply, Report, Role};
use cugate_ipc::runtime::{Runtime, greet};
use cugate_ipc::{frame, now};
use rustix::io::Errno;
use rustix::net::{self, SendFlags, Shutdown};

use super::descriptor::Descriptor;
use super::{Generation, Link, watchdog};
use crate::guard::{self, lock};

/// How long the first launch waits for the arbiter's welcome.
const FIRST_WAIT: Nanos = 2 * SECOND;
/// The pause between attempts to rejoin doubles from the one to the other.
const RETRY: [Nanos; 2] = [20 * MILLISECOND, 640 * MILLISECOND];
/// An arbiter that is this far behind is given up on.
const MAX_BACKLOG: usize = 8 << 20;
/// How long a trace's records wait for the arbiter to read what is ahead of them.
const DRAIN_WAIT: Nanos = 200 * MILLISECOND;

#[derive(Default)]
struct Connection {
    socket: Option<Arc<Descriptor>>,
    generation: Generation,
    unsent: Vec<u8>,
}

#[derive(Default)]
pub struct Remote {
    connection: Mutex<Connection>,
    tried: AtomicBool,
    /// The last wait for the socket to drain was in vain.
    stalled: AtomicBool,
    bell: Bell,
}

impl Connection {
    /// Sends what the socket takes without waiting, and says whether more remains.
    fn flush(&mut self, link: &Link) -> bool {
        if self.unsent.is_empty() {
            return false;
        }
        let socket = self.socket.as_ref().and_then(|socket| socket.get());
        match socket.map(|socket| net::send(socket, &self.unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)) {
            Some(Ok(sent)) => drop(self.unsent.drain(..sent)),
            Some(Err(Errno::AGAIN | Errno::INTR)) if self.unsent.len() < MAX_BACKLOG => {}
            _ => self.hang_up(link),
        }
        !self.unsent.is_empty()
    }

    fn hang_up(&mut self, link: &Link) {
        link.abandon();
        self.unsent = Vec::new();
        if let Some(socket) = self.socket.take() {
            socket.get().map(|socket| net::shutdown(socket, Shutdown::Both));
        }
    }
}

impl Remote {
    pub fn start(&'static self, link: &'static Link) -> io::Result<()> {
        let runtime = Runtime::from_environment();
        guard::spawn("cugate-watchdog", move || watchdog::run(link, self))?;
        guard::spawn("cugate-link", move || self.stay_joined(link, &runtime))?;
        self.bell.wait(Some(now() + FIRST_WAIT), || self.tried.load(SeqCst));
        Ok(())
    }

    pub fn send(&self, link: &Link, generation: Generation, reports: impl IntoIterator<Item = Report>) {
        let mut connection = lock(&self.connection);
        if connection.generation == generation && connection.socket.is_some() {
            reports.into_iter().for_each(|report| frame::encode(&report, &mut connection.unsent));
            if connection.flush(link) {
                link.session.monitor.wake();
            }
        }
    }

    pub fn flush(&self, link: &Link) -> bool {
        lock(&self.connection).flush(link)
    }

    /// Waits a little for all that is unsent to leave, and says whether it has.
    pub fn drain(&self, link: &Link) -> bool {
        let deadline = now() + DRAIN_WAIT;
        while self.flush(link) {
            if now() >= deadline {
                return false;
            }
            guard::sleep(MILLISECOND);
        }
        true
    }

    /// The same, but an arbiter that has stalled is not waited for again until it reads.
    pub fn keeps_up(&self, link: &Link) -> bool {
        let drained = if self.stalled.load(Relaxed) { !self.flush(link) } else { self.drain(link) };
        self.stalled.store(!drained, Relaxed);
        drained
    }

    pub fn hang_up(&self, link: &Link) {
        link.abandon();
        lock(&self.connection).hang_up(link);
    }

    pub fn close_in_child(&self) {
        if let Ok(connection) = self.connection.try_lock() {
            connection.socket.iter().for_each(|socket| socket.close());
        }
    }

    fn note_attempt(&self) {
        self.tried.store(true, SeqCst);
        self.bell.ring();
    }

    fn stay_joined(&self, link: &Link, runtime: &Runtime) {
        let (mut pause, mut complained) = (RETRY[0], false);
        while !link.session.is_exiting() {
            if link.page_file.get().is_none() {
                return guard::say("the program closed cugate's descriptors, so this process runs unscheduled");
            }
            match self.join(link, runtime) {
                Ok(socket) => {
                    self.note_attempt();
                    if std::mem::take(&mut complained) {
                        guard::say("joined the arbiter");
                    }
                    listen(link, &socket);
                    self.hang_up(link);
                    pause = RETRY[0];
                }
                Err(error) if !complained && (pause == RETRY[1] || !self.tried.load(SeqCst)) => {
                    complained = true;
                    guard::say(format_args!(
                        "running unscheduled until an arbiter answers in {} ({}); `cugate serve` starts one",
                        text::path(&runtime.path),
                        text::line(&error.to_string()),
                    ));
                }
                Err(_) => {}
            }
            self.note_attempt();
            guard::sleep(pause);
            pause = (pause * 2).min(RETRY[1]);
        }
    }

    fn join(&self, link: &Link, runtime: &Runtime) -> io::Result<Arc<Descriptor>> {
        let session = link.session;
        let socket: UnixStream = runtime.connect()?;
        let job = JobClaim { key: session.settings.job.clone(), attributes: lock(&session.attributes).clone() };
        let (name, device) = (session.settings.program.clone(), link.device.clone());
        greet(&socket, Role::Client { job, name, device, traced: session.trace.is_some() }, link.page_file.get())?;
        let socket = Arc::new(Descriptor::adopt(socket.into())?);
        match frame::read(&mut &*socket)? {
            Reply::Welcome { attributes, max_hold } => {
                *lock(&session.attributes) = attributes;
                link.max_hold.store(max_hold, Relaxed);
            }
            Reply::Refused(why) => return Err(io::Error::other(why)),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        let mut connection = lock(&self.connection);
        let generation = connection.generation.wrapping_add(1).max(1);
        *connection = Connection { socket: Some(socket.clone()), generation, unsent: Vec::new() };
        drop(connection);
        link.connected(generation);
        Ok(socket)
    }
}

/// Returns when the connection ends.
fn listen(link: &Link, mut socket: &Descriptor) {
    while let Ok(reply) = frame::read(&mut socket) {
        match reply {
            Reply::Attributes(attributes) => {
                *lock(&link.session.attributes) = attributes;
                link.introduce();
            }
            Reply::Notice(notice) => link.hear(&notice),
            Reply::Trace(record) => link.trace_locally(record),
            _ => {}
        }
    }
}
