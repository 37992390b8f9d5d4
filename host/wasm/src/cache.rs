//! The private store of compiled policies.
//!
//! An entry is native code, so it is trusted only if nobody but this user could have written it.
//! It is a format line, a checksum and the code, and it appears by a rename.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{cmp, env};

use cugate_core::{remedy, text};
use sha2::{Digest, Sha256};

use crate::engine;

const FORMAT: &[u8] = b"cugate compiled policy 1\n";
/// Past this many bytes, the entries that were used longest ago go.
pub(crate) const CAPACITY: u64 = 1 << 30;
/// A work folder this old belongs to a compile that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("there is no home folder for the cache; set CUGATE_CACHE to a folder of your own")]
    NoHome,
    #[error(
        "cannot use the cache folder {}: {cause}; {}",
        text::path(path),
        remedy::for_write(cause, "set CUGATE_CACHE to a folder that you can write")
    )]
    Io { path: PathBuf, cause: io::Error },
    #[error("the cache folder {} belongs to user {owner}; set CUGATE_CACHE to a folder of your own", text::path(path))]
    Foreign { path: PathBuf, owner: u32 },
    #[error(
        "other users can write the cache folder {}, so it is not trusted; \
         run `chmod go-w` on it, or set CUGATE_CACHE to a private folder",
        text::path(.0)
    )]
    Shared(PathBuf),
}

impl CacheError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}

/// `CUGATE_CACHE`, or `cugate` in the user's cache folder. It exists, and only this user can write it.
pub fn cache_dir() -> Result<PathBuf, CacheError> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base =
        || variable("XDG_CACHE_HOME").filter(|p| p.is_absolute()).or_else(|| Some(env::home_dir()?.join(".cache")));
    let path = variable("CUGATE_CACHE").or_else(|| Some(base()?.join("cugate"))).ok_or(CacheError::NoHome)?;
    private_folder(std::path::absolute(&path).map_err(CacheError::at(&path))?)
}

fn private_folder(path: PathBuf) -> Result<PathBuf, CacheError> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(CacheError::at(&path))?;
    check_private(&path, &fs::metadata(&path).map_err(CacheError::at(&path))?)?;
    Ok(path)
}

fn check_private(path: &Path, metadata: &Metadata) -> Result<(), CacheError> {
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(CacheError::Foreign { path: path.into(), owner: metadata.uid() });
    }
    if metadata.mode() & 0o022 != 0 {
        return Err(CacheError::Shared(path.into()));
    }
    Ok(())
}

/// A folder within that, as private.
pub fn cache_folder(name: &str) -> Result<PathBuf, CacheError> {
    private_folder(cache_dir()?.join(name))
}

/// The file name of the entry for the component with this hash.
pub(crate) fn key(sha256: &str) -> String {
    hex::encode(Sha256::new().chain_update(engine::SETTINGS).chain_update(sha256).finalize())
}

/// What precedes `code` in its entry. It covers the file name, so an entry cannot stand in for another.
pub(crate) fn header(entry: &Path, code: &[u8]) -> Vec<u8> {
    let name = entry.file_name().unwrap_or_default().as_encoded_bytes();
    [FORMAT, &Sha256::new().chain_update(name).chain_update(code).finalize()].concat()
}

/// The code in an entry, unless it is missing, damaged or not to be trusted. It is read and not
/// mapped, so that nothing done to the file later can reach a running application.
pub(crate) fn read(entry: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(entry).ok()?;
    check_private(entry, &file.metadata().ok().filter(|metadata| metadata.len() <= CAPACITY)?).ok()?;
    let (mut found, mut code) = ([0; FORMAT.len() + 32], Vec::new());
    file.read_exact(&mut found).and_then(|()| file.read_to_end(&mut code)).ok()?;
    // Marks the entry as used. A failure is ignored, so that a read-only cache works.
    let _ = file.set_modified(SystemTime::now());
    (header(entry, &code) == found).then_some(code)
}

/// Keeps one of the cache's folders within its capacity, with room for this many bytes more.
pub fn prune_cache(folder: &Path, room: u64) {
    prune(folder, CAPACITY.saturating_sub(room));
}

/// Others may be pruning it too, so failures are ignored.
fn prune(folder: &Path, capacity: u64) {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut items: Vec<_> = listing.filter_map(|item| Some((item.path(), item.metadata().ok()?))).collect();
    items.sort_by_key(|(_, metadata)| cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (path, metadata) in items {
        if !metadata.is_dir() {
            total += metadata.len();
            if total > capacity {
                let _ = fs::remove_file(path);
            }
        } else if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
            let _ = fs::remove_dir_all(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_drops_the_least_recently_used_and_abandoned_work() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for (name, hours) in [("new", 0), ("recent", 1), ("old", 2), ("work.live", 1), ("work.dead", 48)] {
            if name.starts_with("work") { fs::create_dir(path(name)) } else { fs::write(path(name), [0; 100]) }
                .unwrap();
            File::open(path(name))
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(hours * 3600))
                .unwrap();
        }
        prune(folder.path(), 250);
        let left = ["new", "recent", "old", "work.live", "work.dead"].map(|name| path(name).exists());
        assert_eq!(left, [true, true, false, true, false]);
    }
}
