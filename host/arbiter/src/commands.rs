//! What the `cugate` commands ask of the arbiter.

use cugate_core::{Attributes, Event, Nanos, Pairs, text};
use cugate_ipc::message::{Command, PolicyName, Reply, Status};
use cugate_wasm::Source;

use crate::access::is_operator;
use crate::arbiter::Arbiter;
use crate::connection::{Connection, ConnectionId, Stage};

/// A status can be large, and stays in our memory until it is read.
const MAX_UNREAD_REPLIES: usize = 32;

impl Arbiter {
    /// Gives the reply, unless it comes later.
    pub(crate) fn obey(
        &mut self,
        now: Nanos,
        id: ConnectionId,
        user: u32,
        command: Command,
    ) -> Result<Option<Reply>, String> {
        let unread =
            |other: &Connection| other.user == user && matches!(other.stage, Stage::Command) && other.is_behind();
        match command {
            Command::Status if self.select(unread).len() >= MAX_UNREAD_REPLIES => {
                Err("too many of your requests are waiting to be read; try again".into())
            }
            Command::Status => Ok(Some(Reply::Status(Status {
                version: 1,
                pid: std::process::id(),
                policy_source: self.options.policy.to_string(),
                gpus: self.gpus.engines.values().map(|engine| engine.status(now)).collect(),
            }))),
            Command::Set { job, changes } => self.set(now, user, &job, changes).map(|()| Some(Reply::Done)),
            _ if !is_operator(user) => Err("only the arbiter's operator may do that; ask them".into()),
            Command::UsePolicy { policy, sha256, settings } => {
                let source = match policy {
                    PolicyName::Bundled(name) => Source::Bundled(name),
                    PolicyName::File(path) => Source::File(path),
                };
                self.start_loading(id, source, sha256, settings);
                Ok(None)
            }
            Command::MakeWay if self.options.automatic => {
                self.mailbox.stop();
                Ok(Some(Reply::Done))
            }
            Command::MakeWay => Err("this arbiter was started by `cugate serve`".into()),
        }
    }

    /// Makes all the changes or none.
    fn set(&mut self, now: Nanos, user: u32, job: &str, changes: Pairs) -> Result<(), String> {
        let job = self.jobs.find(job, user)?;
        let (id, mut attributes, mut hints) = (job.id, job.attributes.clone(), Vec::new());
        for (key, value) in changes {
            match key.strip_prefix("hint.") {
                Some(key) if key.len().max(value.len()) > Attributes::MAX_TEXT => {
                    return Err(format!("hint `{}` is over 256 bytes; shorten it", text::line(text::clip(key, 80))));
                }
                Some(key) => hints.push(Event::Hint { job: id, key: key.into(), value }),
                None => attributes.set(&key, &value).map_err(|error| error.to_string())?,
            }
        }
        let cap = self.options.access.priority_cap(user);
        if attributes.priority > cap.max(job.attributes.priority) {
            return Err(format!("your highest priority is {cap}; ask the operator for more"));
        }
        let changed = std::mem::replace(&mut job.attributes, attributes.clone()) != attributes;
        let events = changed.then(|| Event::JobChanged(id, attributes.clone())).into_iter().chain(hints);
        for event in events {
            self.gpus.engines.values_mut().for_each(|engine| engine.handle(now, event.clone()));
        }
        if changed {
            self.publish_attributes(id, attributes);
        }
        Ok(())
    }
}
