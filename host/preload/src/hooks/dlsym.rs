//! The `dlsym` hook. glibc answers `RTLD_NEXT` and `RTLD_DEFAULT` by the caller's address, so
//! whatever is not ours to answer is passed on with a jump, leaving that address on the stack.

use std::ffi::{CStr, c_char, c_void};

use super::loader::{Dlsym, look_after_us, next};
use super::resolver::{beware_of, may_change_executables};
use super::symbol::{Symbol, Table};
use super::{cuda, nvml};
use crate::process::guard::{Inside, shield};

/// One for each hooked library.
static TABLES: &[&Table] = &[&cuda::TABLE, &nvml::TABLE];

/// Returned in two registers: the function to jump to, or if that is zero, the answer.
#[repr(C)]
struct Outcome {
    answer: *mut c_void,
    jump: usize,
}

/// # Safety
/// As for glibc's.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "push rdi",
        "push rsi",
        "push rax", // Aligns the stack.
        "call {decide}",
        "pop rcx",
        "pop rsi",
        "pop rdi",
        "test rdx, rdx",
        "jz 2f",
        "jmp rdx",
        "2: ret",
        decide = sym decide,
    )
}

unsafe extern "C" fn decide(handle: *mut c_void, name: *const c_char) -> Outcome {
    let next = next();
    // SAFETY: `dlsym` takes a terminated string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let symbol = name.and_then(|name| TABLES.iter().find_map(|table| table.find(name)));
    if let Some(name) = name.filter(|name| symbol.is_none() && may_change_executables(name))
        && let Some(_inside) = Inside::enter()
    {
        shield(|| cuda::TABLE.library.address(name).map(|_| beware_of(name)));
    }
    let answer = symbol.and_then(|symbol| {
        let _inside = Inside::enter()?;
        symbol.library.shield(|| answer(next, handle, symbol))?
    });
    match answer {
        Some(answer) => Outcome { answer, jump: 0 },
        None => Outcome { answer: std::ptr::null_mut(), jump: next as usize },
    }
}

fn answer(next: Dlsym, handle: *mut c_void, symbol: &Symbol) -> Option<*mut c_void> {
    let (in_library, hook) = (symbol.in_library(), symbol.hook.cast_mut().cast());
    let by_caller = handle == libc::RTLD_DEFAULT || handle == libc::RTLD_NEXT;
    // SAFETY: these are the application's own arguments, and a real handle does not depend on the caller.
    let found = if by_caller { hook } else { unsafe { next(handle, symbol.name.as_ptr()) } };
    match in_library {
        Some(address) => (address == found as usize).then_some(hook),
        // Our export must not pass for a library, or a function of one, that is not there.
        // With RTLD_NEXT the caller may itself be the later library that has the name, so glibc must answer.
        None => (found == hook)
            .then(|| look_after_us(symbol.name))
            .filter(|later| later.is_null() || handle != libc::RTLD_NEXT),
    }
}
