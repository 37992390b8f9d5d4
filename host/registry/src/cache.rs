//! What has been pulled, by digest, and what each reference has led to.
//!
//! Content is checked whenever it is read. Who signed it is taken on trust, as compiled code is, because nobody but
//! this user can write the folder.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cugate_wasm::{CacheError, PULLED, PULLED_PREFIX};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{Kind, Result};
use crate::reference::Reference;

/// For each reference: the latest, and some to fall back on.
const REMEMBERED: usize = 4;

/// A policy that is in the cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pulled {
    /// That of its manifest, which is what a reference and a signature name.
    pub digest: Digest,
    pub content: Digest,
    /// The fingerprints of the keys that were found to have signed it.
    pub signed_by: Vec<String>,
}

#[derive(Clone)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn open() -> Result<Self> {
        cugate_wasm::cache_folder(PULLED).map(Self).map_err(|error| Kind::Other.because(error))
    }

    pub fn file(&self, digest: &Digest) -> PathBuf {
        self.0.join(format!("{PULLED_PREFIX}{}", digest.hex()))
    }

    /// Nothing if it is missing, damaged or over `most` bytes.
    pub fn read(&self, digest: &Digest, most: u64) -> Option<Vec<u8>> {
        let (file, mut bytes) = (File::open(self.file(digest)).ok()?, Vec::new());
        (&file).take(most).read_to_end(&mut bytes).ok()?;
        // Marks it as used.
        let _ = file.set_modified(SystemTime::now());
        digest.check(&bytes).ok().map(|()| bytes)
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<()> {
        cugate_wasm::prune_cache(&self.0, bytes.len() as u64);
        self.replace(&self.file(&Digest::of(bytes)), bytes)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let replace = || -> io::Result<()> {
            // The cache may have been deleted under an arbiter.
            let folder = cugate_wasm::cache_folder(PULLED).map_err(io::Error::other)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.as_file_mut().write_all(bytes)?;
            file.as_file().sync_all()?;
            Ok(file.persist(path).map(drop)?)
        };
        replace().map_err(|cause| Kind::Other.because(CacheError::Io { path: self.0.clone(), cause }))
    }

    fn record(&self, reference: &Reference) -> PathBuf {
        self.0.join(format!("last-1-{}.json", Digest::of(reference.to_string().as_bytes()).hex()))
    }

    /// The policies that have been pulled for use under this reference, the latest first. Their content may have gone.
    pub fn recall(&self, reference: &Reference) -> Vec<Pulled> {
        let stored = fs::read(self.record(reference)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub fn remember(&self, reference: &Reference, pulled: &Pulled) -> Result<()> {
        self.edit(reference, |all| {
            let mut latest = pulled.clone();
            let signers = all.extract_if(.., |other| other.digest == pulled.digest).flat_map(|other| other.signed_by);
            latest.signed_by.extend(signers.filter(|signer| !pulled.signed_by.contains(signer)));
            all.insert(0, latest);
            if all.len() > REMEMBERED {
                // Pulls without a key must not push out what an arbiter with one can start from.
                let unsigned = all.iter().rposition(|other| other.signed_by.is_empty()).filter(|place| *place > 1);
                all.remove(unsigned.unwrap_or(REMEMBERED));
            }
        })
    }

    pub fn forget(&self, reference: &Reference, is_bad: impl Fn(&Pulled) -> bool) -> Result<()> {
        self.edit(reference, |all| all.retain(|pulled| !is_bad(pulled)))
    }

    fn edit(&self, reference: &Reference, change: impl FnOnce(&mut Vec<Pulled>)) -> Result<()> {
        let before = self.recall(reference);
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            // Pruning goes by this.
            let _ = File::open(self.record(reference)).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(());
        }
        self.replace(&self.record(reference), &serde_json::to_vec(&after).expect("it has only text"))
    }
}
