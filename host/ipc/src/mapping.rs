//! A structure of atomics in a sealed memory file.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstatfs, memfd_create};

/// # Safety
/// The type must consist of atomic integers alone, so that any bytes, changing at any time, are valid.
pub unsafe trait Atomics: Sync {}

pub struct Mapping<T>(MmapRaw, PhantomData<T>);

impl<T: Atomics> Mapping<T> {
    /// Starts out as zeros.
    pub fn create(name: &str) -> io::Result<(Self, File)> {
        let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(size_of::<T>() as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::open(&file)?, file))
    }

    /// Refuses any file whose owner could make an access fault, by truncating it for instance.
    pub fn open(file: &File) -> io::Result<Self> {
        let sealed = fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !sealed || fstatfs(file)?.f_type != libc::TMPFS_MAGIC || file.metadata()?.len() != size_of::<T>() as u64 {
            return Err(io::Error::other("it is not a sealed memory file of the right size"));
        }
        let map = MmapOptions::new().len(size_of::<T>()).map_raw(file)?;
        map.advise(Advice::DontFork)?;
        Ok(Self(map, PhantomData))
    }
}

impl<T: Atomics> Deref for Mapping<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, as long as `T`, and cannot shrink; `Atomics` makes any content valid.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
