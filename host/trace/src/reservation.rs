//! Takes a name for a trace or a recording, and loses no earlier one.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cugate_core::text;

/// Which earlier files are set aside.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// Those whose `cugate` was killed.
    Unfinished,
    All,
}

/// The right to start a file, which lasts until it is dropped.
pub struct Reservation {
    pub path: PathBuf,
    /// What the user should be told.
    pub news: Option<String>,
    /// The file, open to read and to append, unless it cannot be opened so.
    pub lock: Option<File>,
}

pub struct FileKind {
    pub name: &'static str,
    /// False for a file of another kind. False too for one without records, so that a crash at every start does not
    /// fill the folder.
    pub is_worth_keeping: fn(&File, Keep) -> io::Result<bool>,
}

impl FileKind {
    /// Sets an earlier file aside. If another `cugate` is still writing that, the new one gets the next free name.
    pub fn reserve(&self, path: &Path, keep: Keep) -> io::Result<Reservation> {
        let (mut path, mut news, name) = (path.to_owned(), None, self.name);
        loop {
            // Starting the file says what is wrong with a path that cannot be opened so.
            let is_file = fs::metadata(&path).ok().is_none_or(|metadata| metadata.is_file());
            let lock = is_file.then(|| File::options().read(true).append(true).create(true).open(&path).ok()).flatten();
            if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
                path = claim_name(&path)?;
                news =
                    Some(format!("another cugate is writing that {name}, so this one goes to {}", text::path(&path)));
            } else if let Some(kept) = self.set_aside(&path, keep)? {
                let why = if keep == Keep::Unfinished { "was unfinished, and " } else { "" };
                news = Some(format!("the earlier {name} {why}is now {}", text::path(kept)));
            } else {
                return Ok(Reservation { path, news, lock });
            }
        }
    }

    /// Moves an earlier file from `trace.json` to `trace.1.json`, or the first such name that is free, and gives that.
    pub fn set_aside(&self, path: &Path, keep: Keep) -> io::Result<Option<PathBuf>> {
        // Through a link, it is the target that moves.
        let Some(path) = path.canonicalize().ok().filter(|path| path.is_file()) else { return Ok(None) };
        let file = File::open(&path)?;
        let metadata = file.metadata()?;
        if !(self.is_worth_keeping)(&file, keep)? {
            return Ok(None);
        }
        let move_aside = || {
            let kept = claim_name(&path)?;
            fs::rename(&path, &kept).inspect_err(|_| drop(fs::remove_file(&kept))).map(|()| kept)
        };
        let explain =
            |error: io::Error| io::Error::new(error.kind(), format!("cannot move the earlier one aside: {error}"));
        let kept = move_aside().map_err(explain)?;
        // The next one is as private as this one was.
        let _ = File::create_new(&path).and_then(|next| next.set_permissions(metadata.permissions()));
        Ok(Some(kept))
    }
}

fn claim_name(path: &Path) -> io::Result<PathBuf> {
    let mut number = 0u64;
    loop {
        number += 1;
        let name = path.with_extension(number.to_string()).with_added_extension(path.extension().unwrap_or_default());
        match File::create_new(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            claimed => return claimed.map(|_| name),
        }
    }
}
