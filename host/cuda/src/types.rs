//! The driver's types and constants, as `cuda.h` lays them out.

use std::ffi::{c_int, c_uint};
use std::mem::MaybeUninit;

/// `CUresult`.
pub type Status = c_int;
pub const SUCCESS: Status = 0;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const NOT_INITIALIZED: Status = 3;
pub const NOT_FOUND: Status = 500;
pub const NOT_READY: Status = 600;
pub const NOT_SUPPORTED: Status = 801;

/// Handles are pointers that only the driver follows, so we keep them as integers.
pub type Handle = usize;
pub type DevicePointer = u64;
/// `CUdevice`.
pub type Ordinal = c_int;

pub const STREAM_LEGACY: Handle = 1;
pub const STREAM_PER_THREAD: Handle = 2;

pub const CONTEXT_SYNC_MEMOPS: c_uint = 0x80;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const EVENT_TIMED: c_uint = 0;
pub const EVENT_UNTIMED: c_uint = 2;
pub const CAPTURE_MODE_RELAXED: c_int = 2;
pub const HOST_REGISTER_DEVICE_MAP: c_uint = 2;
pub const WAIT_VALUE_AT_LEAST: c_uint = 0;

/// `CUdevice_attribute`.
pub mod device_attribute {
    pub const MULTIPROCESSORS: i32 = 16;
    pub const THREADS_PER_MULTIPROCESSOR: i32 = 39;
    pub const SHARED_MEMORY_PER_MULTIPROCESSOR: i32 = 81;
    pub const REGISTERS_PER_MULTIPROCESSOR: i32 = 82;
    pub const BLOCKS_PER_MULTIPROCESSOR: i32 = 106;
    pub const MPS_ENABLED: i32 = 133;
    pub const HOST_NUMA_ID: i32 = 134;
}

/// `CUfunction_attribute`.
pub mod function_attribute {
    pub const STATIC_SHARED_MEMORY: i32 = 1;
    pub const LOCAL_MEMORY: i32 = 3;
    pub const REGISTERS: i32 = 4;
}

/// A pointer that only the driver follows.
pub type Opaque = *mut std::ffi::c_void;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_memory: c_uint,
    pub stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: c_uint,
}

/// `CUlaunchAttribute`.
#[repr(C)]
struct LaunchAttribute {
    id: c_int,
    padding: MaybeUninit<c_int>,
    value: MaybeUninit<[u64; 8]>,
}

impl LaunchConfig {
    /// Whether it is a programmatic dependent launch, which may start before its predecessor ends.
    ///
    /// # Safety
    /// Its attributes are null, or as many as it says.
    #[inline]
    pub unsafe fn is_chained(&self) -> bool {
        const PROGRAMMATIC_STREAM_SERIALIZATION: c_int = 6;
        // SAFETY: passed on to the caller. The value of that attribute is an integer.
        let allows = |index| unsafe {
            let attribute = &*self.attributes.add(index);
            attribute.id == PROGRAMMATIC_STREAM_SERIALIZATION && *attribute.value.as_ptr().cast::<c_int>() != 0
        };
        !self.attributes.is_null() && (0..self.attribute_count as usize).any(allows)
    }
}
