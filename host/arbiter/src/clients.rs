//! Admitting peers, passing on what concerns them, and noticing when one has stopped.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::{Attributes, Client, Device, Job, JobId, Nanos, Notice, text};
use cugate_engine::Output;
use cugate_ipc::frame;
use cugate_ipc::message::{Hello, JobClaim, PROTOCOL, Reply, Role};
use cugate_ipc::page::{PULSE_PERIOD, PULSE_TIMEOUT, SharedPage};
use cugate_trace::Record;

use crate::access::is_operator;
use crate::arbiter::Arbiter;
use crate::connection::{Connection, ConnectionId, Stage};

/// Fewer than the arbiter can have, so that invented GPUs cannot crowd out the real ones.
const MAX_GPUS_PER_USER: usize = 16;

pub struct Membership {
    pub job: JobId,
    pub gpu: String,
    name: String,
    page: Arc<SharedPage>,
    /// Tells a client that rejoins from a new one.
    page_inode: u64,
    traced: bool,
    pulse: u32,
    silent: Nanos,
}

impl Membership {
    fn introduction(&self, client: ConnectionId, attributes: &Attributes) -> Record {
        let (name, job, gpu) = (self.name.clone(), self.job.to_string(), self.gpu.clone());
        Record::Client { client, name, job, attributes: attributes.clone(), gpu }
    }
}

pub fn membership(connection: &Connection) -> Option<&Membership> {
    match &connection.stage {
        Stage::Client(membership) => Some(membership),
        _ => None,
    }
}

impl Arbiter {
    /// Acts on a connection's first message.
    pub(crate) fn greet(&mut self, now: Nanos, id: ConnectionId, body: &[u8]) -> Result<Option<Reply>, String> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(None) };
        connection.stage = Stage::Command;
        let user = connection.user;
        if frame::decode(body).ok() != Some(PROTOCOL) {
            return Err("the arbiter is another release of cugate; restart it, or use that release".into());
        }
        if !self.options.access.admits(user) {
            return Err("this arbiter is private; ask its operator to open it with `cugate serve --group`".into());
        }
        let (stage, job) = match frame::decode::<Hello>(body).map_err(|error| error.to_string())?.role {
            Role::Command(command) => return self.obey(now, id, user, command),
            Role::Runner(claim) => {
                let job = self.jobs.enter(user, claim, self.options.access.priority_cap(user))?;
                (Stage::Runner(job.id), job)
            }
            Role::Client { job, name, device, traced } => self.admit(now, id, job, &name, device, traced)?,
        };
        self.connections.entry(id).and_modify(|connection| connection.stage = stage);
        Ok(Some(Reply::Welcome { attributes: job.attributes, max_hold: self.options.rules.max_hold }))
    }

    fn admit(
        &mut self,
        now: Nanos,
        id: ConnectionId,
        claim: JobClaim,
        name: &str,
        device: Device,
        traced: bool,
    ) -> Result<(Stage, Job), String> {
        let Some(Connection { page, pid, user, .. }) = self.connections.get_mut(&id) else { return Err(String::new()) };
        let (file, pid, user) = (page.take().ok_or("a client must send its page")?, *pid, *user);
        let opened = SharedPage::open(&file).and_then(|page| Ok((Arc::new(page), file.metadata()?.ino())));
        let (page, page_inode) = opened.map_err(|error| format!("the client's page is unusable: {error}"))?;
        let theirs = self.connections.values().filter(|other| other.user == user).filter_map(membership);
        let gpus: BTreeSet<_> = theirs.map(|member| &member.gpu).chain([&device.uuid]).collect();
        if gpus.len() > MAX_GPUS_PER_USER && !is_operator(user) {
            return Err(format!("a user may use at most {MAX_GPUS_PER_USER} GPUs"));
        }
        let job = self.jobs.enter(user, claim, self.options.access.priority_cap(user))?;

        // Its earlier connection must not go on writing to the page.
        let same_page = |other: &Membership| other.job == job.id && other.page_inode == page_inode;
        for stale in self.select(|other| membership(other).is_some_and(same_page)) {
            self.drop_connection(now, stale);
        }
        let (gpu, name) = (device.uuid.clone(), text::clip(name, Attributes::MAX_TEXT).to_owned());
        let engine = self.gpus.engine_for(now, device).inspect_err(|_| self.jobs.leave(job.id))?;
        engine.join(now, job.clone(), Client { id, job: job.id, name: name.clone(), pid }, page.clone(), traced);
        let member = Membership { job: job.id, gpu, name, page, page_inode, traced, pulse: 0, silent: 0 };
        self.trace(member.introduction(id, &job.attributes));
        Ok((Stage::Client(member), job))
    }

    /// Tells a job's processes, and the trace, of its new attributes.
    pub(crate) fn publish_attributes(&mut self, job: JobId, attributes: Attributes) {
        let members = self.connections.iter().filter_map(|(id, connection)| Some((*id, membership(connection)?)));
        for (id, member) in members.filter(|(_, member)| member.job == job) {
            self.trace(member.introduction(id, &attributes));
        }
        self.tell(|connection| connection.job() == Some(job), &Reply::Attributes(attributes));
    }

    /// Passes on what the engines have to say.
    pub(crate) fn deliver(&mut self, now: Nanos) {
        let pending = self.gpus.engines.iter_mut().filter(|(_, engine)| !engine.outputs.is_empty());
        let pending: Vec<_> = pending.map(|(gpu, engine)| (gpu.clone(), std::mem::take(&mut engine.outputs))).collect();
        for (gpu, outputs) in pending {
            for output in outputs {
                match output {
                    Output::Reported(record) => self.trace(record),
                    Output::Decision(client, record) => {
                        if self.connections.get(&client).and_then(membership).is_some_and(|member| member.traced) {
                            self.reply(client, &Reply::Trace(record.clone()));
                        }
                        self.trace(record);
                    }
                    Output::Notice(notice) => self.announce(now, &gpu, notice),
                }
            }
        }
    }

    fn announce(&mut self, now: Nanos, gpu: &str, notice: Notice) {
        self.trace(Record::of_notice(now, &notice));
        self.log(notice.to_string());
        let concerns = |id| !matches!(notice, Notice::Exempted { job, .. } if job != id);
        let reply = Reply::Notice(notice.clone());
        let wants = |member: &Membership| member.traced || !matches!(notice, Notice::Log(_));
        self.tell(
            |peer| membership(peer).is_some_and(|member| member.gpu == gpu && concerns(member.job) && wants(member)),
            &reply,
        );
        if matches!(notice, Notice::Exempted { .. } | Notice::Ejected { .. }) {
            self.tell_runners(concerns, &reply);
        }
    }

    pub(crate) fn tell_runners(&mut self, concerns: impl Fn(JobId) -> bool, reply: &Reply) {
        self.tell(|connection| matches!(connection.stage, Stage::Runner(job) if concerns(job)), reply);
    }

    /// Shows every client that we are alive, and drops those that have work and have stopped, since
    /// others may be waiting for them. They rejoin when they continue. Says whether any has work.
    pub(crate) fn pulse(&mut self, now: Nanos) -> bool {
        let (mut stopped, mut any_busy) = (Vec::new(), false);
        for (&id, connection) in &mut self.connections {
            let Stage::Client(member) = &mut connection.stage else { continue };
            member.page.arbiter_pulse.fetch_add(1, Relaxed);
            let busy = self.gpus.engines.get(&member.gpu).is_some_and(|engine| engine.is_busy(id));
            let pulse = member.page.client_pulse.load(Relaxed);
            let same = std::mem::replace(&mut member.pulse, pulse) == pulse;
            member.silent = if busy && same { member.silent + PULSE_PERIOD } else { 0 };
            stopped.extend((member.silent >= PULSE_TIMEOUT).then_some(id));
            any_busy |= busy;
        }
        stopped.into_iter().for_each(|id| self.drop_connection(now, id));
        any_busy
    }
}
