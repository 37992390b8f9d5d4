//! What outlasts an arbiter in the runtime folder: `choice.json`, and the content of the policies that it names.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cugate_core::text;
use cugate_ipc::changes::TrustedKey;
use cugate_ipc::history::Term;
use cugate_lifecycle::{Code, History, Watch, source_of};
use cugate_wasm::{LoadError, Loader, Source};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::hints::JobHints;

const VERSION: u32 = 1;
const FILE: &str = "choice.json";
const PREFIX: &str = "policy-";
const MAX_BYTES: u64 = 256 << 20;
/// Past this many bytes, the content that was in force longest ago goes.
const CAPACITY: u64 = 256 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    version: u32,
    pub history: History,
    pub watches: Vec<Watch>,
    pub hints: Vec<Arc<JobHints>>,
    /// An automatic arbiter, which has no config, goes on with these as it does with the choice.
    #[serde(default)]
    pub keys: Vec<TrustedKey>,
}

/// All that there is to write.
pub struct Snapshot {
    stored: Stored,
    contents: Vec<(String, Arc<[u8]>)>,
}

fn content_in(folder: &Path, sha256: &str) -> PathBuf {
    folder.join(format!("{PREFIX}{sha256}.wasm"))
}

impl Stored {
    /// It names code to run, so it counts only if nobody else could have written it.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let file = match File::options().read(true).custom_flags(flags).open(folder.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("another user could have written it"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice::<Versioned>(&bytes)?.version {
            VERSION => Ok(serde_json::from_slice(&bytes)?),
            other => Err(io::Error::other(format!("it has version {other}, and this release reads {VERSION}"))),
        }
    }

    /// Moves a file that cannot be read out of the way, and gives a warning of that.
    pub fn read_or_set_aside(folder: &Path) -> (Self, Option<String>) {
        Self::read(folder).map_or_else(
            |cause| {
                let aside = folder.join(format!("choice.{}.json", cugate_ipc::history::date()));
                let place = if fs::rename(folder.join(FILE), &aside).is_ok() { aside } else { folder.join(FILE) };
                let (place, remedy) = (text::path(place), "choose again with `cugate policy use`");
                (Self::default(), Some(format!("the stored choice of policy, {place}, is not used: {cause}; {remedy}")))
            },
            |stored| (stored, None),
        )
    }
}

/// Loads an entry's content, whatever has become of its file.
pub fn load(folder: &Path, loader: &Loader, term: &Term) -> Result<Code, String> {
    let (copy, load) =
        (content_in(folder, &term.sha256), |source| Code::load(loader, &source, Some(term.sha256.clone())));
    let is_other = |error: &LoadError| {
        matches!(error, LoadError::Pin { .. } | LoadError::Read { .. } | LoadError::Unknown(_) | LoadError::NotPulled)
    };
    let loaded = load(Source::File(copy.clone())).or_else(|error| match is_other(&error) {
        true => {
            // A damaged copy is written anew once it is gone.
            let _ = fs::remove_file(&copy);
            load(source_of(&term.source))
        }
        false => Err(error),
    });
    loaded.map_err(|error| {
        let named = text::line(&format!("policy {} (sha256 {:.12})", term.name, term.sha256));
        match is_other(&error) {
            true => {
                format!("the content of {named} is no longer kept; give its file or reference to `cugate policy use`")
            }
            false => format!("cannot load {named}: {error}"),
        }
    })
}

impl Snapshot {
    pub fn new(
        history: History,
        watches: Vec<Watch>,
        hints: Vec<Arc<JobHints>>,
        keys: Vec<TrustedKey>,
        codes: &[Code],
    ) -> Self {
        let contents = codes.iter().filter_map(|code| Some((code.sha256.clone(), code.content.clone()?))).collect();
        Self { stored: Stored { version: VERSION, history, watches, hints, keys }, contents }
    }

    pub fn is_in(&self, folder: &Path) -> bool {
        folder.join(FILE).exists() && self.contents.iter().all(|(sha256, _)| content_in(folder, sha256).exists())
    }

    /// The choice is written even if some content is not, since that may still be in its own file.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        self.prune(folder);
        let mut missing = self.contents.iter().map(|(sha256, bytes)| (content_in(folder, sha256), bytes));
        let contents = missing.try_for_each(|(path, bytes)| {
            if path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64) {
                Ok(())
            } else {
                replace(&path, bytes)
            }
        });
        replace(&folder.join(FILE), &serde_json::to_vec_pretty(&self.stored)?).and(contents)
    }

    fn prune(&self, folder: &Path) {
        let mut wanted: Vec<_> = self.contents.iter().map(|(sha256, _)| content_in(folder, sha256)).collect();
        let mut total: u64 = self.contents.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        for path in self.stored.history.terms().iter().rev().map(|term| content_in(folder, &term.sha256)) {
            if let Some(file) = path.metadata().ok().filter(|_| !wanted.contains(&path)) {
                total += file.len();
                wanted.extend((total <= CAPACITY).then_some(path));
            }
        }
        // The folder may hold other things, as CUGATE_DIR can name any.
        let is_content = |name: &str| {
            let hash = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(".wasm"));
            hash.is_some_and(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(is_content) && !wanted.contains(&entry.path()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// In one step, so that a crash leaves the old file or the new one.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
