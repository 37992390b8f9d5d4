//! A hooked library, its hooked symbols, and the functions behind them.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::OUT_OF_MEMORY;
use libloading::os::unix::{self as dl, RTLD_LAZY};

use super::loader;
use crate::process::guard::{shield, shield_alone};
use crate::swap::room;

/// A library whose functions return a status.
pub struct Library {
    soname: &'static str,
    /// What the name of each of its functions starts with.
    prefix: &'static str,
    /// What a hook returns while the library is not loaded.
    pub absent: c_int,
    /// Its hooks work in a forked child too.
    needs_no_session: bool,
    loaded: OnceLock<dl::Library>,
}

impl Library {
    pub const fn new(soname: &'static str, prefix: &'static str, absent: c_int) -> Self {
        Self { soname, prefix, absent, needs_no_session: false, loaded: OnceLock::new() }
    }

    pub const fn needing_no_session(mut self) -> Self {
        self.needs_no_session = true;
        self
    }

    /// Runs our code for it. Gives nothing if that panics, or we are bypassed.
    #[inline]
    pub fn shield<T>(&self, body: impl FnOnce() -> T) -> Option<T> {
        if self.needs_no_session { shield_alone(body) } else { shield(body) }
    }

    /// The address of a function, once the application has loaded the library. It then stays loaded.
    pub fn address(&self, name: &CStr) -> Option<usize> {
        if self.loaded.get().is_none() {
            // SAFETY: with RTLD_NOLOAD no initialiser runs.
            let library = unsafe { dl::Library::open(Some(self.soname), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
            // Not `get_or_init`: nobody may wait for a thread that is waiting for the dynamic loader.
            let _ = self.loaded.set(library);
        }
        // SAFETY: the address is only compared, or called by a hook of the same name.
        unsafe { self.loaded.get()?.get::<*const c_void>(name) }.ok().map(|address| *address as usize)
    }
}

/// The hooks of one library.
pub struct Table {
    pub library: &'static Library,
    pub symbols: &'static [&'static Symbol],
}

impl Table {
    pub fn find(&self, name: &CStr) -> Option<&'static Symbol> {
        let is_ours = name.to_bytes().starts_with(self.library.prefix.as_bytes());
        is_ours.then(|| self.symbols.iter().copied().find(|symbol| symbol.name == name))?
    }
}

pub struct Symbol {
    pub name: &'static CStr,
    pub hook: *const (),
    pub library: &'static Library,
    in_library: AtomicUsize,
    next: AtomicUsize,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Symbol {}

#[cold]
fn fill(cell: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
    find().inspect(|address| cell.store(*address, Relaxed))
}

#[inline]
fn cached(cell: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
    Some(cell.load(Relaxed)).filter(|address| *address != 0).or_else(|| fill(cell, find))
}

impl Symbol {
    pub const fn new(library: &'static Library, name: &'static CStr, hook: *const ()) -> Self {
        Self { name, hook, library, in_library: AtomicUsize::new(0), next: AtomicUsize::new(0) }
    }

    /// The library's own function. Call from inside our code.
    pub fn in_library(&self) -> Option<usize> {
        cached(&self.in_library, || self.library.address(self.name))
    }

    /// What the application would have called without us: another preloaded library's, or the library's own.
    #[inline]
    pub fn next(&self) -> Option<usize> {
        cached(&self.next, || {
            let in_library = self.in_library();
            loader::after_us(self.name).or(in_library)
        })
    }
}

/// One call of a hook. Whatever its logic does, the library's function is called again only if it lacked memory.
#[derive(Default)]
pub struct Forwarding {
    result: Cell<Option<c_int>>,
    was_short: Cell<bool>,
}

impl Forwarding {
    #[inline]
    pub fn once(&self, function: impl FnOnce() -> c_int) -> c_int {
        let status = self.result.get().unwrap_or_else(function);
        if status == OUT_OF_MEMORY {
            self.was_short.set(true);
            room::note_shortage();
        } else {
            self.result.set(Some(status));
        }
        status
    }

    /// A shortage that this call has noted is nothing to the thread's next.
    #[inline]
    pub fn end(&self, status: c_int) -> c_int {
        if status == OUT_OF_MEMORY || self.was_short.get() {
            room::take_shortage();
        }
        status
    }
}
