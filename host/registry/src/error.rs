//! Why something failed, and whether another try may help.

use std::time::Duration;

/// The message has its remedy, is safe to print, and holds no credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The registry is down, stalls or is overloaded. It may have said for how long to stay away.
    Unavailable(Option<Duration>),
    Missing,
    /// The login has failed. Repeating it could lock the account.
    Denied,
    /// The digest has no signature by the right key, so far.
    Unsigned,
    /// What has this digest will never do.
    Unfit,
    /// A certificate, damaged content or this machine.
    Other,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Kind {
    pub(crate) const DOWN: Self = Self::Unavailable(None);

    pub(crate) fn because(self, message: impl ToString) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}

impl Error {
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, Kind::Unavailable(_))
    }
}

/// Nothing, where the thing is missing.
pub(crate) fn optional<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind == Kind::Missing => Ok(None),
        found => found.map(Some),
    }
}

/// Text from a registry, for a message.
pub(crate) fn shown(text: &str) -> String {
    cugate_core::text::line(cugate_core::text::clip(text, 200))
}
