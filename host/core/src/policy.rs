//! What the scheduler needs of a policy, whatever runs it.

use crate::types::*;

/// Declares [`Hook`], with the name of each variant's function in the WIT.
macro_rules! hooks {
    ($($name:literal => $variant:ident $fields:tt,)*) => {
        /// One call into a policy. `wit/scheduler.wit` documents each.
        #[derive(Clone, Copy, Debug)]
        pub enum Hook<'a> {
            $($variant $fields,)*
        }

        impl Hook<'_> {
            /// The [`name`](Self::name) of every hook.
            pub const NAMES: &'static [&'static str] = &[$($name),*];

            /// The name of its function in the WIT.
            #[inline]
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

hooks! {
    "job-joined" => JobJoined(&'a Job),
    "job-changed" => JobChanged(&'a Job),
    "job-left" => JobLeft(JobId),
    "client-joined" => ClientJoined(&'a Client),
    "client-left" => ClientLeft(JobId, ClientId),
    "queue-opened" => QueueOpened(&'a Queue),
    "queue-closed" => QueueClosed(JobId, QueueId),
    "job-busy" => JobBusy(JobId),
    "job-idle" => JobIdle(JobId),
    "queue-busy" => QueueBusy(JobId, QueueId),
    "queue-idle" => QueueIdle(JobId, QueueId),
    "queue-waits" => QueueWaits { job: JobId, queue: QueueId, other: QueueId },
    "synchronized" => Synchronized { job: JobId, client: ClientId, thread: u32 },
    "launch" => Launch(&'a Launch),
    "launch-started" => LaunchStarted(&'a Launch),
    "completed" => Completed(Work),
    "timer" => Timer(u32),
    "hint" => Hint { job: JobId, key: &'a str, value: &'a str },
    "restore" => Restore { version: u32, saved: &'a [u8] },
    "memory-changed" => MemoryChanged(JobId, u64),
    "allow-allocation" => AllowAllocation(JobId, u64),
    "card-changed" => CardChanged(u64),
    "residency-changed" => ResidencyChanged { job: JobId, on_card: u64, off_card: u64, fixed: u64 },
    "room-wanted" => RoomWanted(JobId, u64),
    "move-began" => MoveBegan { job: JobId, out: bool },
    "move-ended" => MoveEnded { job: JobId, done: bool, took: Nanos },
    "request-began" => RequestBegan(&'a Request),
    "request-ended" => RequestEnded(JobId, RequestId),
    "pending-changed" => PendingChanged { job: JobId, queue: QueueId, pending: Pending },
    "gpus-changed" => GpusChanged(JobId, &'a [String]),
}

impl Hook<'_> {
    /// The job that it is about, or zero.
    pub fn job(&self) -> JobId {
        match *self {
            Self::JobJoined(job) | Self::JobChanged(job) => job.id,
            Self::ClientJoined(&Client { job, .. })
            | Self::QueueOpened(&Queue { job, .. })
            | Self::Launch(&Launch { job, .. })
            | Self::LaunchStarted(&Launch { job, .. })
            | Self::RequestBegan(&Request { job, .. })
            | Self::Completed(Work { job, .. })
            | Self::JobLeft(job)
            | Self::ClientLeft(job, _)
            | Self::QueueClosed(job, _)
            | Self::JobBusy(job)
            | Self::JobIdle(job)
            | Self::QueueBusy(job, _)
            | Self::QueueIdle(job, _)
            | Self::QueueWaits { job, .. }
            | Self::Synchronized { job, .. }
            | Self::Hint { job, .. }
            | Self::MemoryChanged(job, _)
            | Self::AllowAllocation(job, _)
            | Self::ResidencyChanged { job, .. }
            | Self::RoomWanted(job, _)
            | Self::MoveBegan { job, .. }
            | Self::MoveEnded { job, .. }
            | Self::RequestEnded(job, _)
            | Self::PendingChanged { job, .. }
            | Self::GpusChanged(job, _) => job,
            Self::Timer(_) | Self::Restore { .. } | Self::CardChanged(_) => 0,
        }
    }
}

/// Something that a policy asked for. The scheduler validates it. Recordings number these, so a new one goes last.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    SetJobMode(JobId, Mode),
    SetQueueMode(QueueId, Option<Mode>),
    Release(LaunchId),
    SetTimer { token: u32, delay: Nanos },
    CancelTimer(u32),
    Log(String),
    SetMetric(String, f64),
    Manage,
    Evict(JobId),
    Restore(JobId),
    Refuse(JobId),
}

/// A policy trapped or passed a limit. The text has the cause, any panic message and the backtrace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    /// The heading of the backtrace, which is the last part of the text.
    pub const BACKTRACE: &str = "\nbacktrace:";
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StartError {
    #[error("policy `{policy}` has no setting `{key}`; {}", known_settings(known))]
    UnknownSetting { policy: String, key: String, known: Vec<String> },
    #[error("the policy rejected its settings: {0}")]
    Rejected(String),
    #[error("the policy failed while starting: {0}")]
    Fault(#[from] Fault),
}

fn known_settings(known: &[String]) -> String {
    match known {
        [] => "it has no settings, so leave it out".into(),
        _ => format!("its settings are: {}", known.join(", ")),
    }
}

pub trait Policy: Send {
    fn description(&self) -> &Description;

    /// The SHA-256 of its file, in hex.
    fn sha256(&self) -> &str;

    /// Makes a fresh instance and configures it. Called again after a fault.
    fn start(&mut self, now: Nanos, setup: &Setup, actions: &mut Vec<Action>) -> Result<(), StartError>;

    /// Returns false to hold a launch or refuse an allocation, and true in every other case.
    fn call(&mut self, now: Nanos, hook: Hook<'_>, actions: &mut Vec<Action>) -> Result<bool, Fault>;

    /// The state for a successor; empty when there is none.
    fn save(&mut self, now: Nanos) -> Result<Vec<u8>, Fault>;
}

impl Description {
    /// Every declared setting, with the user's value where there is one.
    pub fn resolve(&self, given: &[(String, String)]) -> Result<Pairs, StartError> {
        if let Some((key, _)) = given.iter().find(|(key, _)| self.settings.iter().all(|s| s.key != *key)) {
            let known = self.settings.iter().map(|s| s.key.clone()).collect();
            return Err(StartError::UnknownSetting { policy: self.name.clone(), key: key.clone(), known });
        }
        let value = |s: &Setting| given.iter().rfind(|(key, _)| *key == s.key).map_or(&s.fallback, |(_, v)| v).clone();
        Ok(self.settings.iter().map(|s| (s.key.clone(), value(s))).collect())
    }
}
