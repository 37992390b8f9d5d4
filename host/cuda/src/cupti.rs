//! The part of CUPTI's activity API that `--cupti` uses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use libloading::Library;

use crate::types::*;

/// Tried in turn. A framework that ships CUPTI has usually loaded one of these already.
const LIBRARIES: [&str; 5] = [
    "libcupti.so.13",
    "libcupti.so.12",
    "libcupti.so",
    "/usr/local/cuda/lib64/libcupti.so",
    "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
];

const COPY: u32 = 1;
const MEMSET: u32 = 2;
const DRIVER_CALL: u32 = 4;
const RUNTIME_CALL: u32 = 5;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const RUNTIME_DOMAIN: u32 = 2;
const FLUSH_PERIOD_MILLISECONDS: u32 = 100;

pub type BufferRequested = unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize);
pub type BufferCompleted =
    unsafe extern "C" fn(context: Handle, stream: u32, buffer: *mut u8, size: usize, used: usize);
type Callback = extern "C" fn(*mut c_void, u32, u32, *const c_void);

table! {
    /// CUPTI. A function that this version lacks gives `NOT_FOUND`.
    Cupti;
    subscribe = "cuptiSubscribe"(subscriber: &mut Handle, callback: Callback, data: *mut c_void);
    unsubscribe = "cuptiUnsubscribe"(subscriber: Handle);
    register = "cuptiActivityRegisterCallbacks"(requested: BufferRequested, completed: BufferCompleted);
    enable = "cuptiActivityEnable"(kind: u32);
    flush_period = "cuptiActivityFlushPeriod"(milliseconds: u32);
    flush_all = "cuptiActivityFlushAll"(forced: u32);
    next_record = "cuptiActivityGetNextRecord"(buffer: *mut u8, used: usize, record: &mut *const u8);
    timestamp = "cuptiGetTimestamp"(nanoseconds: &mut u64);
    device_id = "cuptiGetDeviceId"(context: Handle, id: &mut u32);
    stream_id = "cuptiGetStreamIdEx"(context: Handle, stream: Handle, per_thread: u8, id: &mut u32);
    callback_name = "cuptiGetCallbackName"(domain: u32, id: u32, name: &mut *const c_char);
}

/// Where work ran, by CUPTI's ids.
#[derive(Clone, Copy)]
pub struct Place {
    pub device: u32,
    pub stream: u32,
}

pub enum Activity<'a> {
    RuntimeCall { name: &'a CStr },
    DriverCall,
    Kernel { place: Place, name: &'a CStr, grid: [u32; 3], block: [u32; 3], shared_memory: u32, registers: u16 },
    Copy { place: Place, bytes: u64 },
    Memset { place: Place, bytes: u64 },
}

/// Times are on CUPTI's clock. Work has the correlation of the call that launched it, whose record comes later.
pub struct Timed<'a> {
    pub start: u64,
    pub end: u64,
    pub correlation: u32,
    pub activity: Activity<'a>,
}

impl Cupti {
    pub fn load() -> Option<Self> {
        // SAFETY: CUPTI's initialisers are meant to run in any CUDA program.
        LIBRARIES.iter().find_map(|name| unsafe { Library::new(*name) }.ok()).map(|library| Self::new(library.into()))
    }

    /// Starts recording unless another tool holds CUPTI. We do not keep the one subscription, so a
    /// profiler that starts later still works.
    ///
    /// # Safety
    /// The callbacks must hand out and take back buffers as CUPTI requires.
    pub unsafe fn record(&self, requested: BufferRequested, completed: BufferCompleted) -> Result<(), c_int> {
        extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
        let check = |status| if status == SUCCESS { Ok(()) } else { Err(status) };
        let mut subscriber = 0;
        // SAFETY: the subscriber is ours, and the caller answers for the callbacks.
        unsafe {
            check(self.subscribe(&mut subscriber, ignore, ptr::null_mut()))?;
            check(self.unsubscribe(subscriber))?;
            check(self.register(requested, completed))?;
            self.flush_period(FLUSH_PERIOD_MILLISECONDS);
            [KERNEL, COPY, PEER_COPY, MEMSET, RUNTIME_CALL, DRIVER_CALL]
                .into_iter()
                .try_for_each(|kind| check(self.enable(kind)))
        }
    }

    /// # Safety
    /// The buffer must be one that CUPTI has completed, and outlive the iterator.
    pub unsafe fn activities(&self, buffer: *mut u8, used: usize) -> impl Iterator<Item = Timed<'_>> {
        let mut record = ptr::null();
        let records = std::iter::from_fn(move || {
            // SAFETY: passed on to the caller.
            (unsafe { self.next_record(buffer, used, &mut record) } == SUCCESS).then_some(record)
        });
        // SAFETY: CUPTI has just found the record.
        records.filter_map(|record| unsafe { self.decode(record) })
    }

    /// Each version of a record adds fields at the end, so these offsets hold from CUDA 11 to 13.
    unsafe fn decode(&self, record: *const u8) -> Option<Timed<'_>> {
        /// # Safety
        /// The record has a `T` at this offset.
        unsafe fn at<T>(record: *const u8, offset: usize) -> T {
            // SAFETY: passed on to the caller.
            unsafe { record.add(offset).cast::<T>().read_unaligned() }
        }
        // SAFETY: the offsets are those of `cupti_activity.h` for each kind, and names are terminated.
        unsafe {
            let text = |name: *const c_char| if name.is_null() { c"unknown" } else { CStr::from_ptr(name) };
            let place = |offset| Place { device: at(record, offset), stream: at(record, offset + 8) };
            let (times, correlation, activity) = match at(record, 0) {
                RUNTIME_CALL => {
                    let mut name = ptr::null();
                    self.callback_name(RUNTIME_DOMAIN, at(record, 4), &mut name);
                    (8, 32, Activity::RuntimeCall { name: text(name) })
                }
                DRIVER_CALL => (8, 32, Activity::DriverCall),
                KERNEL => {
                    let (place, name, registers) = (place(40), text(at(record, 104)), at(record, 6));
                    let shared_memory = at::<u32>(record, 76).saturating_add(at(record, 80));
                    let (grid, block) = (at(record, 52), at(record, 64));
                    (16, 92, Activity::Kernel { place, name, grid, block, shared_memory, registers })
                }
                COPY => (16, 44, Activity::Copy { place: place(32), bytes: at(record, 8) }),
                PEER_COPY => (16, 60, Activity::Copy { place: place(32), bytes: at(record, 8) }),
                MEMSET => (16, 44, Activity::Memset { place: place(32), bytes: at(record, 8) }),
                _ => return None,
            };
            Some(Timed {
                start: at(record, times),
                end: at(record, times + 8),
                correlation: at(record, correlation),
                activity,
            })
        }
    }
}
