//! A sign that a runtime folder has an arbiter, which outlasts the folder: a lock on one byte of its parent.
//!
//! Anybody who can read the parent could forge it, so it is a reason to wait a little, and no more.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::locks;

pub struct Claim {
    parent: File,
    byte: Range<usize>,
}

impl Claim {
    /// Nothing if the parent cannot be read.
    pub fn on(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).ok()?;
        let hash = Sha256::digest(folder.file_name()?.as_encoded_bytes());
        let byte = usize::from_le_bytes(*hash.first_chunk()?) >> 2;
        Some(Self { parent: File::open(folder.parent()?).ok()?, byte: byte..byte + 1 })
    }

    /// It stands until this is dropped.
    pub fn stake(&self) {
        locks::lock(&self.parent, libc::F_OFD_SETLK, libc::F_RDLCK, self.byte.clone());
    }

    pub fn is_anothers(&self) -> bool {
        locks::is_taken(&self.parent, self.byte.clone())
    }
}
