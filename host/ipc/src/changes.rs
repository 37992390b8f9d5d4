//! Requests to change the arbiter's policy, and what comes of them.

use cugate_core::shadow::Findings;
use cugate_core::tenure::{Stint, TermId};
use cugate_core::{Nanos, Pairs};
use serde::{Deserialize, Serialize};

use crate::history::{Provenance, Term};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Use {
        policy: PolicyName,
        sha256: Option<String>,
        settings: Pairs,
        manner: Manner,
    },
    /// Changes these settings of the policy in force.
    Set(Pairs),
    Rollback,
    /// A followed tag has moved. It is refused unless the history still ends with the entry `after`.
    Follow {
        policy: Delivery,
        settings: Pairs,
        after: TermId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PolicyName {
    /// A bundled name, or an absolute path.
    Source(String),
    /// The start of a hash in the history, in lower case.
    Hash(String),
    Pulled(Delivery),
}

/// A policy that the sender has pulled and verified. Its file's descriptor comes with the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub reference: String,
    pub sha256: String,
    pub provenance: Provenance,
}

/// What an arbiter asks of a policy from a registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    pub file_size: u64,
    /// If there are any, one must have signed it.
    pub keys: Vec<TrustedKey>,
}

/// It is stored, so fields are only added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrustedKey {
    pub fingerprint: String,
    /// Its SubjectPublicKeyInfo.
    pub base64: String,
}

/// How an arbiter stands to the tag that it follows. It is printed as JSON, so fields are only added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Following {
    pub reference: String,
    /// Where the tag was when the registry last answered, and when that was, in seconds since 1970.
    pub digest: Option<String>,
    pub checked: Option<u64>,
    /// Why what the tag has may not be in force, with the remedy.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Manner {
    Lasting,
    Trial {
        length: Nanos,
        keep: bool,
    },
    /// Without a length, it lasts as long as its connection.
    Shadow(Option<Nanos>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    /// It has an ending if it was ejected at once.
    pub term: Term,
    pub resets: Vec<Reset>,
    /// Why the change may not outlast the arbiter.
    pub unstored: Option<String>,
}

/// A setting that was given to the previous policy, and not to this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reset {
    pub key: String,
    pub was: String,
    /// Absent if this policy has no such setting.
    pub now: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    /// As it ended, or was kept.
    pub term: Term,
    pub in_force: Term,
    /// Each with its GPU's UUID.
    pub before: Vec<(String, Stint)>,
    pub during: Vec<(String, Stint)>,
}

/// What a shadow has found so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shadowed {
    pub name: String,
    pub sha256: String,
    /// For how much of the live time.
    pub followed: Nanos,
    pub cost: Cost,
    pub gpus: Vec<Findings>,
    /// Present in the last one.
    pub end: Option<ShadowEnd>,
}

/// The CPU time of a policy's hooks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub calls: u64,
    pub total: Nanos,
    pub longest: Nanos,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ShadowEnd {
    Over,
    Ejected,
    /// It could not keep up with the live events.
    Behind,
    NotStarted(String),
}
