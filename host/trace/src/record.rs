//! The things that a trace tells.

use std::sync::Arc;

use cugate_core::residency::Direction;
use cugate_core::{Attributes, Cause, Mode, Nanos, Opening, Scheduler, Shape};
use serde::{Deserialize, Serialize};

/// Where the times of a piece of work come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    /// From learned durations and the moments at which completion was noticed.
    Estimated,
    /// From CUPTI, or from the simulator's model.
    Exact,
}

/// A [`Cause`] as a trace keeps it. It is empty where the trace does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub by: String,
    /// The name of the job that the hook was about, if that is still there.
    pub job: String,
    pub at: Nanos,
}

impl Reason {
    pub fn of(cause: Cause, scheduler: &Scheduler) -> Self {
        Self { by: cause.by.into(), job: scheduler.job_name(cause.job).unwrap_or_default().into(), at: cause.at }
    }
}

/// What failed an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refuser {
    #[default]
    Cap,
    Policy,
    /// The simulated card is full.
    Card,
}

/// Times are on the machine's monotonic clock. `client` is unique in a trace, and `queue` in a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// Comes before the client's other records, and again when its job's attributes change. Clients of one
    /// job have the same `job`.
    Client {
        client: u32,
        name: String,
        job: String,
        attributes: Attributes,
        gpu: String,
    },
    Queue {
        client: u32,
        queue: u32,
        cuda_priority: i32,
    },
    /// `issued` is when the application made the call. A `thread` of zero is unknown.
    Work {
        client: u32,
        queue: u32,
        thread: u32,
        shape: Arc<Shape>,
        issued: Nanos,
        start: Nanos,
        duration: Nanos,
        timing: Timing,
    },
    /// The policy held a launch, and released it after `duration`.
    Held {
        client: u32,
        queue: u32,
        start: Nanos,
        duration: Nanos,
        reason: Reason,
        /// As in [`Cause::by`].
        released_by: String,
    },
    /// The policy set the mode of a client or of one queue. `stopped` closes the client's gate.
    Mode {
        client: u32,
        queue: Option<u32>,
        at: Nanos,
        mode: Mode,
        stopped: bool,
        reason: Reason,
    },
    /// A thread returned from waiting for the GPU.
    Synchronized {
        client: u32,
        thread: u32,
        at: Nanos,
    },
    /// A swap, fault, watchdog hit or log line. `kind` is one word.
    Policy {
        at: Nanos,
        kind: String,
        text: String,
    },
    /// The total of one runtime API function, from CUPTI.
    Api {
        client: u32,
        name: String,
        calls: u64,
        time: Nanos,
    },
    /// This many records were lost to the bound on memory.
    Dropped {
        at: Nanos,
        count: u64,
    },
    /// Where a swappable client's movable memory is.
    Residency {
        client: u32,
        at: Nanos,
        on_card: u64,
        off_card: u64,
    },
    /// Its memory moved. `refusal` says why that was not completed.
    Move {
        client: u32,
        start: Nanos,
        duration: Nanos,
        direction: Direction,
        bytes: u64,
        refusal: Option<String>,
    },
    /// From the application or the operator, to the client's job.
    Hint {
        client: u32,
        at: Nanos,
        key: String,
        value: String,
        from_operator: bool,
    },
    RequestBegan {
        client: u32,
        at: Nanos,
        opening: Opening,
    },
    RequestEnded {
        client: u32,
        at: Nanos,
        number: u64,
    },
    /// The client now holds this much device memory.
    Memory {
        client: u32,
        at: Nanos,
        bytes: u64,
    },
    /// An allocation was failed.
    Refused {
        client: u32,
        at: Nanos,
        bytes: u64,
        by: Refuser,
    },
    /// A gauge of the policy's instance for one GPU.
    Metric {
        at: Nanos,
        gpu: String,
        name: String,
        value: f64,
    },
}

impl Record {
    pub fn of_notice(at: Nanos, notice: &cugate_core::Notice) -> Self {
        Self::Policy { at, kind: notice.kind().into(), text: notice.to_string() }
    }

    /// Whether a client may say this of itself. The rest is the word of the scheduler or the operator.
    pub fn is_clients_own(&self) -> bool {
        match self {
            Self::Client { .. } | Self::Held { .. } | Self::Mode { .. } | Self::Policy { .. } | Self::Metric { .. } => {
                false
            }
            Self::Hint { from_operator, .. } => !from_operator,
            Self::Queue { .. }
            | Self::Work { .. }
            | Self::Synchronized { .. }
            | Self::Api { .. }
            | Self::Dropped { .. }
            | Self::Residency { .. }
            | Self::Move { .. }
            | Self::RequestBegan { .. }
            | Self::RequestEnded { .. }
            | Self::Memory { .. }
            | Self::Refused { .. } => true,
        }
    }

    pub fn client_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Client { client, .. }
            | Self::Queue { client, .. }
            | Self::Work { client, .. }
            | Self::Held { client, .. }
            | Self::Mode { client, .. }
            | Self::Synchronized { client, .. }
            | Self::Residency { client, .. }
            | Self::Move { client, .. }
            | Self::Hint { client, .. }
            | Self::RequestBegan { client, .. }
            | Self::RequestEnded { client, .. }
            | Self::Memory { client, .. }
            | Self::Refused { client, .. }
            | Self::Api { client, .. } => Some(client),
            Self::Policy { .. } | Self::Dropped { .. } | Self::Metric { .. } => None,
        }
    }
}
