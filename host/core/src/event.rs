//! What goes into the scheduler, and what comes out.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::policy::Fault;
use crate::residency::{Direction, Lodging, Moved, Obstacle, Terms};
use crate::text;
use crate::types::*;
use crate::units::show_duration;

/// The caller picks job, client and queue ids. An event about an unknown one is ignored.
#[derive(Clone, Debug)]
pub enum Event {
    /// The job joins with its first client, and leaves with its last.
    ClientJoined {
        job: Job,
        client: Client,
    },
    /// Closes its queues too.
    ClientLeft(ClientId),
    JobChanged(JobId, Attributes),
    TenantChanged(JobId, String),
    /// The UUIDs of the other GPUs on which the job now has a client, sorted.
    OtherGpus(JobId, Vec<String>),
    RequestBegan(ClientId, Opening),
    /// With its [`Opening::number`].
    RequestEnded(ClientId, u64),
    /// What a busy queue has launched and not seen to finish. Held launches are not among that.
    Pending(QueueId, Pending),
    QueueOpened {
        queue: QueueId,
        client: ClientId,
        thread: u32,
        cuda_priority: i32,
    },
    QueueClosed(QueueId),
    Busy(QueueId),
    Idle(QueueId),
    Waits {
        queue: QueueId,
        other: QueueId,
    },
    Synchronized {
        client: ClientId,
        thread: u32,
    },
    /// A thread waits with a launch, because its queue is in `ask` mode, or closed with no gate.
    /// [`Decision::Release`] answers. It implies `Busy`.
    Ask {
        queue: QueueId,
        ticket: Ticket,
        thread: u32,
        shape: Arc<Shape>,
        estimate: Nanos,
    },
    /// `through` is the last ticket among the finished launches, or zero.
    Completed {
        queue: QueueId,
        launches: u32,
        gpu_time: Nanos,
        through: Ticket,
    },
    Hint {
        job: JobId,
        key: String,
        value: String,
    },
    /// The client now holds this much device memory.
    Memory {
        client: ClientId,
        bytes: u64,
    },
    /// So far, this many of the client's executable graphs have had no gates.
    UngatedGraphs {
        client: ClientId,
        total: u32,
    },
    Lodging(ClientId, Lodging),
    Moved(ClientId, Moved),
    /// A person moves the job. Once out, it stays so until they move it back.
    ByHand(JobId, Direction),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// The mode of the client's queues, except those with their own. `stopped` says that all of
    /// them are closed, so the client's gate may close. Clients start open.
    ClientMode {
        client: ClientId,
        mode: Mode,
        stopped: bool,
        cause: Cause,
    },
    QueueMode {
        queue: QueueId,
        mode: Option<Mode>,
        cause: Cause,
    },
    /// Once for each `Ask`, in a queue's ticket order. `waited` is zero unless it was held.
    Release {
        queue: QueueId,
        ticket: Ticket,
        waited: Nanos,
        /// The `launch` hook, or what had closed its queue.
        held_by: Cause,
        /// As in [`Cause::by`].
        released_by: &'static str,
    },
    Terms {
        client: ClientId,
        terms: Terms,
    },
    Notice(Notice),
}

/// Something that a person may want to know. Its text may come from a policy or a user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// A policy took over; `swap` unless it is the first.
    Installed {
        name: String,
        sha256: String,
        swap: bool,
    },
    Log(String),
    /// The policy faulted, and a fresh instance took over unless `Ejected` follows.
    Faulted(Fault),
    /// The watchdog overruled the policy, and the job runs unscheduled for `period`.
    Exempted {
        job: JobId,
        name: String,
        cause: String,
        period: Nanos,
    },
    /// Without a successor, everything runs unscheduled until another policy is installed.
    Ejected {
        cause: String,
        successor: Option<String>,
    },
    NotEvicted {
        job: JobId,
        name: String,
        obstacle: Obstacle,
    },
}

impl Notice {
    /// The one job that it concerns, if it is not about all.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Exempted { job, .. } | Self::NotEvicted { job, .. } => Some(*job),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Installed { .. } => "swap",
            Self::Log(_) => "log",
            Self::Faulted(_) => "fault",
            Self::Exempted { .. } => "watchdog",
            Self::Ejected { .. } => "ejection",
            Self::NotEvicted { .. } => "refusal",
        }
    }
}

/// Safe for a terminal.
impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Installed { name, sha256, .. } => {
                write!(f, "policy {} is active (sha256 {})", text::line(name), text::line(text::clip(sha256, 12)))
            }
            Self::Log(line) => write!(f, "policy: {}", text::block(line)),
            Self::Faulted(fault) => {
                let cause = fault.0.rsplit_once(Fault::BACKTRACE).map_or(&*fault.0, |(cause, _)| cause);
                write!(f, "the policy failed: {}", text::block(cause))
            }
            Self::Exempted { name, cause, period, .. } => write!(
                f,
                "watchdog: job `{}` runs unscheduled for {}, because the policy {cause} (see --max-hold and --min-progress)",
                text::line(name),
                show_duration(*period),
            ),
            Self::NotEvicted { name, obstacle, .. } => {
                write!(f, "job `{}` cannot be evicted: {obstacle}", text::line(name))
            }
            Self::Ejected { cause, successor: Some(name) } => {
                write!(f, "the policy is ejected, and {} takes over again; {}", text::line(name), text::block(cause))
            }
            Self::Ejected { cause, successor: None } => write!(
                f,
                "the policy is ejected, and work runs unscheduled until a fixed one is saved; {}",
                text::block(cause),
            ),
        }
    }
}
