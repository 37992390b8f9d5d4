//! The part of NVML that cugate calls or hooks, as `nvml.h` lays it out.

use std::ffi::{c_char, c_uint};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::types::{Handle, NOT_FOUND, Status};

pub const LIBRARY: &str = "libnvidia-ml.so.1";

/// Of `nvmlReturn_t`, whose success is zero too.
pub const UNINITIALIZED: Status = 1;
pub const INSUFFICIENT_SIZE: Status = 7;

/// `nvmlMemory_t`.
#[repr(C)]
#[derive(Default)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

/// `nvmlMemory_v2_t`. What is not `reserved` is the size that CUDA gives.
#[repr(C)]
pub struct MemoryV2 {
    version: c_uint,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl Default for MemoryV2 {
    fn default() -> Self {
        Self { version: size_of::<Self>() as c_uint | 2 << 24, total: 0, reserved: 0, free: 0, used: 0 }
    }
}

/// `nvmlDeviceAttributes_t`.
#[repr(C)]
pub struct Attributes {
    counts: [c_uint; 8],
    pub mebibytes: u64,
}

/// `nvmlProcessInfo_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ProcessInfo {
    pub pid: c_uint,
    /// All ones if the driver does not know.
    pub bytes: u64,
    instances: [c_uint; 2],
}

table! {
    /// A function that it lacks gives `NOT_FOUND`.
    Nvml;
    init = "nvmlInit_v2"();
    device_by_uuid = "nvmlDeviceGetHandleByUUID"(uuid: *const c_char, device: &mut Handle);
    device_uuid = "nvmlDeviceGetUUID"(device: Handle, uuid: *mut c_char, length: c_uint);
    memory = "nvmlDeviceGetMemoryInfo"(device: Handle, memory: &mut Memory);
    memory_v2 = "nvmlDeviceGetMemoryInfo_v2"(device: Handle, memory: &mut MemoryV2);
    processes = "nvmlDeviceGetComputeRunningProcesses_v3"(device: Handle, count: &mut c_uint, list: *mut ProcessInfo);
    mps_processes = "nvmlDeviceGetMPSComputeRunningProcesses_v3"(device: Handle, count: &mut c_uint, list: *mut ProcessInfo);
}

impl Nvml {
    /// It then stays loaded.
    pub fn load() -> Option<Self> {
        // SAFETY: loading NVML starts nothing; `init` does.
        unsafe { Library::open(Some(LIBRARY), RTLD_LAZY | libc::RTLD_NODELETE) }.ok().map(Self::new)
    }
}
