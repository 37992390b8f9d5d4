//! Passes the engines' outputs and changed attributes on to the peers that they concern, and to the journal.

use cugate_core::{Attributes, JobId, Nanos, Notice};
use cugate_engine::Output;
use cugate_ipc::message::Reply;
use cugate_trace::Record;

use crate::connection::Connection;
use crate::connections::Connections;
use crate::gpus::Gpus;
use crate::journal::Journal;
use crate::membership::Membership;

/// Empties every engine's outputs.
pub fn outputs(now: Nanos, gpus: &mut Gpus, connections: &mut Connections, journal: &Journal) {
    for (gpu, engine) in &mut gpus.engines {
        for output in std::mem::take(&mut engine.outputs) {
            match output {
                Output::Reported(record) => journal.trace(record),
                Output::Decision(client, record) => {
                    if connections.get(client).and_then(Connection::membership).is_some_and(|member| member.traced) {
                        connections.reply(client, &Reply::Trace(record.clone()));
                    }
                    journal.trace(record);
                }
                Output::Metric(record) => {
                    let wants = |member: &Membership| member.traced && member.gpu == *gpu;
                    connections.tell(|it| it.membership().is_some_and(wants), &Reply::Trace(record.clone()));
                    journal.trace(record);
                }
                Output::Notice(notice) => announce(now, gpu, notice, connections, journal),
            }
        }
    }
}

fn announce(now: Nanos, gpu: &str, notice: Notice, connections: &mut Connections, journal: &Journal) {
    journal.trace(Record::of_notice(now, &notice));
    journal.log(notice.to_string());
    let concerns = |id| notice.job().is_none_or(|job| job == id);
    let wants = |member: &Membership| {
        member.gpu == gpu && concerns(member.job) && (member.traced || !matches!(notice, Notice::Log(_)))
    };
    let reply = Reply::Notice(notice.clone());
    connections.tell(|connection| connection.membership().is_some_and(wants), &reply);
    if matches!(notice, Notice::Exempted { .. } | Notice::Ejected { .. } | Notice::NotEvicted { .. }) {
        connections.tell_runners(concerns, &reply);
    }
}

/// Tells a job's processes, and the trace, of its new attributes.
pub fn attributes(job: JobId, attributes: Attributes, connections: &mut Connections, journal: &Journal) {
    let members = connections.iter().filter_map(|(id, connection)| Some((id, connection.membership()?)));
    for (id, member) in members.filter(|(_, member)| member.job == job) {
        journal.trace(member.introduction(id, &attributes));
    }
    connections.tell(|connection| connection.job() == Some(job), &Reply::Attributes(attributes));
}
