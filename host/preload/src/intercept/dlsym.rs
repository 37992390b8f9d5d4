//! The `dlsym` hook. glibc answers `RTLD_NEXT` and `RTLD_DEFAULT` by the caller's address, so
//! whatever is not ours to answer is passed on with a jump, leaving that address on the stack.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::symbol::Symbol;
use crate::guard::{Inside, shield};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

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

/// Takes no lock and allocates nothing, because allocators call `dlsym` while they start.
fn function(cell: &AtomicUsize, find: impl FnOnce() -> *mut c_void) -> Dlsym {
    if cell.load(Relaxed) == 0 {
        cell.store(find() as usize, Relaxed);
    }
    // SAFETY: both callers find a `dlsym`, of which glibc's always exists.
    unsafe { std::mem::transmute::<usize, Dlsym>(cell.load(Relaxed)) }
}

fn glibc() -> Dlsym {
    static GLIBC: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: both strings are terminated. Every x86-64 glibc has this version of the symbol.
    function(&GLIBC, || unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) })
}

/// Another interposer's, if one is loaded after us.
fn next() -> Dlsym {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    function(&NEXT, || look_after_us(c"dlsym"))
}

/// On failure, `dlerror` has the message.
fn look_after_us(name: &CStr) -> *mut c_void {
    // SAFETY: the name is terminated. `black_box` keeps this a call, so that glibc sees our address.
    std::hint::black_box(unsafe { glibc()(libc::RTLD_NEXT, name.as_ptr()) })
}

/// The next definition of a name in the global scope.
pub fn after_us(name: &CStr) -> Option<usize> {
    let address = look_after_us(name) as usize;
    // SAFETY: clears this thread's error, which is ours and not the application's.
    unsafe { libc::dlerror() };
    (address != 0).then_some(address)
}

unsafe extern "C" fn decide(handle: *mut c_void, name: *const c_char) -> Outcome {
    let next = next();
    // SAFETY: `dlsym` takes a terminated string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let symbol = name.filter(|name| name.to_bytes().starts_with(b"cu")).and_then(Symbol::named);
    let answer = symbol.and_then(|symbol| {
        let _inside = Inside::enter()?;
        shield(|| answer(next, handle, symbol))?
    });
    match answer {
        Some(answer) => Outcome { answer, jump: 0 },
        None => Outcome { answer: std::ptr::null_mut(), jump: next as usize },
    }
}

fn answer(next: Dlsym, handle: *mut c_void, symbol: &Symbol) -> Option<*mut c_void> {
    let (in_driver, hook) = (symbol.in_driver(), symbol.hook.cast_mut().cast());
    let by_caller = handle == libc::RTLD_DEFAULT || handle == libc::RTLD_NEXT;
    // SAFETY: these are the application's own arguments, and a real handle does not depend on the caller.
    let found = if by_caller { hook } else { unsafe { next(handle, symbol.name.as_ptr()) } };
    match in_driver {
        Some(address) => (address == found as usize).then_some(hook),
        // Our export must not pass for a driver, or a function of one, that is not there.
        // A library after us that has the name may be the one asking for the next, so glibc answers then.
        None => (found == hook)
            .then(|| look_after_us(symbol.name))
            .filter(|later| later.is_null() || handle != libc::RTLD_NEXT),
    }
}
