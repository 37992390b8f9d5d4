//! What a policy was told, and what it answered.
//!
//! The order of the variants and fields here, and in the types of `cugate_core` that they hold, is the stored format.

use std::sync::Arc;

use cugate_core::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Declares [`Input`]. A row has a variant as [`Hook`] has it, and then its fields as they are stored.
macro_rules! inputs {
    ($($variant:ident $shape:tt { $($(#[$how:meta])? $field:ident: $type:ty $(= $copied:tt)?),* })*) => {
        /// One call into a policy.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Input {
            Configure,
            Save,
            $($variant { $($(#[$how])? $field: $type),* },)*
        }

        impl From<Hook<'_>> for Input {
            #[inline]
            fn from(hook: Hook) -> Self {
                match hook {
                    $(Hook::$variant $shape => Self::$variant { $($field: $field.to_owned()),* },)*
                }
            }
        }

        impl Input {
            /// Nothing for `configure` and `save`.
            pub fn hook(&self) -> Option<Hook<'_>> {
                match self {
                    Self::Configure | Self::Save => None,
                    $(Self::$variant { $($field),* } => {
                        $($(let $field = $copied $field;)?)*
                        Some(Hook::$variant $shape)
                    })*
                }
            }
        }
    };
}

// A new hook goes at the end. `= *` marks a field that the hook takes by value.
inputs! {
    JobJoined(job) { job: Job }
    JobChanged(job) { job: Job }
    JobLeft(job) { job: JobId = * }
    ClientJoined(client) { client: Client }
    ClientLeft(job, client) { job: JobId = *, client: ClientId = * }
    QueueOpened(queue) { queue: Queue }
    QueueClosed(job, queue) { job: JobId = *, queue: QueueId = * }
    JobBusy(job) { job: JobId = * }
    JobIdle(job) { job: JobId = * }
    QueueBusy(job, queue) { job: JobId = *, queue: QueueId = * }
    QueueIdle(job, queue) { job: JobId = *, queue: QueueId = * }
    QueueWaits { job, queue, other } { job: JobId = *, queue: QueueId = *, other: QueueId = * }
    Synchronized { job, client, thread } { job: JobId = *, client: ClientId = *, thread: u32 = * }
    Launch(launch) { #[serde(with = "Shapeless")] launch: Launch }
    LaunchStarted(launch) { #[serde(with = "Shapeless")] launch: Launch }
    Completed(work) { work: Work = * }
    Timer(token) { token: u32 = * }
    Hint { job, key, value } { job: JobId = *, key: String, value: String }
    Restore { version, saved } { version: u32 = *, saved: Vec<u8> }
    MemoryChanged(job, bytes) { job: JobId = *, bytes: u64 = * }
    AllowAllocation(job, bytes) { job: JobId = *, bytes: u64 = * }
    CardChanged(free) { free: u64 = * }
    ResidencyChanged { job, on_card, off_card, fixed }
        { job: JobId = *, on_card: u64 = *, off_card: u64 = *, fixed: u64 = * }
    RoomWanted(job, bytes) { job: JobId = *, bytes: u64 = * }
    MoveBegan { job, out } { job: JobId = *, out: bool = * }
    MoveEnded { job, done, took } { job: JobId = *, done: bool = *, took: Nanos = * }
    RequestBegan(request) { request: Request }
    RequestEnded(job, request) { job: JobId = *, request: RequestId = * }
    PendingChanged { job, queue, pending } { job: JobId = *, queue: QueueId = *, pending: Pending = * }
    GpusChanged(job, others) { job: JobId = *, others: Vec<String> }
}

/// A launch as it is stored. The codec adds its shape.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Launch")]
struct Shapeless {
    id: LaunchId,
    job: JobId,
    queue: QueueId,
    thread: u32,
    #[serde(skip)]
    shape: Arc<Shape>,
    estimate: Nanos,
}

impl Input {
    /// The name of its function in the WIT.
    pub fn name(&self) -> &'static str {
        self.hook().map_or(if *self == Self::Save { "save" } else { "configure" }, |hook| hook.name())
    }

    /// An object, with a key for each.
    pub fn arguments(&self) -> Value {
        let tagged = json!(self);
        let mut arguments = tagged.as_object().and_then(|it| it.values().next().cloned()).unwrap_or(json!({}));
        if let Self::Launch { launch } | Self::LaunchStarted { launch } = self {
            arguments["launch"]["shape"] = json!(launch.shape);
        }
        arguments
    }
}

/// What each stretch says of its instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub policy: String,
    pub sha256: String,
    /// When it started, in seconds since 1970.
    pub date: u64,
    pub setup: Setup,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// False holds a launch, or refuses an allocation.
    Returned(bool),
    Faulted(String),
    /// `configure` refused the settings.
    Rejected(String),
}

impl Outcome {
    pub(crate) fn of_call(result: &Result<bool, Fault>) -> Self {
        result.as_ref().map_or_else(|fault| Self::Faulted(fault.0.clone()), |answer| Self::Returned(*answer))
    }

    pub(crate) fn of_start(result: &Result<(), StartError>) -> Self {
        match result {
            Ok(()) => Self::Returned(true),
            Err(StartError::Fault(fault)) => Self::Faulted(fault.0.clone()),
            Err(error) => Self::Rejected(error.to_string()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub outcome: Outcome,
    /// Without logs and metrics.
    pub actions: Vec<Action>,
    /// Whether actions of earlier hooks had yet to be applied. The `actions` limit counts those too.
    pub piled: bool,
}

impl Answer {
    /// `actions` is the scheduler's list, which had `earlier` items before the call.
    #[inline]
    pub(crate) fn new(outcome: Outcome, actions: &[Action], earlier: usize) -> Self {
        let is_decision = |action: &&Action| !matches!(action, Action::Log(_) | Action::SetMetric(..));
        let actions = actions.iter().skip(earlier).filter(is_decision).cloned().collect();
        Self { outcome, actions, piled: earlier > 0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Nanos,
    pub input: Input,
    /// Its place among the instance's inputs, from 1, and the answer. A step of a briefing has neither.
    pub recorded: Option<(u64, Answer)>,
}
