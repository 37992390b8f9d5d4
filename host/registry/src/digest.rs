//! The name that content has by its SHA-256.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Kind, Result};

/// It is always well formed, and so safe in a path, a URL and a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

const PREFIX: &str = "sha256:";

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        Self(format!("{PREFIX}{}", cugate_wasm::sha256(content)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        match lower.strip_prefix(PREFIX).and_then(|digits| hex::decode(digits).ok()) {
            Some(bytes) if bytes.len() == 32 => Ok(Self(lower)),
            _ => Err(Kind::Unfit.because("a digest must be `sha256:` and all 64 hexadecimal digits")),
        }
    }

    pub fn hex(&self) -> &str {
        &self.0[PREFIX.len()..]
    }

    pub(crate) fn check(&self, content: &[u8]) -> Result<()> {
        match Self::of(content) {
            found if found == *self => Ok(()),
            found => Err(Kind::Other.because(format!(
                "what the registry sent for {self} does not match its digest, but has {found}; \
                 the registry or a proxy has damaged it, so have its operator remove it, and push it again"
            ))),
        }
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
