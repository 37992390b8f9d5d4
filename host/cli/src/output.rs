//! A file that the user named for a command's output. It never replaces a file of another kind.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use cugate_core::{remedy, text};
use rustix::fs::{FallocateFlags, fallocate};

/// How much of an existing file is read to tell its kind.
const HEAD: u64 = 64 << 10;
/// These lead to a file that is open already, and may have other output in it.
const STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

pub struct Kind {
    pub name: &'static str,
    /// Whether a file that starts with these bytes is one.
    pub matches: fn(&[u8]) -> bool,
}

pub const POLICY: Kind = Kind { name: "policy", matches: |head| head.starts_with(b"\0asm") };

impl Kind {
    /// Puts these bytes in place of an earlier output in one step, so that a reader finds the old or the new.
    pub fn replace(&'static self, path: &Path, bytes: &[u8]) -> Result<()> {
        if is_stream(path) || path.metadata().is_ok_and(|file| !file.is_file()) {
            return Output::open(path, self)?.write(bytes);
        }
        self.check(path)?;
        let replace = || -> io::Result<File> {
            let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let folder = target.parent().unwrap_or(&target);
            let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            file.as_file_mut().write_all(bytes)?;
            Ok(file.persist(&target)?)
        };
        replace().map(drop).map_err(|cause| unwritable(self.name, path, &cause))
    }

    /// Passes if there is no such file, or it is empty, a pipe, a terminal or of this kind.
    pub fn check(&self, path: &Path) -> Result<()> {
        let check = || {
            let Ok(metadata) = fs::metadata(path) else { return Ok(()) };
            let mut head = Vec::new();
            if metadata.is_file() && metadata.len() > 0 {
                File::open(path)?.take(HEAD).read_to_end(&mut head)?;
            }
            if metadata.file_type().is_block_device() || !head.is_empty() && !(self.matches)(&head) {
                let cause = format!("the file exists and is not a {}", self.name);
                return Err(io::Error::new(ErrorKind::AlreadyExists, cause));
            }
            Ok(())
        };
        check().map_err(|cause| unwritable(self.name, path, &cause))
    }
}

fn is_stream(path: &Path) -> bool {
    STREAMS.iter().any(|stream| path.starts_with(stream))
}

pub fn unwritable(what: &str, path: &Path, cause: &io::Error) -> anyhow::Error {
    anyhow!("cannot write the {what} {}: {cause}; {}", text::path(path), remedy::for_output(cause))
}

/// Writes a line to standard output. A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub struct Output {
    file: File,
    kind: &'static Kind,
    path: PathBuf,
    /// Whether all of the file is ours to replace.
    is_own: bool,
}

impl Output {
    /// An earlier output stays until [`Self::clear`] or [`Self::write`].
    pub fn open(path: &Path, kind: &'static Kind) -> Result<Self> {
        let is_stream = is_stream(path);
        if !is_stream {
            kind.check(path)?;
        }
        let open = || {
            let file = File::options().create(true).append(true).open(path)?;
            let is_own = !is_stream && file.metadata()?.is_file();
            Ok(Self { file, kind, path: path.into(), is_own })
        };
        open().map_err(|cause| unwritable(kind.name, path, &cause))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        identity(fs::metadata(path)).is_some_and(|there| Some(there) == identity(self.file.metadata()))
    }

    /// Empties it, and sets aside this much of its disk if it can, for a write that comes when the disk may be full.
    pub fn clear(&self, room: u64) -> Result<()> {
        if self.is_own {
            self.file.set_len(0).map_err(|cause| unwritable(self.kind.name, &self.path, &cause))?;
            let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, 0, room);
        }
        Ok(())
    }

    /// After a failure the file is empty, so that no part passes for the whole.
    pub fn write(mut self, content: impl AsRef<[u8]>) -> Result<()> {
        // Truncating an empty file would give up the room that it has.
        if self.is_own && self.file.metadata().is_ok_and(|file| file.len() > 0) {
            // Somebody may have written it since it was opened.
            self.kind.check(&self.path)?;
            self.clear(0)?;
        }
        self.file.write_all(content.as_ref()).map_err(|cause| {
            let _ = self.clear(0);
            unwritable(self.kind.name, &self.path, &cause)
        })
    }
}
