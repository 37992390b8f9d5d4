//! Start-up, error names and the resolver.

use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use cugate_quiet::say;
use cugate_sim_card as card;

use super::*;
use crate::driver::Driver;
use crate::engine::{Gpu, clock};
use crate::entry::{DRIVER, FORKED};
use crate::lease::Lease;
use crate::usage::Usage;

const VERSION: i32 = 13050;

pub(super) fn number(variable: &str, range: RangeInclusive<i32>, fallback: i32) -> Result<i32> {
    card::number(variable, range, fallback).ok_or(INVALID_VALUE)
}

pub(super) fn version() -> Result<i32> {
    number("CUGATE_SIM_VERSION", 11030..=VERSION, VERSION)
}

pub(super) fn under_mps() -> Result<bool> {
    Ok(number("CUGATE_SIM_MPS", 0..=1, 0)? == 1)
}

/// `CUDA_VISIBLE_DEVICES` lists indexes or prefixes of UUIDs, and ends at the first that is invalid.
fn visible(count: usize) -> Result<Vec<usize>> {
    let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") else { return Ok((0..count).collect()) };
    let by_uuid = |prefix: &str| {
        let mut matches = (0..count).filter(|&index| card::uuid_text(index, false).starts_with(prefix));
        matches.next().filter(|_| prefix.starts_with("GPU-") && matches.next().is_none())
    };
    let find = |entry: &str| entry.parse().ok().filter(|&index| index < count).or_else(|| by_uuid(entry));
    let chosen: Vec<_> = list.split(',').map(str::trim).map_while(find).collect();
    ensure(!(0..chosen.len()).any(|i| chosen[..i].contains(&chosen[i])), INVALID_DEVICE)?;
    Ok(chosen)
}

fn open_gpu(index: usize) -> Result<Gpu> {
    // Under MPS processes take no turns.
    let folder = if under_mps()? { None } else { card::folder() };
    let lease = Lease::open(folder.as_deref(), index, clock()).or_else(|error| {
        let folder = folder.unwrap_or_default();
        say(format_args!("this simulated GPU is not shared: {folder:?}: {error}; set CUGATE_DIR to a writable folder"));
        Lease::open(None, index, clock())
    });
    let usage = Usage::new(index, card::memory().ok_or(INVALID_VALUE)?, number("CUGATE_SIM_OVERHEAD", 0..=1, 0)? == 1);
    Ok(Gpu::new(index, lease.map_err(|_| OPERATING_SYSTEM)?, usage))
}

/// The real driver may fork to run a helper program.
fn fork_and_reap() {
    // SAFETY: the child only exits, and the parent only waits for it.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            -1 => {}
            child => _ = libc::waitpid(child, std::ptr::null_mut(), 0),
        }
    }
}

fn start() -> Result<Mutex<Driver>> {
    extern "C" fn forked() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    if number("CUGATE_SIM_FORK", 0..=1, 0)? == 1 {
        fork_and_reap();
    }
    let indexes = visible(card::count().ok_or(INVALID_VALUE)?)?;
    ensure(!indexes.is_empty(), NO_DEVICE)?;
    Ok(Mutex::new(Driver::new(indexes.into_iter().map(open_gpu).collect::<Result<_>>()?)))
}

/// Splits an exported name into the name that the resolver is asked for, and whether it is per-thread.
fn base_name(name: &str) -> (&str, bool) {
    (name.split('_').next().unwrap_or(name), name.contains("_pt"))
}

fn resolve(symbol: In<c_char>, function: Out<*const c_void>, wanted: i32, flags: u64) -> Result<u32> {
    const PER_THREAD: u64 = 2;
    let driver = version()?;
    ensure(wanted <= driver && flags <= PER_THREAD, INVALID_VALUE)?;
    let symbol = symbol.text()?.to_string_lossy();
    let variants = super::EXPORTS.iter().copied().flatten().filter(|&&(name, since, _)| {
        let (base, per_thread) = base_name(name);
        base == symbol && since <= driver && (flags == PER_THREAD || !per_thread)
    });
    let best =
        variants.clone().filter(|export| export.1 <= wanted).max_by_key(|export| (base_name(export.0).1, export.1));
    function.set(best.map_or(std::ptr::null(), |export| export.2))?;
    Ok(match best {
        Some(_) => 0,
        None if variants.count() == 0 => 1,
        None => 2,
    })
}

fn error_text(text: Option<&'static str>, out: Out<*const u8>) -> Result {
    out.set(text.map_or(std::ptr::null(), str::as_ptr))?;
    ensure(text.is_some(), INVALID_VALUE)
}

api! {
    fn cuInit @2000: (flags: u32) { ||
        ensure(flags == 0, INVALID_VALUE)?;
        ensure(!FORKED.load(Relaxed), NOT_INITIALIZED)?;
        DRIVER.get_or_init(start).as_ref().map(drop).map_err(|error| *error)
    }
    fn cuDriverGetVersion @2020: (out: Out<i32>) { || out.set(version()?) }
    fn cuGetErrorName @6000: (code: i32, out: Out<*const u8>) { || error_text(describe(code).map(|both| both.0), out) }
    fn cuGetErrorString @6000: (code: i32, out: Out<*const u8>) { || error_text(describe(code).map(|both| both.1), out) }
    fn cuGetProcAddress @11030: (symbol: In<c_char>, out: Out<*const c_void>, version: i32, flags: u64) { ||
        ensure(resolve(symbol, out, version, flags)? == 0, NOT_FOUND)
    }
    fn cuGetProcAddress_v2 @12000: (symbol: In<c_char>, out: Out<*const c_void>, version: i32, flags: u64, status: Out<u32>) { ||
        status.set_optional(resolve(symbol, out, version, flags)?)
    }
    // The private tables that the CUDA runtime needs are not simulated.
    fn cuGetExportTable @3000: (_table: usize, _id: usize) { || Err(NOT_SUPPORTED) }
    fn cuProfilerStart @4000, cuProfilerStop @4000: () { |d| d.current().map(drop) }
}
