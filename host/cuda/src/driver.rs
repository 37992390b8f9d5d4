//! One table of driver functions.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::types::*;

pub const LIBRARY: &str = "libcuda.so.1";

table! {
    /// The driver. A function that it lacks gives `NOT_FOUND`.
    Driver;
    device_uuid = "cuDeviceGetUuid_v2"(uuid: &mut [u8; 16], device: Ordinal);
    whole_gpu_uuid = "cuDeviceGetUuid"(uuid: &mut [u8; 16], device: Ordinal);
    device_name = "cuDeviceGetName"(name: *mut c_char, length: c_int, device: Ordinal);
    device_attribute = "cuDeviceGetAttribute"(value: &mut c_int, attribute: c_int, device: Ordinal);
    device_memory = "cuDeviceTotalMem_v2"(bytes: &mut usize, device: Ordinal);
    retain_primary = "cuDevicePrimaryCtxRetain"(context: *mut Handle, device: Ordinal);
    release_primary = "cuDevicePrimaryCtxRelease_v2"(device: Ordinal);
    primary_context_state = "cuDevicePrimaryCtxGetState"(device: Ordinal, flags: &mut c_uint, active: &mut c_int);
    current_context = "cuCtxGetCurrent"(context: &mut Handle);
    push_context = "cuCtxPushCurrent_v2"(context: Handle);
    pop_context = "cuCtxPopCurrent_v2"(context: &mut Handle);
    context_device = "cuCtxGetDevice"(device: &mut Ordinal);
    stream_context = "cuStreamGetCtx"(stream: Handle, context: &mut Handle);
    stream_contexts = "cuStreamGetCtx_v2"(stream: Handle, context: &mut Handle, green: &mut Handle);
    context_from_green = "cuCtxFromGreenCtx"(context: &mut Handle, green: Handle);
    stream_priority = "cuStreamGetPriority"(stream: Handle, priority: &mut c_int);
    stream_query = "cuStreamQuery"(stream: Handle);
    stream_capture_status = "cuStreamIsCapturing"(stream: Handle, status: &mut c_int);
    stream_wait_value = "cuStreamWaitValue32_v2"(stream: Handle, word: DevicePointer, value: u32, flags: c_uint);
    exchange_capture_mode = "cuThreadExchangeStreamCaptureMode"(mode: &mut c_int);
    event_create = "cuEventCreate"(event: &mut Handle, flags: c_uint);
    event_destroy = "cuEventDestroy_v2"(event: Handle);
    event_record = "cuEventRecord"(event: Handle, stream: Handle);
    event_query = "cuEventQuery"(event: Handle);
    event_elapsed = "cuEventElapsedTime"(milliseconds: &mut f32, start: Handle, end: Handle);
    function_name = "cuFuncGetName"(name: &mut *const c_char, function: Handle);
    function_attribute = "cuFuncGetAttribute"(value: &mut c_int, attribute: c_int, function: Handle);
    kernel_name = "cuKernelGetName"(name: &mut *const c_char, kernel: Handle);
    kernel_attribute = "cuKernelGetAttribute"(value: &mut c_int, attribute: c_int, kernel: Handle, device: Ordinal);
    host_register = "cuMemHostRegister_v2"(memory: *mut c_void, bytes: usize, flags: c_uint);
    host_device_pointer = "cuMemHostGetDevicePointer_v2"(pointer: &mut DevicePointer, memory: *mut c_void, flags: c_uint);
}

impl Driver {
    /// The driver, if this process has loaded it already. It then stays loaded.
    pub fn if_loaded() -> Option<Self> {
        // SAFETY: with RTLD_NOLOAD no initialiser runs.
        unsafe { Library::open(Some(LIBRARY), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok().map(Self::new)
    }
}
