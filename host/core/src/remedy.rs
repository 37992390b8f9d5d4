//! What to tell a user whose file could not be written.

use std::io::{Error, ErrorKind};

/// For a file that the user named.
pub fn for_output(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::AlreadyExists => "move that file away, or choose another path",
        _ => for_write(error, "give a path in a folder that you can write"),
    }
}

/// `otherwise` is for every cause but a lack of room.
pub fn for_write(error: &Error, otherwise: &'static str) -> &'static str {
    match error.kind() {
        ErrorKind::FileTooLarge => "raise the limit on a file's size (`ulimit -f`)",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on its disk",
        _ => otherwise,
    }
}
