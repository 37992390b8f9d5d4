//! What the scheduler needs of a policy, whatever runs it.

use crate::types::*;

/// One call into a policy. `wit/scheduler.wit` documents each.
#[derive(Clone, Copy, Debug)]
pub enum Hook<'a> {
    JobJoined(&'a Job),
    JobChanged(&'a Job),
    JobLeft(JobId),
    ClientJoined(&'a Client),
    ClientLeft(JobId, ClientId),
    QueueOpened(&'a Queue),
    QueueClosed(JobId, QueueId),
    JobBusy(JobId),
    JobIdle(JobId),
    QueueBusy(JobId, QueueId),
    QueueIdle(JobId, QueueId),
    QueueWaits { job: JobId, queue: QueueId, other: QueueId },
    Synchronized { job: JobId, client: ClientId, thread: u32 },
    Launch(&'a Launch),
    LaunchStarted(&'a Launch),
    Completed(Work),
    Timer(u32),
    Hint { job: JobId, key: &'a str, value: &'a str },
    Restore { version: u32, saved: &'a [u8] },
    MemoryChanged(JobId, u64),
    AllowAllocation(JobId, u64),
}

/// Something that a policy asked for. The scheduler validates it.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    SetJobMode(JobId, Mode),
    SetQueueMode(QueueId, Option<Mode>),
    Release(LaunchId),
    SetTimer { token: u32, delay: Nanos },
    CancelTimer(u32),
    Log(String),
    SetMetric(String, f64),
}

/// A policy trapped or passed a limit. The text has the cause, any panic message and the backtrace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    /// What the backtrace, which comes last, begins with.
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
    fn start(&mut self, now: Nanos, setup: &Setup, requests: &mut Vec<Request>) -> Result<(), StartError>;

    /// Returns false to hold a launch or refuse an allocation, and true in every other case.
    fn call(&mut self, now: Nanos, hook: Hook<'_>, requests: &mut Vec<Request>) -> Result<bool, Fault>;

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
