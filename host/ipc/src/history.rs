//! An entry of the history of policies. It is stored, and printed as JSON, so fields are only added.

use std::time::SystemTime;

use cugate_core::Pairs;
use cugate_core::tenure::{Ejection, Health, TermId};
use serde::{Deserialize, Serialize};

/// One policy with its settings, from its taking over to its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub number: TermId,
    /// In seconds since 1970.
    pub began: u64,
    pub cause: Cause,
    /// Absent unless a user asked for it.
    pub user: Option<u32>,
    /// A bundled name, an absolute path, or an `oci://` reference.
    pub source: String,
    /// Present if it is from a registry.
    #[serde(default)]
    pub provenance: Option<Provenance>,
    pub name: String,
    pub sha256: String,
    /// Nothing but a user's request may put other content in its place.
    pub pinned: bool,
    /// Those that were given.
    pub settings: Pairs,
    /// The entry that a rollback returns to.
    pub back: Option<TermId>,
    pub health: Health,
    /// It had a fault or a watchdog hit in its last minute.
    pub troubled: bool,
    /// Some work finished under it.
    pub worked: bool,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// That of its manifest.
    pub digest: String,
    /// The fingerprints of the keys whose signatures of that were verified.
    pub signed_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// An arbiter or a program started with it.
    #[default]
    Start,
    Use,
    Set,
    Save,
    Rollback,
    Fallback,
    Trial,
    /// It began as a trial.
    Kept,
    /// It came back after a trial, or once it could be loaded again.
    Return,
    /// Another release has other content under this bundled name.
    Upgrade,
    /// The tag that the arbiter follows has moved.
    Follow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Replaced(Cause),
    Ejected(Ejection),
    TrialOver,
    /// The trial's command or its arbiter ended first.
    TrialAbandoned,
    /// `cugate serve` was stopped, which forgets the choice.
    Stopped,
}

/// Seconds since 1970.
pub fn date() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

impl Term {
    pub fn ejection(&self) -> Option<&Ejection> {
        match &self.ending {
            Some(Ending::Ejected(ejection)) => Some(ejection),
            _ => None,
        }
    }

    pub fn pin(&self) -> Option<String> {
        self.pinned.then(|| self.sha256.clone())
    }

    /// Whether it has the same content and settings.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.sha256, &self.settings) == (&other.sha256, &other.settings)
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Use => "use",
            Self::Set => "set",
            Self::Save => "save",
            Self::Rollback => "rollback",
            Self::Fallback => "fallback",
            Self::Trial => "trial",
            Self::Kept => "kept",
            Self::Return => "return",
            Self::Upgrade => "upgrade",
            Self::Follow => "follow",
        }
    }
}
