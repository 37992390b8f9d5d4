//! Owning the runtime folder: its lock and its socket.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown};
use std::os::unix::net::UnixListener;
use std::path::Path;

use cugate_ipc::runtime::socket_in;
use rustix::fs::OFlags;

use crate::error::Error;

/// Held by the one arbiter of a folder.
pub struct Folder {
    folder: File,
    _lock: File,
}

impl Folder {
    pub fn take(path: &Path, group: Option<u32>) -> Result<Self, Error> {
        let unusable = |cause| Error::Folder(path.into(), cause);
        let folder = open(path, group).map_err(unusable)?;
        // The lock is a private file, because anybody who can read the folder could keep the folder itself locked.
        let lock = socket_in(&folder).with_extension("lock");
        let mut options = File::options();
        options.create(true).write(true).mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
        let lock = options.open(lock).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(path.into())),
            Err(TryLockError::Error(cause)) => Err(unusable(cause)),
        }
    }

    /// Binds under another name and renames, so that the socket has its permissions before anybody can find it.
    pub fn listen(&self, group: Option<u32>) -> io::Result<UnixListener> {
        let socket = socket_in(&self.folder);
        let fresh = socket.with_extension("new");
        let _ = fs::remove_file(&fresh);
        let listener = UnixListener::bind(&fresh)?;
        listener.set_nonblocking(true)?;
        fs::set_permissions(&fresh, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
        chown(&fresh, None, group)?;
        fs::rename(fresh, socket)?;
        Ok(listener)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_file(socket_in(&self.folder));
    }
}

fn open(path: &Path, group: Option<u32>) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = File::open(path)?;
    let metadata = folder.metadata()?;
    if ![rustix::process::geteuid().as_raw(), 0].contains(&metadata.uid()) {
        return Err(io::Error::other(format!("it belongs to user {}", metadata.uid())));
    }
    // In a sticky folder nobody else can replace our socket.
    if metadata.mode() & 0o002 != 0 && metadata.mode() & 0o1000 == 0 {
        return Err(io::Error::other("anybody can write to it"));
    }
    if group.is_some() && metadata.mode() & 0o001 == 0 {
        fchown(&folder, None, group)?;
        folder.set_permissions(Permissions::from_mode(metadata.mode() | 0o050))?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o7777
    }

    #[test]
    fn a_folder_has_one_arbiter_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("new/folder");
        let first = Folder::take(&path, None).unwrap();
        let _listener = first.listen(None).unwrap();
        assert_eq!((mode(&path), mode(&path.join("arbiter.sock"))), (0o700, 0o600));
        assert!(matches!(Folder::take(&path, None), Err(Error::AlreadyRunning(_))));
        assert!(path.join("arbiter.sock").exists(), "the refused arbiter removed the socket");
        drop(first);
        assert!(!path.join("arbiter.sock").exists());
        assert!(Folder::take(&path, None).is_ok());
    }

    #[test]
    fn what_a_killed_arbiter_left_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        for name in ["arbiter.sock", "arbiter.new", "arbiter.lock"] {
            fs::write(root.path().join(name), "").unwrap();
        }
        let folder = Folder::take(root.path(), None).unwrap();
        let listener = folder.listen(None).unwrap();
        let _peer = UnixStream::connect(socket_in(&folder.folder)).unwrap();
        assert!(listener.accept().is_ok());
    }

    #[test]
    fn a_group_may_enter_the_folder_and_use_the_socket() {
        let (root, group) = (tempfile::tempdir().unwrap(), Some(rustix::process::getegid().as_raw()));
        let path = root.path().join("folder");
        let folder = Folder::take(&path, group).unwrap();
        folder.listen(group).unwrap();
        assert_eq!((mode(&path) & 0o777, mode(&path.join("arbiter.sock"))), (0o750, 0o660));
    }

    #[test]
    fn a_folder_that_anybody_can_write_must_be_sticky() {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(Folder::take(root.path(), None).is_err_and(|error| error.to_string().contains("anybody can write")));
        fs::set_permissions(root.path(), Permissions::from_mode(0o1777)).unwrap();
        assert!(Folder::take(root.path(), None).is_ok());
    }

    #[test]
    fn a_link_in_place_of_the_lock_is_not_followed() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("target", root.path().join("arbiter.lock")).unwrap();
        assert!(matches!(Folder::take(root.path(), None), Err(Error::Folder(..))));
        assert!(!root.path().join("target").exists());
    }
}
