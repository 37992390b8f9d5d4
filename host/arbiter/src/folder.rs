//! Owning the runtime folder: its lock and its socket.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown};
use std::os::unix::net::UnixListener;
use std::path::Path;

use cugate_ipc::runtime::socket_in;
use rustix::fs::OFlags;

use crate::Error;

/// Held by the one arbiter of a folder.
pub struct Folder {
    folder: File,
    _lock: File,
}

impl Folder {
    pub fn take(path: &Path, group: Option<u32>) -> Result<Self, Error> {
        let unusable = |cause| Error::Folder(path.into(), cause);
        let folder = open(path, group).map_err(unusable)?;
        // Not the folder itself, which anybody who can read it could keep locked.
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

    /// The socket appears with its permissions already set, in place of any stale one.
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
