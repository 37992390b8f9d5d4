//! A simulated `libnvidia-ml.so.1`: the simulated GPUs, their memory and its users. See docs/simulated-gpu.md.
#![allow(non_snake_case)]

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use cugate_sim_card::{self as card, users};

type Result<T = ()> = std::result::Result<T, i32>;
/// An output, which may be null.
type Out<'a, T> = Option<&'a mut T>;

const UNINITIALIZED: i32 = 1;
const INVALID_ARGUMENT: i32 = 2;
const NOT_FOUND: i32 = 6;
const INSUFFICIENT_SIZE: i32 = 7;
const VERSION_MISMATCH: i32 = 25;

/// A device's handle is its index above this, plus the second for its MIG instance.
const HANDLES: usize = 0x5d00_0000_0000;
const INSTANCE: usize = 1 << 8;

static STARTS: AtomicU32 = AtomicU32::new(0);

#[repr(C)]
struct MemoryV2 {
    version: u32,
    /// Total, reserved, free and used.
    bytes: [u64; 4],
}

#[repr(C)]
struct Attributes {
    /// Of multiprocessors and engines, which are not simulated.
    counts: [u32; 8],
    mebibytes: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    pid: u32,
    bytes: u64,
    instances: [u32; 2],
}

fn count() -> Result<usize> {
    card::count().filter(|_| STARTS.load(SeqCst) > 0).ok_or(UNINITIALIZED)
}

fn index(device: usize) -> Result<usize> {
    let index = device.wrapping_sub(HANDLES) & !INSTANCE;
    if index < count()? { Ok(index) } else { Err(INVALID_ARGUMENT) }
}

fn set<T>(out: Out<'_, T>, value: T) -> Result {
    out.map(|out| *out = value).ok_or(INVALID_ARGUMENT)
}

/// # Safety
/// `out` is null, or has room for `capacity` of them.
unsafe fn set_list<T: Copy>(out: *mut T, capacity: u32, values: &[T]) -> Result {
    (values.len() <= capacity as usize).then_some(()).ok_or(INSUFFICIENT_SIZE)?;
    if !values.is_empty() {
        // SAFETY: passed on to the caller.
        unsafe {
            std::ptr::NonNull::new(out).ok_or(INVALID_ARGUMENT)?.as_ptr().copy_from(values.as_ptr(), values.len())
        };
    }
    Ok(())
}

/// Total, free and used.
fn memory(device: usize) -> Result<[u64; 3]> {
    let total = card::memory().ok_or(INVALID_ARGUMENT)?;
    let used = users::total(index(device)?).min(total);
    Ok([total, total - used, used])
}

/// Exports each body under all of its names. The pointers are as `nvml.h` requires.
macro_rules! api {
    ($(fn $($name:ident),+ : $parameters:tt $body:block)+) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> i32 {
            // The name keeps the compiler from folding twins into one address.
            let run = |_: &str| -> Result { $body };
            run(std::hint::black_box(stringify!($name))).err().unwrap_or(0)
        }
    )+)+};
}

api! {
    fn nvmlInit, nvmlInit_v2, nvmlInitWithFlags: () {
        STARTS.fetch_add(1, SeqCst);
        Ok(())
    }
    fn nvmlShutdown: () { STARTS.try_update(SeqCst, SeqCst, |starts| starts.checked_sub(1)).map(drop).or(Err(UNINITIALIZED)) }
    fn nvmlDeviceGetCount, nvmlDeviceGetCount_v2: (out: Out<'_, u32>) { set(out, count()? as u32) }
    fn nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2: (wanted: u32, out: Out<'_, usize>) {
        set(out, HANDLES + Some(wanted as usize).filter(|wanted| *wanted < INSTANCE).map_or(Err(INVALID_ARGUMENT), |wanted| index(HANDLES + wanted))?)
    }
    fn nvmlDeviceGetHandleByUUID: (uuid: Option<&c_char>, out: Out<'_, usize>) {
        // SAFETY: it is a C string.
        let uuid = unsafe { CStr::from_ptr(uuid.ok_or(INVALID_ARGUMENT)?) }.to_string_lossy();
        let instance = uuid.starts_with("MIG-");
        let found = (0..count()?).find(|&index| card::uuid_text(index, instance) == uuid).ok_or(NOT_FOUND)?;
        set(out, HANDLES + found + if instance { INSTANCE } else { 0 })
    }
    fn nvmlDeviceGetIndex: (device: usize, out: Out<'_, u32>) { set(out, index(device)? as u32) }
    fn nvmlDeviceGetUUID: (device: usize, out: *mut u8, capacity: u32) {
        // SAFETY: the caller gives the capacity.
        unsafe { set_list(out, capacity, (card::uuid_text(index(device)?, device & INSTANCE != 0) + "\0").as_bytes()) }
    }
    fn nvmlDeviceGetName: (device: usize, out: *mut u8, capacity: u32) {
        index(device)?;
        // SAFETY: the caller gives the capacity.
        unsafe { set_list(out, capacity, format!("{}\0", card::NAME).as_bytes()) }
    }
    fn nvmlDeviceGetMemoryInfo: (device: usize, out: Out<'_, [u64; 3]>) { set(out, memory(device)?) }
    fn nvmlDeviceGetMemoryInfo_v2: (device: usize, out: Out<'_, MemoryV2>) {
        let ([total, free, used], out) = (memory(device)?, out.ok_or(INVALID_ARGUMENT)?);
        (out.version == size_of::<MemoryV2>() as u32 | 2 << 24).then(|| out.bytes = [total, 0, free, used]).ok_or(VERSION_MISMATCH)
    }
    fn nvmlDeviceGetAttributes_v2: (device: usize, out: Out<'_, Attributes>) {
        set(out, Attributes { counts: [0; 8], mebibytes: memory(device)?[0] >> 20 })
    }
    fn nvmlDeviceGetConfComputeProtectedMemoryUsage: (device: usize, out: Out<'_, [u64; 3]>) { set(out, memory(device)?) }
    fn nvmlDeviceGetConfComputeMemSizeInfo: (device: usize, out: Out<'_, [u64; 2]>) { set(out, [memory(device)?[0] >> 10, 0]) }
    fn nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3:
        (device: usize, count: Out<'_, u32>, out: *mut Process) {
        let shown = card::number("CUGATE_SIM_LISTED", 0..=1, 1) == Some(1);
        let entry = |(pid, used): (Option<u32>, users::Use)| Some(Process { pid: pid?, bytes: used.listed?, instances: [u32::MAX; 2] });
        let list: Vec<_> = users::all(index(device)?).into_iter().filter_map(entry).filter(|_| shown).collect();
        let capacity = std::mem::replace(count.ok_or(INVALID_ARGUMENT)?, list.len() as u32);
        // SAFETY: the caller gives the capacity.
        unsafe { set_list(out, capacity, &list) }
    }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(status: i32) -> *const c_char {
    let text = match status {
        0 => c"Success",
        UNINITIALIZED => c"Uninitialized",
        INVALID_ARGUMENT => c"Invalid Argument",
        NOT_FOUND => c"Not Found",
        INSUFFICIENT_SIZE => c"Insufficient Size",
        VERSION_MISMATCH => c"Argument Version Mismatch",
        _ => c"Unknown Error",
    };
    text.as_ptr()
}
