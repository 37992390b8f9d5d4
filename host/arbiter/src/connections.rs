//! All open connections, and the sending of their replies.

use cugate_core::JobId;
use cugate_ipc::message::Reply;
use rustc_hash::FxHashMap;

use crate::connection::{Connection, Stage};
use crate::ids::{ConnectionId, next_free};
use crate::poller::{Poller, Token};

const MAX_CONNECTIONS_PER_USER: usize = 2048;

/// Keeps each connection registered with the poller for as long as it is here.
pub struct Connections {
    open: FxHashMap<ConnectionId, Connection>,
    poller: Poller,
    last: ConnectionId,
    /// Those with replies that are yet to be sent.
    to_flush: Vec<ConnectionId>,
    /// Those that had no room for a reply.
    overflowed: Vec<ConnectionId>,
}

impl Connections {
    pub fn new(poller: Poller) -> Self {
        Self { open: FxHashMap::default(), poller, last: 0, to_flush: Vec::new(), overflowed: Vec::new() }
    }

    /// Gives the connection's id, or closes it if its user has too many.
    pub fn add(&mut self, connection: Connection) -> Option<ConnectionId> {
        let id = next_free(self.last, |id| self.open.contains_key(&id));
        let room = self.open.len() < MAX_CONNECTIONS_PER_USER
            || self.select(|other| other.user == connection.user).len() < MAX_CONNECTIONS_PER_USER;
        if !room || self.poller.add(&connection.socket, Token::Connection(id)).is_err() {
            return None;
        }
        self.open.insert(id, connection);
        self.last = id;
        Some(id)
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Connection> {
        self.open.remove(&id).inspect(|connection| self.poller.remove(&connection.socket))
    }

    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.open.get(&id)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.open.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        self.open.iter().map(|(id, connection)| (*id, connection))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (ConnectionId, &mut Connection)> {
        self.open.iter_mut().map(|(id, connection)| (*id, connection))
    }

    pub fn select(&self, wanted: impl Fn(&Connection) -> bool) -> Vec<ConnectionId> {
        self.iter().filter(|(_, connection)| wanted(connection)).map(|(id, _)| id).collect()
    }

    /// Queues a reply for the next [`Self::flush`].
    pub fn reply(&mut self, id: ConnectionId, reply: &Reply) {
        let Some(connection) = self.open.get_mut(&id) else { return };
        let list = if connection.queue(reply) { &mut self.to_flush } else { &mut self.overflowed };
        if list.last() != Some(&id) {
            list.push(id);
        }
    }

    pub fn tell(&mut self, wanted: impl Fn(&Connection) -> bool, reply: &Reply) {
        self.select(wanted).into_iter().for_each(|id| self.reply(id, reply));
    }

    /// Tells the `cugate run` of each wanted job.
    pub fn tell_runners(&mut self, wanted: impl Fn(JobId) -> bool, reply: &Reply) {
        self.tell(|connection| matches!(connection.stage, Stage::Runner(job) if wanted(job)), reply);
    }

    /// The connections that have missed a reply because their peers do not read. The caller must drop them.
    pub fn take_overflowed(&mut self) -> Vec<ConnectionId> {
        std::mem::take(&mut self.overflowed)
    }

    /// Sends the queued replies. Where some do not fit, the poller reports when to [`Self::resume`].
    pub fn flush(&mut self) {
        for id in self.to_flush.drain(..) {
            if let Some(connection) = self.open.get_mut(&id)
                && connection.flush()
            {
                self.poller.watch_output(&connection.socket, id, true);
            }
        }
    }

    /// Sends more to a connection whose socket has room again.
    pub fn resume(&mut self, id: ConnectionId) {
        if let Some(connection) = self.open.get_mut(&id)
            && !connection.flush()
        {
            self.poller.watch_output(&connection.socket, id, false);
        }
    }
}
