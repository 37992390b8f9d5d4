//! `cuGetProcAddress`. One name stands for several signatures, so the hook is chosen by the pointer that the driver
//! returned.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

use cugate_core::text;
use cugate_cuda::{SUCCESS, Status};

use super::symbol::{Symbol, Table};
use crate::graphs::table as graphs;
use crate::process::say::say;

/// Older versions take 32-bit pointers, and nothing that runs today uses them.
const OLDEST: c_int = 3020;

/// The name that the resolvers know a symbol by.
fn family(symbol: &Symbol) -> &[u8] {
    symbol.name.to_bytes().split(|byte| *byte == b'_').next().unwrap_or_default()
}

/// The name under which the driver's own file exports a function. Nsight Compute makes `dlsym` give its wrappers in
/// place of these, while the resolvers still give the driver's.
fn exported_name(function: *mut c_void) -> Option<&'static CStr> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address. Where it names a symbol it names the file too, and the driver stays loaded.
    unsafe {
        libc::dladdr(function, info.as_mut_ptr());
        let info = Some(info.assume_init()).filter(|info| info.dli_saddr == function && !info.dli_sname.is_null())?;
        let file = CStr::from_ptr(info.dli_fname).to_bytes().rsplit(|byte| *byte == b'/').next()?;
        file.starts_with(b"libcuda.so").then(|| CStr::from_ptr(info.dli_sname))
    }
}

/// # Safety
/// The arguments are the resolver's.
pub unsafe fn resolve(
    table: &Table,
    name: *const c_char,
    found: *mut *mut c_void,
    version: c_int,
    call: &dyn Fn() -> Status,
) -> Status {
    let status = call();
    if status != SUCCESS || name.is_null() || found.is_null() {
        return status;
    }
    // SAFETY: the driver has just read the one and written the other.
    let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found) };
    let mut variants = table.symbols.iter().copied().filter(|symbol| family(symbol) == name.to_bytes()).peekable();
    if found.is_null() {
        return status;
    } else if variants.peek().is_none() {
        beware_of(name);
        return status;
    }
    let address = Some(*found as usize);
    let is_it = |symbol: &&Symbol| [symbol.in_library(), symbol.next(), Some(symbol.hook as usize)].contains(&address);
    match variants.find(is_it).or_else(|| table.find(exported_name(*found)?)) {
        Some(symbol) => *found = symbol.hook.cast_mut().cast(),
        None if version >= OLDEST => {
            report_unknown(name, version);
            beware_of(name);
        }
        None => {}
    }
    status
}

pub fn may_change_executables(name: &CStr) -> bool {
    let starts = |prefix: &str| name.to_bytes().starts_with(prefix.as_bytes());
    starts("cuGraphExec") && !starts("cuGraphExecGet") || starts("cuGraphNodeSetEnabled")
}

/// The application has a function that we do not hook. If that can change an executable, a twin would miss the change.
pub fn beware_of(name: &CStr) {
    if may_change_executables(name) && graphs::distrust() {
        let name = text::line(&name.to_string_lossy());
        say(format_args!("this release cannot follow {name}, so graphs get no gates; look for a newer cugate"));
    }
}

fn report_unknown(name: &CStr, version: c_int) {
    static REPORTED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let name = text::line(&name.to_string_lossy());
    let Ok(mut reported) = REPORTED.try_lock() else { return };
    if !reported.contains(&name) {
        say(format_args!(
            "{name} at CUDA version {version} is a variant that this release does not know; \
             calls to it pass through unscheduled, so look for a newer cugate"
        ));
        reported.push(name);
    }
}
