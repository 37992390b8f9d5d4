//! Every function of the CUDA driver that we hook, with its signature in `cuda.h`. All others go straight to the
//! driver; tests/hooked.py says why, for each that takes a stream.

use std::ffi::{c_char, c_uint};

use cugate_cuda::graph::node_type;
use cugate_cuda::memory::{Access, Array, FlatArray, Location, PhysicalProperties, Place, PoolProperties};
use cugate_cuda::*;

use super::launches::{launch, launch_and_wait, launch_kernel};
use super::memory::{after_shrinking, after_waiting};
use super::residence::{allocating, ending, needing_room, steady, using};
use super::resolver::resolve;
use super::symbol::Library;
use super::{contexts, footprint, graphs, memory, movable, physical, pointers, sizes, streams};
use crate::device::capture::{self, Target};
use crate::graphs::change::Change;
use crate::queues::signature::Signature;

static CUDA: Library = Library::new(LIBRARY, "cu", NOT_INITIALIZED);

/// What stream zero means to the function of this name.
#[inline(always)]
fn default_stream(name: &str) -> Handle {
    if name.ends_with("_ptsz") || name.ends_with("_ptds") { STREAM_PER_THREAD } else { STREAM_LEGACY }
}

hooks! { CUDA, |call, call_with, name| {
        // The stream that a handle stands for.
        let on = |stream: Handle| if stream == 0 { default_stream(name) } else { stream };
    }

    cuGetProcAddress: (symbol: *const c_char, found: *mut Opaque, version: c_int, flags: u64)
        => resolve(&TABLE, symbol, found, version, call);
    cuGetProcAddress_v2: (symbol: *const c_char, found: *mut Opaque, version: c_int, flags: u64, why: Opaque)
        => resolve(&TABLE, symbol, found, version, call);

    cuLaunchKernel | cuLaunchKernel_ptsz: (f: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, s: Handle, arguments: Opaque, extra: Opaque)
        => launch_kernel(on(s), Signature::kernel(f, [gx, gy, gz], [bx, by, bz], shared), call);
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz: (f: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32, s: Handle, arguments: Opaque)
        => launch_kernel(on(s), Signature::kernel(f, [gx, gy, gz], [bx, by, bz], shared), call);
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz: (config: *const LaunchConfig, f: Handle, arguments: Opaque, extra: Opaque)
        => config.as_ref().map_or_else(call, |c| launch_kernel(on(c.stream), Signature::configured(f, c), call));

    cuGraphInstantiate | cuGraphInstantiate_v2: (it: *mut Handle, graph: Handle, failed: Opaque, log: Opaque, n: usize)
        => needing_room(None, || using(|| graphs::instantiate(it, graph, 0, call)));
    cuGraphInstantiateWithFlags: (it: *mut Handle, graph: Handle, flags: u64) => needing_room(None, || using(|| graphs::instantiate(it, graph, flags, call)));
    cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz: (it: *mut Handle, graph: Handle, flags: *mut u64)
        => needing_room(None, || using(|| graphs::instantiate(it, graph, flags.as_ref().map_or(0, |flags| *flags), call)));
    cuGraphLaunch | cuGraphLaunch_ptsz: (it: Handle, s: Handle) => graphs::launch(it, on(s), &|chosen| call_with(chosen, s));
    cuGraphUpload | cuGraphUpload_ptsz: (it: Handle, s: Handle) => graphs::upload(it, on(s), call);
    cuGraphExecDestroy: (it: Handle) => graphs::destroy(it, &|| footprint::releasing(call));
    cuGraphExecUpdate: (it: Handle, graph: Handle, failed: Opaque, result: Opaque) => graphs::update(it, graph, call);
    cuGraphExecUpdate_v2: (it: Handle, graph: Handle, result: Opaque) => graphs::update(it, graph, call);
    cuGraphExecKernelNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::OldKernel(value), call);
    cuGraphExecKernelNodeSetParams_v2: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Kernel(value), call);
    cuGraphExecHostNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Host(value), call);
    cuGraphExecEventRecordNodeSetEvent: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Record(value), call);
    cuGraphExecEventWaitNodeSetEvent: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Wait(value), call);
    cuGraphExecExternalSemaphoresSignalNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Signal(value), call);
    cuGraphExecExternalSemaphoresWaitNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::SemaphoreWait(value), call);
    cuGraphExecBatchMemOpNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Operations(value), call);
    cuGraphExecNodeSetParams: (it: Handle, node: Handle, value: Opaque) => graphs::change(it, node, Change::Any(value), call);
    cuGraphExecMemcpyNodeSetParams: (it: Handle, node: Handle, value: Opaque, context: Handle)
        => graphs::change(it, node, Change::Copy(value, context), call);
    cuGraphExecMemsetNodeSetParams: (it: Handle, node: Handle, value: Opaque, context: Handle)
        => graphs::change(it, node, Change::Memset(value, context), call);
    cuGraphExecChildGraphNodeSetParams: (it: Handle, node: Handle, child: Handle) => graphs::change(it, node, Change::Child(child), call);
    cuGraphNodeSetEnabled: (it: Handle, node: Handle, enabled: c_uint) => graphs::change(it, node, Change::Enabled(enabled != 0), call);

    cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds: (to: Opaque, from: u64, n: usize)
        => launch_and_wait(on(0), Signature::copy("copy to host", n), call);
    cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds: (to: u64, from: Opaque, n: usize) => launch(on(0), Signature::copy("copy to device", n), call);
    cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds: (to: u64, from: u64, n: usize)
        => launch(on(0), Signature::copy("copy on device", n), &|| movable::copy(on(0), [to, from], n, call));
    cuMemcpy | cuMemcpy_ptds: (to: u64, from: u64, n: usize)
        => launch(on(0), Signature::copy("copy", n), &|| movable::copy(on(0), [to, from], n, call));
    cuMemcpyPeer | cuMemcpyPeer_ptds: (to: u64, to_context: Handle, from: u64, from_context: Handle, n: usize)
        => launch(on(0), Signature::copy("copy to peer", n), call);
    cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds | cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds: (to: Handle, offset: usize, from: u64, n: usize)
        => launch(on(0), Signature::copy("copy to array", n), call);
    cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds | cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds: (to: u64, from: Handle, offset: usize, n: usize)
        => launch(on(0), Signature::copy("copy from array", n), call);
    cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds: (to: Handle, to_offset: usize, from: Handle, from_offset: usize, n: usize)
        => launch(on(0), Signature::copy("copy to array", n), call);
    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds | cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds
    | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds: (copy: Opaque) => launch(on(0), Signature::copy("strided copy", 0), call);

    cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz: (to: Opaque, from: u64, n: usize, s: Handle) => launch(on(s), Signature::copy("copy to host", n), call);
    cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz: (to: u64, from: Opaque, n: usize, s: Handle) => launch(on(s), Signature::copy("copy to device", n), call);
    cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz: (to: u64, from: u64, n: usize, s: Handle)
        => launch(on(s), Signature::copy("copy on device", n), &|| movable::copy(on(s), [to, from], n, call));
    cuMemcpyAsync | cuMemcpyAsync_ptsz: (to: u64, from: u64, n: usize, s: Handle)
        => launch(on(s), Signature::copy("copy", n), &|| movable::copy(on(s), [to, from], n, call));
    cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz: (to: u64, to_context: Handle, from: u64, from_context: Handle, n: usize, s: Handle)
        => launch(on(s), Signature::copy("copy to peer", n), call);
    cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz: (to: Handle, offset: usize, from: Opaque, n: usize, s: Handle)
        => launch(on(s), Signature::copy("copy to array", n), call);
    cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz: (to: Opaque, from: Handle, offset: usize, n: usize, s: Handle)
        => launch(on(s), Signature::copy("copy from array", n), call);
    cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz | cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz
    | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz: (copy: Opaque, s: Handle) => launch(on(s), Signature::copy("strided copy", 0), call);
    cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz: (to: Opaque, from: Opaque, sizes: Opaque, count: usize, attributes: Opaque, indices: Opaque, n: usize, failed: Opaque, s: Handle)
        => launch(on(s), Signature::copy("batch of copies", 0), call);
    cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz: (to: Opaque, from: Opaque, sizes: Opaque, count: usize, attributes: Opaque, indices: Opaque, n: usize, s: Handle)
        => launch(on(s), Signature::copy("batch of copies", 0), call);
    cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz: (count: usize, copies: Opaque, failed: Opaque, flags: u64, s: Handle)
        => launch(on(s), Signature::copy("batch of copies", 0), call);
    cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz: (count: usize, copies: Opaque, flags: u64, s: Handle)
        => launch(on(s), Signature::copy("batch of copies", 0), call);
    cuMemcpyWithAttributesAsync | cuMemcpyWithAttributesAsync_ptsz: (to: u64, from: u64, n: usize, attributes: Opaque, s: Handle)
        => launch(on(s), Signature::copy("copy", n), call);
    cuMemcpy3DWithAttributesAsync | cuMemcpy3DWithAttributesAsync_ptsz: (copy: Opaque, flags: u64, s: Handle)
        => launch(on(s), Signature::copy("strided copy", 0), call);
    cuFabricCpyBatchAsync | cuFabricCpyBatchAsync_ptsz: (count: usize, copies: Opaque, flags: u64, s: Handle)
        => launch(on(s), Signature::copy("batch of fabric copies", 0), call);
    cuMemBatchDecompressAsync | cuMemBatchDecompressAsync_ptsz: (batch: Opaque, count: usize, flags: c_uint, failed: Opaque, s: Handle)
        => launch(on(s), Signature::copy("batch of decompressions", 0), call);

    cuMemsetD8_v2 | cuMemsetD8_v2_ptds: (to: u64, value: u8, n: usize) => launch(on(0), Signature::memset(1, n, 1), call);
    cuMemsetD16_v2 | cuMemsetD16_v2_ptds: (to: u64, value: u16, n: usize) => launch(on(0), Signature::memset(2, n, 1), call);
    cuMemsetD32_v2 | cuMemsetD32_v2_ptds: (to: u64, value: u32, n: usize) => launch(on(0), Signature::memset(4, n, 1), call);
    cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds: (to: u64, pitch: usize, value: u8, w: usize, h: usize) => launch(on(0), Signature::memset(1, w, h), call);
    cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds: (to: u64, pitch: usize, value: u16, w: usize, h: usize) => launch(on(0), Signature::memset(2, w, h), call);
    cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds: (to: u64, pitch: usize, value: u32, w: usize, h: usize) => launch(on(0), Signature::memset(4, w, h), call);
    cuMemsetD8Async | cuMemsetD8Async_ptsz: (to: u64, value: u8, n: usize, s: Handle) => launch(on(s), Signature::memset(1, n, 1), call);
    cuMemsetD16Async | cuMemsetD16Async_ptsz: (to: u64, value: u16, n: usize, s: Handle) => launch(on(s), Signature::memset(2, n, 1), call);
    cuMemsetD32Async | cuMemsetD32Async_ptsz: (to: u64, value: u32, n: usize, s: Handle) => launch(on(s), Signature::memset(4, n, 1), call);
    cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz: (to: u64, pitch: usize, value: u8, w: usize, h: usize, s: Handle) => launch(on(s), Signature::memset(1, w, h), call);
    cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz: (to: u64, pitch: usize, value: u16, w: usize, h: usize, s: Handle) => launch(on(s), Signature::memset(2, w, h), call);
    cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz: (to: u64, pitch: usize, value: u32, w: usize, h: usize, s: Handle) => launch(on(s), Signature::memset(4, w, h), call);

    cuStreamCreate: (s: *mut Handle, flags: c_uint) => needing_room(None, || streams::create(s, call));
    cuStreamCreateWithPriority: (s: *mut Handle, flags: c_uint, priority: c_int) => needing_room(None, || streams::create(s, call));
    cuGreenCtxStreamCreate: (s: *mut Handle, green: Handle, flags: c_uint, priority: c_int) => streams::create(s, call);
    cuStreamDestroy | cuStreamDestroy_v2: (s: Handle) => streams::destroy(s, call);
    cuStreamSynchronize | cuStreamSynchronize_ptsz: (s: Handle) => after_waiting(streams::synchronize(on(s), call));
    cuCtxSynchronize: () => after_waiting(streams::synchronize_context(0, call));
    cuCtxSynchronize_v2: (context: Handle) => after_waiting(streams::synchronize_context(context, call));
    cuEventRecord | cuEventRecord_ptsz: (event: Handle, s: Handle) => streams::record(event, on(s), call);
    cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz: (event: Handle, s: Handle, flags: c_uint) => streams::record(event, on(s), call);
    cuCtxRecordEvent | cuGreenCtxRecordEvent: (context: Handle, event: Handle) => streams::forget_event(event, call);
    cuEventDestroy | cuEventDestroy_v2: (event: Handle) => streams::forget_event(event, call);
    cuEventSynchronize: (event: Handle) => after_waiting(streams::synchronize_event(event, call));
    cuStreamWaitEvent | cuStreamWaitEvent_ptsz: (s: Handle, event: Handle, flags: c_uint) => streams::wait(on(s), event, call);

    cuStreamBeginCapture | cuStreamBeginCapture_ptsz: (s: Handle) => streams::begin_capture(on(s), Target::Graph, call);
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz: (s: Handle, mode: c_int) => streams::begin_capture(on(s), Target::Graph, call);
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz: (s: Handle, graph: Handle, after: Opaque, edges: Opaque, n: usize, mode: c_int)
        => streams::begin_capture(on(s), Target::Graph, call);
    cuStreamBeginRecaptureToGraph | cuStreamBeginRecaptureToGraph_ptsz: (s: Handle, mode: c_int, graph: Handle, callback: Opaque, data: Opaque)
        => streams::begin_capture(on(s), Target::Graph, call);
    cuStreamBeginCaptureToCig | cuStreamBeginCaptureToCig_ptsz: (s: Handle, parameters: Opaque) => streams::begin_capture(on(s), Target::Graphics, call);
    cuStreamEndCaptureToCig | cuStreamEndCaptureToCig_ptsz: (s: Handle) => capture::end(on(s), call);
    cuStreamEndCapture | cuStreamEndCapture_ptsz: (s: Handle, graph: Opaque) => capture::end(on(s), call);

    cuDevicePrimaryCtxRetain: (context: *mut Handle, device: Ordinal)
        => needing_room(Some(device), || footprint::retain_primary(context, device, &|| contexts::retain_primary(context, device, call)));
    cuCtxCreate_v2: (context: *mut Handle, flags: c_uint, device: Ordinal) => needing_room(Some(device), || footprint::create_context(context, device, call));
    cuCtxCreate_v3: (context: *mut Handle, affinity: Opaque, n: c_int, flags: c_uint, device: Ordinal) => needing_room(Some(device), || footprint::create_context(context, device, call));
    cuCtxCreate_v4: (context: *mut Handle, parameters: Opaque, flags: c_uint, device: Ordinal) => needing_room(Some(device), || footprint::create_context(context, device, call));
    cuCtxSetLimit: (which: c_int, value: usize) => needing_room(None, || footprint::set_limit(which, value, call));
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2: (device: Ordinal) => ending(|| contexts::release_primary(device, call));
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2: (device: Ordinal) => ending(|| contexts::reset_primary(device, call));
    cuCtxDestroy | cuCtxDestroy_v2: (context: Handle) => ending(|| contexts::destroy_context(context, call));
    cuCtxAttach: (context: *mut Handle, flags: c_uint) => contexts::attach(context, call);
    cuCtxDetach: (context: Handle) => ending(|| contexts::detach(context, call));
    cuGreenCtxDestroy: (green: Handle) => ending(|| contexts::destroy_green(green, call));
    cuModuleLoad | cuModuleLoadData | cuModuleLoadFatBinary: (code: *mut Handle, image: Opaque) => needing_room(None, || footprint::measured(code, Driver::module_unload, call));
    cuModuleLoadDataEx: (code: *mut Handle, image: Opaque, n: c_uint, options: Opaque, values: Opaque) => needing_room(None, || footprint::measured(code, Driver::module_unload, call));
    cuLibraryLoadData | cuLibraryLoadFromFile: (code: *mut Handle, image: Opaque, jit: Opaque, jit_values: Opaque, jit_n: c_uint, options: Opaque, values: Opaque, n: c_uint)
        => needing_room(None, || footprint::measured(code, Driver::library_unload, call));
    cuModuleUnload | cuLibraryUnload: (code: Handle) => contexts::unload_code(&|| footprint::releasing(call));
    // Lazy loading puts code on the card in these.
    cuModuleGetFunction: (function: Opaque, module: Handle, wanted: *const c_char) => needing_room(None, call);
    cuKernelGetFunction | cuLibraryGetModule: (found: Opaque, code: Handle) => needing_room(None, call);

    cuMemAlloc_v2: (at: *mut u64, n: usize) => allocating(|| None, n, || memory::allocate(at, n, false, &|| movable::allocate(at, n, call)));
    cuMemAllocManaged: (at: *mut u64, n: usize, flags: c_uint) => memory::allocate(at, n, true, call);
    cuMemAllocPitch_v2: (at: *mut u64, pitch: *mut usize, width: usize, height: usize, element: c_uint)
        => allocating(|| None, width.saturating_mul(height), || {
            memory::allocate_pitched(at, width, height, &|| movable::allocate_pitched(at, pitch, [width, height], element, call))
        });
    cuMemFree_v2: (at: u64) => after_waiting(memory::giving_back(call, |all| all.free(at, &|| movable::free(at, call))));

    cuMemAllocAsync | cuMemAllocAsync_ptsz: (at: *mut u64, n: usize, s: Handle) => allocating(|| None, n, || memory::allocate_on(on(s), None, at, n, call));
    cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz: (at: *mut u64, n: usize, pool: Handle, s: Handle) => allocating(|| memory::device_of(pool), n, || memory::allocate_on(on(s), Some(pool), at, n, call));
    cuMemFreeAsync | cuMemFreeAsync_ptsz: (at: u64, s: Handle) => memory::giving_back(call, |all| all.free(at, &|| movable::free_on(on(s), at, call)));
    cuMemPoolCreate: (pool: *mut Handle, properties: *const PoolProperties) => memory::locate_pool(pool, || ((*properties).common.place(), (*properties).is_ordinary()), call);
    cuMemGetDefaultMemPool | cuMemGetMemPool: (pool: *mut Handle, at: *const Location, kind: c_int) => memory::locate_pool(pool, || ((*at).place(kind), true), call);
    cuDeviceGetDefaultMemPool | cuDeviceGetMemPool: (pool: *mut Handle, device: Ordinal) => memory::locate_pool(pool, || (Place::Device(device), true), call);
    cuMemPoolTrimTo: (pool: Handle, keep: usize) => after_shrinking(movable::trim_pool(pool, keep, call));
    cuMemPoolDestroy: (pool: Handle) => memory::destroy_pool(pool, call);
    cuMemPoolGetAttribute: (pool: Handle, which: c_int, value: *mut u64) => movable::read_pool(pool, which, value, call);
    cuMemPoolSetAttribute: (pool: Handle, which: c_int, value: Opaque) => movable::set_pool(pool, which, call);
    cuMemPoolSetAccess: (pool: Handle, list: *const Access, n: usize) => movable::share_pool(pool, list, n, call);
    cuCtxEnablePeerAccess: (peer: Handle, flags: c_uint) => movable::enable_peer(peer, call);

    cuGraphAddMemAllocNode: (node: Opaque, graph: Handle, after: Opaque, n: usize, parameters: Opaque) => memory::add_node(|| true, call);
    cuGraphAddNode: (node: Opaque, graph: Handle, after: Opaque, n: usize, kind: *const c_int) => using(|| memory::add_node(|| *kind == node_type::ALLOCATION, call));
    cuGraphAddNode_v2 | cuGraphAddNode_v3: (node: Opaque, graph: Handle, after: Opaque, edges: Opaque, n: usize, kind: *const c_int)
        => using(|| memory::add_node(|| *kind == node_type::ALLOCATION, call));
    cuDeviceGraphMemTrim: (device: Ordinal) => after_shrinking(call());

    cuArrayCreate_v2: (it: *mut Handle, shape: *const FlatArray) => needing_room(None, || memory::create_array(it, shape.as_ref().map(Array::from), 1, call));
    cuArray3DCreate_v2: (it: *mut Handle, shape: *const Array) => needing_room(None, || memory::create_array(it, shape.as_ref().copied(), 1, call));
    cuMipmappedArrayCreate: (it: *mut Handle, shape: *const Array, levels: c_uint) => needing_room(None, || memory::create_array(it, shape.as_ref().copied(), levels, call));
    cuArrayDestroy | cuMipmappedArrayDestroy: (it: Handle) => memory::giving_back(call, |all| all.destroy_array(it, call));

    cuMemCreate: (handle: *mut u64, n: usize, at: *const PhysicalProperties, flags: u64) => memory::create(handle, n, at.as_ref(), &|| physical::create(handle, n, at.as_ref(), flags, call));
    cuMemRetainAllocationHandle: (handle: *mut u64, at: u64)
        => memory::noted(&|| physical::retain(handle, at, call), |session| session.allocations.retained(*handle));
    cuMemRelease: (handle: u64) => memory::giving_back(call, |all| all.release(handle, &|| physical::release(handle, call)));
    cuMemMap: (at: u64, n: usize, offset: usize, handle: u64, flags: u64) => memory::noted(&|| physical::map(at, n, offset, handle, flags, call), |session| session.allocations.mapped(at, handle));
    cuMemUnmap: (at: u64, n: usize) => memory::giving_back(call, |all| all.unmap(at, n, &|| physical::unmap(at, n, call)));
    cuMemSetAccess: (at: u64, n: usize, list: *const Access, count: usize) => physical::set_access(at, n, list, count, call);
    cuMemGetAllocationPropertiesFromHandle: (found: *mut PhysicalProperties, handle: u64) => physical::properties(found.as_mut(), handle, call);

    cuIpcGetMemHandle: (shared: Opaque, at: u64) => physical::share_by_ipc(at, call);
    cuMemExportToShareableHandle: (shared: Opaque, handle: u64, kind: c_int, flags: u64)
        => using(|| physical::share(handle, &|handle| call_with(shared, handle, kind, flags)));
    cuMulticastBindMem: (group: u64, place: usize, handle: u64, offset: usize, n: usize, flags: u64)
        => using(|| physical::share(handle, &|handle| call_with(group, place, handle, offset, n, flags)));
    cuMulticastBindMem_v2 | cuLogicalEndpointBindMem: (group: u64, device: Ordinal, place: usize, handle: u64, offset: usize, n: usize, flags: u64)
        => using(|| physical::share(handle, &|handle| call_with(group, device, place, handle, offset, n, flags)));
    cuMulticastBindAddr: (group: u64, place: usize, at: u64, n: usize, flags: u64) => using(|| physical::share_range(at, n, call));
    cuMulticastBindAddr_v2 | cuLogicalEndpointBindAddr: (group: u64, device: Ordinal, place: usize, at: u64, n: usize, flags: u64)
        => using(|| physical::share_range(at, n, call));
    cuMemGetHandleForAddressRange: (shared: Opaque, at: u64, n: usize, kind: c_int, flags: u64) => using(|| physical::share_range(at, n, call));

    cuPointerGetAttribute: (value: Opaque, which: c_int, at: u64) => pointers::attribute(which, value, at, call);
    cuPointerGetAttributes: (n: c_uint, which: *const c_int, values: *const Opaque, at: u64) => pointers::attributes(n, which, values, at, call);
    cuMemGetAddressRange_v2: (start: *mut u64, n: *mut usize, at: u64) => pointers::range(start, n, at, call);
    cuPointerSetAttribute: (value: Opaque, which: c_int, at: u64) => pointers::set_attribute(which, at, call);
    cuMemGetAccess: (flags: Opaque, location: Opaque, at: u64) => steady(call);

    // A move's copies must not get behind a host function, which may need a thread that the move holds.
    cuLaunchHostFunc | cuLaunchHostFunc_ptsz: (s: Handle, function: Opaque, data: Opaque) => steady(call);
    cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz | cuStreamAddCallback | cuStreamAddCallback_ptsz: (s: Handle, function: Opaque, data: Opaque, flags: c_uint)
        => steady(call);

    // These are not scheduled, but use addresses, which are unmapped for a moment in each move.
    cuStreamWaitValue32 | cuStreamWaitValue32_ptsz | cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz
        | cuStreamWriteValue32 | cuStreamWriteValue32_ptsz | cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz: (s: Handle, at: u64, value: u32, flags: c_uint)
        => using(call);
    cuStreamWaitValue64 | cuStreamWaitValue64_ptsz | cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz
        | cuStreamWriteValue64 | cuStreamWriteValue64_ptsz | cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz: (s: Handle, at: u64, value: u64, flags: c_uint)
        => using(call);
    cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz | cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz: (s: Handle, n: c_uint, list: Opaque, flags: c_uint)
        => using(call);
    cuGraphAddMemcpyNode | cuGraphAddMemsetNode: (node: Opaque, graph: Handle, after: Opaque, n: usize, value: Opaque, context: Handle) => using(call);
    cuGraphAddBatchMemOpNode: (node: Opaque, graph: Handle, after: Opaque, n: usize, value: Opaque) => using(call);
    cuGraphAddChildGraphNode: (node: Opaque, graph: Handle, after: Opaque, n: usize, child: Handle) => using(call);
    cuGraphMemcpyNodeSetParams | cuGraphMemsetNodeSetParams | cuGraphBatchMemOpNodeSetParams | cuGraphNodeSetParams
        | cuGraphNodeSetParams_v2: (node: Handle, value: Opaque) => using(call);
    cuLaunch: (f: Handle) => using(call);
    cuLaunchGrid: (f: Handle, width: c_int, height: c_int) => using(call);
    cuLaunchGridAsync: (f: Handle, width: c_int, height: c_int, s: Handle) => using(call);
    cuLaunchCooperativeKernelMultiDevice: (launches: Opaque, n: c_uint, flags: c_uint) => using(call);
    cuGraphClone: (clone: Opaque, graph: Handle) => using(call);
    cuTexObjectCreate: (it: Opaque, resource: Opaque, texture: Opaque, view: Opaque) => using(call);
    cuTexRefSetAddress_v2: (offset: Opaque, it: Handle, at: u64, n: usize) => using(call);
    cuTexRefSetAddress2D_v3: (it: Handle, shape: Opaque, at: u64, pitch: usize) => using(call);
    cuTensorMapReplaceAddress: (map: Opaque, at: u64) => using(call);
    cuTensorMapSetAllocationClass: (map: Opaque, class: c_int, found: Opaque) => using(call);
    cuTensorMapEncodeTiled: (map: Opaque, kind: c_int, rank: u32, at: u64, sizes: Opaque, strides: Opaque, tile: Opaque, steps: Opaque, interleave: c_int, swizzle: c_int, promotion: c_int, fill: c_int)
        => using(call);
    cuTensorMapEncodeIm2col: (map: Opaque, kind: c_int, rank: u32, at: u64, sizes: Opaque, strides: Opaque, low: Opaque, high: Opaque, channels: u32, pixels: u32, steps: Opaque, interleave: c_int, swizzle: c_int, promotion: c_int, fill: c_int)
        => using(call);
    cuTensorMapEncodeIm2colWide: (map: Opaque, kind: c_int, rank: u32, at: u64, sizes: Opaque, strides: Opaque, low: c_int, high: c_int, channels: u32, pixels: u32, steps: Opaque, interleave: c_int, mode: c_int, swizzle: c_int, promotion: c_int, fill: c_int)
        => using(call);

    cuMemGetInfo: (free: *mut u32, total: *mut u32) => sizes::free_and_total(free, total, call);
    cuMemGetInfo_v2: (free: *mut usize, total: *mut usize) => sizes::free_and_total(free, total, call);
    cuDeviceTotalMem: (total: *mut u32, device: Ordinal) => sizes::total(total, device, call);
    cuDeviceTotalMem_v2: (total: *mut usize, device: Ordinal) => sizes::total(total, device, call);
}
