//! One table of driver functions.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::graph::{EdgeData, MemoryOperations};
use crate::memory::{Access, AllocationNode, PhysicalProperties};
use crate::types::*;

pub const LIBRARY: &str = "libcuda.so.1";

table! {
    /// The driver. A function that it lacks gives `NOT_FOUND`.
    Driver;
    version = "cuDriverGetVersion"(version: &mut c_int);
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
    stream_id = "cuStreamGetId"(stream: Handle, id: &mut u64);
    stream_create = "cuStreamCreate"(stream: &mut Handle, flags: c_uint);
    stream_destroy = "cuStreamDestroy_v2"(stream: Handle);
    stream_synchronize = "cuStreamSynchronize"(stream: Handle);
    context_synchronize = "cuCtxSynchronize"();
    context_record = "cuCtxRecordEvent"(context: Handle, event: Handle);
    event_synchronize = "cuEventSynchronize"(event: Handle);
    stream_capture_status = "cuStreamIsCapturing"(stream: Handle, status: &mut c_int);
    stream_wait_value = "cuStreamWaitValue32_v2"(stream: Handle, word: DevicePointer, value: u32, flags: c_uint);
    exchange_capture_mode = "cuThreadExchangeStreamCaptureMode"(mode: &mut c_int);
    event_create = "cuEventCreate"(event: &mut Handle, flags: c_uint);
    event_destroy = "cuEventDestroy_v2"(event: Handle);
    stream_wait_event = "cuStreamWaitEvent"(stream: Handle, event: Handle, flags: u32);
    event_record = "cuEventRecord"(event: Handle, stream: Handle);
    event_query = "cuEventQuery"(event: Handle);
    event_elapsed = "cuEventElapsedTime"(milliseconds: &mut f32, start: Handle, end: Handle);
    function_name = "cuFuncGetName"(name: &mut *const c_char, function: Handle);
    function_attribute = "cuFuncGetAttribute"(value: &mut c_int, attribute: c_int, function: Handle);
    kernel_name = "cuKernelGetName"(name: &mut *const c_char, kernel: Handle);
    kernel_attribute = "cuKernelGetAttribute"(value: &mut c_int, attribute: c_int, kernel: Handle, device: Ordinal);
    memory_info = "cuMemGetInfo_v2"(free: &mut usize, total: &mut usize);
    host_register = "cuMemHostRegister_v2"(memory: *mut c_void, bytes: usize, flags: c_uint);
    host_device_pointer = "cuMemHostGetDevicePointer_v2"(pointer: &mut DevicePointer, memory: *mut c_void, flags: c_uint);

    granularity = "cuMemGetAllocationGranularity"(bytes: &mut usize, properties: &PhysicalProperties, option: c_int);
    physical_create = "cuMemCreate"(handle: &mut u64, bytes: usize, properties: &PhysicalProperties, flags: u64);
    physical_release = "cuMemRelease"(handle: u64);
    reserve_addresses = "cuMemAddressReserve"(start: &mut DevicePointer, bytes: usize, alignment: usize, hint: DevicePointer, flags: u64);
    free_addresses = "cuMemAddressFree"(start: DevicePointer, bytes: usize);
    map = "cuMemMap"(start: DevicePointer, bytes: usize, offset: usize, handle: u64, flags: u64);
    unmap = "cuMemUnmap"(start: DevicePointer, bytes: usize);
    set_access = "cuMemSetAccess"(start: DevicePointer, bytes: usize, list: *const Access, count: usize);
    copy_on_device = "cuMemcpyDtoDAsync_v2"(to: DevicePointer, from: DevicePointer, bytes: usize, stream: Handle);
    copy_to_peer = "cuMemcpyPeerAsync"(to: DevicePointer, to_context: Handle, from: DevicePointer, from_context: Handle, bytes: usize, stream: Handle);
    context_flags = "cuCtxGetFlags"(flags: &mut c_uint);
    set_context_flags = "cuCtxSetFlags"(flags: c_uint);
    allocate = "cuMemAlloc_v2"(address: &mut DevicePointer, bytes: usize);
    free = "cuMemFree_v2"(address: DevicePointer);
    free_on = "cuMemFreeAsync"(address: DevicePointer, stream: Handle);
    current_pool = "cuDeviceGetMemPool"(pool: &mut Handle, device: Ordinal);
    pool_attribute = "cuMemPoolGetAttribute"(pool: Handle, attribute: c_int, value: &mut u64);
    pool_trim = "cuMemPoolTrimTo"(pool: Handle, keep: usize);
    graph_memory_attribute = "cuDeviceGetGraphMemAttribute"(device: Ordinal, attribute: c_int, value: &mut u64);
    graph_memory_trim = "cuDeviceGraphMemTrim"(device: Ordinal);
    node_allocation = "cuGraphMemAllocNodeGetParams"(node: Handle, allocation: *mut AllocationNode);
    context_limit = "cuCtxGetLimit"(value: &mut usize, limit: c_int);
    context_destroy = "cuCtxDestroy_v2"(context: Handle);
    module_unload = "cuModuleUnload"(module: Handle);
    library_unload = "cuLibraryUnload"(library: Handle);
    kernel_function = "cuKernelGetFunction"(function: &mut Handle, kernel: Handle);

    graph_upload = "cuGraphUpload"(executable: Handle, stream: Handle);
    graph_launch = "cuGraphLaunch"(executable: Handle, stream: Handle);
    graph_clone = "cuGraphClone"(clone: &mut Handle, graph: Handle);
    graph_destroy = "cuGraphDestroy"(graph: Handle);
    graph_nodes = "cuGraphGetNodes"(graph: Handle, nodes: *mut Handle, count: &mut usize);
    graph_add_operations = "cuGraphAddBatchMemOpNode"(node: &mut Handle, graph: Handle, after: *const Handle, count: usize, operations: &MemoryOperations);
    graph_add_record = "cuGraphAddEventRecordNode"(node: &mut Handle, graph: Handle, after: *const Handle, count: usize, event: Handle);
    graph_add_edges = "cuGraphAddDependencies_v2"(graph: Handle, from: &Handle, to: &Handle, data: *const EdgeData, count: usize);
    graph_remove_edges = "cuGraphRemoveDependencies_v2"(graph: Handle, from: &Handle, to: &Handle, data: &EdgeData, count: usize);
    graph_instantiate = "cuGraphInstantiateWithFlags"(executable: &mut Handle, graph: Handle, flags: u64);
    executable_update = "cuGraphExecUpdate_v2"(executable: Handle, graph: Handle, result: &mut [usize; 3]);
    executable_destroy = "cuGraphExecDestroy"(executable: Handle);
    node_type = "cuGraphNodeGetType"(node: Handle, kind: &mut c_int);
    node_attribute = "cuGraphKernelNodeGetAttribute"(node: Handle, attribute: c_int, value: &mut [c_int; 32]);
    node_dependencies = "cuGraphNodeGetDependencies_v2"(node: Handle, nodes: *mut Handle, data: *mut EdgeData, count: &mut usize);
    node_dependents = "cuGraphNodeGetDependentNodes_v2"(node: Handle, nodes: *mut Handle, data: *mut EdgeData, count: &mut usize);
    node_in_clone = "cuGraphNodeFindInClone"(found: &mut Handle, node: Handle, clone: Handle);
    node_child = "cuGraphChildGraphNodeGetGraph"(node: Handle, graph: &mut Handle);
    executable_enable = "cuGraphNodeSetEnabled"(executable: Handle, node: Handle, enabled: c_uint);
    executable_set_child = "cuGraphExecChildGraphNodeSetParams"(executable: Handle, node: Handle, graph: Handle);
    executable_set_copy = "cuGraphExecMemcpyNodeSetParams"(executable: Handle, node: Handle, value: Opaque, context: Handle);
    node_set_copy = "cuGraphMemcpyNodeSetParams"(node: Handle, value: Opaque);
    executable_set_memset = "cuGraphExecMemsetNodeSetParams"(executable: Handle, node: Handle, value: Opaque, context: Handle);
    node_set_memset = "cuGraphMemsetNodeSetParams"(node: Handle, value: Opaque);
    executable_set_old_kernel = "cuGraphExecKernelNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_old_kernel = "cuGraphKernelNodeSetParams"(node: Handle, value: Opaque);
    executable_set_kernel = "cuGraphExecKernelNodeSetParams_v2"(executable: Handle, node: Handle, value: Opaque);
    node_set_kernel = "cuGraphKernelNodeSetParams_v2"(node: Handle, value: Opaque);
    executable_set_host = "cuGraphExecHostNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_host = "cuGraphHostNodeSetParams"(node: Handle, value: Opaque);
    executable_set_record = "cuGraphExecEventRecordNodeSetEvent"(executable: Handle, node: Handle, value: Opaque);
    node_set_record = "cuGraphEventRecordNodeSetEvent"(node: Handle, value: Opaque);
    executable_set_wait = "cuGraphExecEventWaitNodeSetEvent"(executable: Handle, node: Handle, value: Opaque);
    node_set_wait = "cuGraphEventWaitNodeSetEvent"(node: Handle, value: Opaque);
    executable_set_signal = "cuGraphExecExternalSemaphoresSignalNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_signal = "cuGraphExternalSemaphoresSignalNodeSetParams"(node: Handle, value: Opaque);
    executable_set_semaphore_wait = "cuGraphExecExternalSemaphoresWaitNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_semaphore_wait = "cuGraphExternalSemaphoresWaitNodeSetParams"(node: Handle, value: Opaque);
    executable_set_operations = "cuGraphExecBatchMemOpNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_operations = "cuGraphBatchMemOpNodeSetParams"(node: Handle, value: Opaque);
    executable_set_any = "cuGraphExecNodeSetParams"(executable: Handle, node: Handle, value: Opaque);
    node_set_any = "cuGraphNodeSetParams"(node: Handle, value: Opaque);
}

impl Driver {
    /// The driver, if this process has loaded it already. It then stays loaded.
    pub fn if_loaded() -> Option<Self> {
        // SAFETY: with RTLD_NOLOAD no initialiser runs.
        unsafe { Library::open(Some(LIBRARY), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok().map(Self::new)
    }

    /// For host memory on the NUMA node that is nearest to the GPU.
    pub fn host_memory_near(&self, device: Ordinal) -> PhysicalProperties {
        let mut node = 0;
        // SAFETY: it only fills the value.
        unsafe { self.device_attribute(&mut node, device_attribute::HOST_NUMA_ID, device) };
        PhysicalProperties::on_node(node.max(0))
    }

    /// Drivers before CUDA 12.3 do not say, but use MPS whenever they find its daemon.
    pub fn is_under_mps(&self, device: Ordinal) -> bool {
        let mut enabled = 0;
        // SAFETY: it only fills the value.
        if unsafe { self.device_attribute(&mut enabled, device_attribute::MPS_ENABLED, device) } == SUCCESS {
            return enabled == 1;
        }
        let folder = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").unwrap_or("/tmp/nvidia-mps".into());
        std::path::Path::new(&folder).join("control").exists()
    }
}
