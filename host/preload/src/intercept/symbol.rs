//! The hooked symbols, and the functions behind them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cugate_core::text;
use cugate_cuda::{Driver, SUCCESS, Status};

use super::{dlsym, table};
use crate::guard;

/// The driver, once the application has loaded it. Call from inside our code.
pub fn driver() -> Option<&'static Driver> {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    if DRIVER.get().is_none() {
        // Not `get_or_init`: nobody may wait for a thread that is waiting for the dynamic loader.
        let _ = DRIVER.set(Driver::if_loaded()?);
    }
    DRIVER.get()
}

pub struct Symbol {
    pub name: &'static CStr,
    pub hook: *const (),
    in_driver: AtomicUsize,
    next: AtomicUsize,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Symbol {}

fn cached(cell: &AtomicUsize, find: impl FnOnce() -> Option<usize>) -> Option<usize> {
    match cell.load(Relaxed) {
        0 => find().inspect(|address| cell.store(*address, Relaxed)),
        address => Some(address),
    }
}

impl Symbol {
    pub const fn new(name: &'static CStr, hook: *const ()) -> Self {
        Self { name, hook, in_driver: AtomicUsize::new(0), next: AtomicUsize::new(0) }
    }

    pub fn named(name: &CStr) -> Option<&'static Self> {
        table::SYMBOLS.iter().copied().find(|symbol| symbol.name == name)
    }

    /// The driver's own function.
    pub fn in_driver(&self) -> Option<usize> {
        cached(&self.in_driver, || driver()?.address(self.name))
    }

    /// What the application would have called without us: another preloaded library's, or the driver's.
    pub fn next(&self) -> Option<usize> {
        cached(&self.next, || {
            let in_driver = self.in_driver();
            dlsym::after_us(self.name).or(in_driver)
        })
    }

    /// The name that the resolvers know it by.
    fn family(&self) -> &[u8] {
        self.name.to_bytes().split(|byte| *byte == b'_').next().unwrap_or_default()
    }
}

/// Around both resolvers. One name stands for several signatures, so the hook is chosen by the pointer
/// that the driver returned.
///
/// # Safety
/// The arguments are the resolver's.
pub unsafe fn resolve(
    name: *const c_char,
    found: *mut *mut c_void,
    version: c_int,
    call: &dyn Fn() -> Status,
) -> Status {
    /// Older versions take 32-bit pointers, and nothing that runs today uses them.
    const OLDEST: c_int = 3020;
    let status = call();
    if status != SUCCESS || name.is_null() || found.is_null() {
        return status;
    }
    // SAFETY: the driver has just read the one and written the other.
    let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found) };
    let mut family = table::SYMBOLS.iter().filter(|symbol| symbol.family() == name.to_bytes()).peekable();
    if found.is_null() || family.peek().is_none() {
        return status;
    }
    let address = Some(*found as usize);
    match family.find(|symbol| [symbol.in_driver(), symbol.next(), Some(symbol.hook as usize)].contains(&address)) {
        Some(symbol) => *found = symbol.hook.cast_mut().cast(),
        None if version >= OLDEST => report_unknown(name, version),
        None => {}
    }
    status
}

fn report_unknown(name: &CStr, version: c_int) {
    static REPORTED: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    let name = text::line(&name.to_string_lossy());
    let Ok(mut reported) = REPORTED.try_lock() else { return };
    if !reported.contains(&name) {
        guard::say(format_args!(
            "{name} at CUDA version {version} is a variant that this release does not know; \
             calls to it pass through unscheduled, so look for a newer cugate"
        ));
        reported.push(name);
    }
}
