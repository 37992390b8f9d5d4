//! Where a policy comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use cugate_core::text;

/// The name and component of each policy that is built in, sorted by name.
pub static BUNDLED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Bundled(String),
    File(PathBuf),
    /// An `oci://` reference, which has yet to be checked.
    Registry(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no policy `{}`; give the path of a .wasm file, an oci:// reference, or a bundled policy: {}",
    text::line(text::clip(.0, 80)),
    BUNDLED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownPolicy(pub String);

impl Source {
    /// A bundled name wins over a file of that name, which `./NAME` selects. Symbolic links stay
    /// unresolved, so that repointing one is a change of policy.
    pub fn parse(typed: &str) -> Result<Self, UnknownPolicy> {
        if bundled(typed.trim()).is_ok() {
            return Ok(Self::Bundled(typed.trim().into()));
        }
        if let Some(path) = registry_path(typed) {
            return Ok(Self::Registry(format!("{SCHEME}{}", Self::without_password(path))));
        }
        if let Some((scheme @ ("http" | "https" | "docker"), path)) = typed.trim().split_once("://") {
            return Err(UnknownPolicy(format!("{scheme}://{}", Self::without_password(path))));
        }
        let is_path = typed.contains('/') || typed.ends_with(".wasm") || Path::new(typed).exists();
        let path = std::path::absolute(typed).ok().filter(|_| is_path);
        path.map(Self::File).ok_or_else(|| UnknownPolicy(typed.into()))
    }

    /// The SHA-256 that a file must have because the cache of pulled policies names it so.
    pub fn pin(&self) -> Option<String> {
        let Self::File(path) = self else { return None };
        let name = path.file_name().filter(|_| path.parent().is_some_and(|folder| folder.ends_with(PULLED)))?;
        Some(name.to_str()?.strip_prefix(PULLED_PREFIX).filter(|hash| hash.len() == 64)?.into())
    }

    /// Blots out a `USER:PASSWORD@` before a registry's host. The other use of `@` is before a digest, at the end.
    pub fn without_password(path: &str) -> String {
        let ends_login = |at: &usize| path[*at..].contains('/') || !path[..*at].contains('/');
        let end = path.rmatch_indices('@').map(|(at, _)| at).find(ends_login);
        end.map_or(path.into(), |at| format!("***{}", &path[at..]))
    }
}

const SCHEME: &str = "oci://";
/// The cache's folder for what comes from registries, and what precedes a file's SHA-256 in its name there.
pub const PULLED: &str = "pulled";
pub const PULLED_PREFIX: &str = "sha256-";

/// What follows `oci://`, if the text begins so.
pub fn registry_path(typed: &str) -> Option<&str> {
    let (scheme, path) = typed.trim().split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(path)
}

/// What [`Source::parse`] reads back.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bundled(name) | Self::Registry(name) => name.fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

pub(crate) fn bundled(name: &str) -> Result<&'static [u8], UnknownPolicy> {
    let found = BUNDLED.iter().find(|(known, _)| *known == name);
    found.map(|(_, bytes)| *bytes).ok_or_else(|| UnknownPolicy(name.into()))
}
