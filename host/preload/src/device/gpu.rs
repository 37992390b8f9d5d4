//! What the driver says of a GPU.

use std::ffi::CStr;

use cugate_core::Device;
use cugate_cuda::device_attribute::*;
use cugate_cuda::{Driver, Ordinal, SUCCESS};

pub struct Gpu {
    pub ordinal: Ordinal,
    pub device: Device,
    pub uuid: [u8; 16],
    pub under_mps: bool,
}

pub fn query(driver: &Driver, ordinal: Ordinal) -> Option<Gpu> {
    let (mut uuid, mut name, mut memory) = ([0; 16], [0u8; 256], 0);
    // SAFETY: each call only fills its output, and the name's length is given.
    let known = unsafe {
        driver.device_uuid(&mut uuid, ordinal) == SUCCESS
            && driver.device_name(name.as_mut_ptr().cast(), name.len() as i32 - 1, ordinal) == SUCCESS
            && driver.device_memory(&mut memory, ordinal) == SUCCESS
    };
    let attribute = |which| {
        let mut value = 0;
        // SAFETY: it only fills the value.
        unsafe { driver.device_attribute(&mut value, which, ordinal) };
        value as u32
    };
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let mut whole_gpu = uuid;
    // SAFETY: it only fills the UUID.
    unsafe { driver.whole_gpu_uuid(&mut whole_gpu, ordinal) };
    let prefix = if whole_gpu == uuid { "GPU" } else { "MIG" };
    let device = Device {
        uuid: format!("{prefix}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]),
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        multiprocessors: attribute(MULTIPROCESSORS),
        threads_per_multiprocessor: attribute(THREADS_PER_MULTIPROCESSOR),
        blocks_per_multiprocessor: attribute(BLOCKS_PER_MULTIPROCESSOR),
        registers_per_multiprocessor: attribute(REGISTERS_PER_MULTIPROCESSOR),
        shared_memory_per_multiprocessor: attribute(SHARED_MEMORY_PER_MULTIPROCESSOR),
        memory: memory as u64,
    };
    known.then(|| Gpu { ordinal, device, uuid, under_mps: driver.is_under_mps(ordinal) })
}
