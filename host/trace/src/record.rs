//! The things that a trace tells.

use std::sync::Arc;

use cugate_core::residency::Direction;
use cugate_core::{Attributes, Mode, Nanos, Opening, Shape};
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
    /// `issued` is when the application made the call.
    Work {
        client: u32,
        queue: u32,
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
    },
    /// The policy set the mode of a client or of one queue. `stopped` closes the client's gate.
    Mode {
        client: u32,
        queue: Option<u32>,
        at: Nanos,
        mode: Mode,
        stopped: bool,
    },
    /// A thread returned from waiting for the GPU.
    Synchronized {
        client: u32,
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
}

impl Record {
    pub fn of_notice(at: Nanos, notice: &cugate_core::Notice) -> Self {
        Self::Policy { at, kind: notice.kind().into(), text: notice.to_string() }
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
            | Self::Api { client, .. } => Some(client),
            Self::Policy { .. } | Self::Dropped { .. } => None,
        }
    }
}
