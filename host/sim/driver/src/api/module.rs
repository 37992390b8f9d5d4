//! Modules, libraries and their functions. Any image loads, and has every name that is asked for.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::device::{MAX_THREADS, SHARED_MEMORY, SHARED_MEMORY_OPT_IN};
use super::*;
use crate::allocations::{Allocation, Origin};
use crate::driver::{Function, Module, SPEC};

pub const REGISTERS: u32 = 32;
pub const LOCAL_MEMORY: usize = 3;
const DEEP_STACK: u32 = 4096;
pub const MAX_DYNAMIC_SHARED: usize = 8;
/// The image is never read, so every global variable gets this much.
const GLOBAL_SIZE: usize = 1 << 16;

fn code_size(d: &Call, context: Handle) -> Result<u64> {
    Ok(d.gpus[d.contexts.get(context)?.gpu].usage.module())
}

fn load(d: &mut Call, out: Out<Handle>, image: In<u8>, context: Option<Handle>) -> Result {
    image.get()?;
    out.check()?;
    // Loading code into a context may wait for its running work, so here it always does.
    if let Some(context) = context {
        d.drain(context)?;
        let bytes = code_size(d, context)?;
        d.charge_context(context, bytes)?;
    }
    out.set(d.modules.insert(Module { context, library: None, globals: Default::default() }))
}

fn load_module(d: &mut Call, out: Out<Handle>, image: In<u8>) -> Result {
    let context = d.current()?;
    load(d, out, image, Some(context))
}

fn existing(path: In<c_char>) -> Result<In<u8>> {
    ensure(std::path::Path::new(OsStr::from_bytes(path.text()?.to_bytes())).is_file(), FILE_NOT_FOUND)?;
    Ok(path.cast())
}

fn unload(d: &mut Call, handle: Handle) -> Result {
    let copies = d.modules.iter().filter(|(_, module)| module.library == Some(handle)).map(|(copy, _)| copy);
    copies.collect::<Vec<_>>().into_iter().try_for_each(|copy| unload(d, copy))?;
    if let Some(context) = d.modules.get(handle)?.context {
        d.drain(context)?;
        let bytes = code_size(d, context)?;
        d.refund_context(context, bytes)?;
    }
    d.functions.remove_if(|function| function.module == handle);
    d.modules.remove(handle)?.globals.into_values().try_for_each(|address| d.free(address))
}

fn function(d: &mut Call, module: Handle, name: &CStr) -> Result<Handle> {
    let context = d.modules.get(module)?.context;
    if let Some((handle, _)) = d.functions.iter().find(|(_, found)| found.module == module && *found.c_name == *name) {
        return Ok(handle);
    }
    let stack = if name == c"cugate_deep" { DEEP_STACK } else { 0 };
    let attributes = [MAX_THREADS, 0, 0, stack, REGISTERS, 90, 90, 0, SHARED_MEMORY, u32::MAX, 0, 0, 0, 0, 0, 0];
    let (c_name, name, attributes) = (name.into(), name.to_string_lossy().into(), attributes.map(u32::cast_signed));
    Ok(d.functions.insert(Function { module, context, c_name, name, attributes }))
}

/// The current context's copy of a library.
fn library_module(d: &mut Call, library: Handle) -> Result<Handle> {
    ensure(d.modules.get(library)?.context.is_none(), INVALID_HANDLE)?;
    let (context, library) = (Some(d.current()?), Some(library));
    let copy = d
        .modules
        .iter()
        .find(|(_, module)| (module.context, module.library) == (context, library))
        .map(|found| found.0);
    if let (None, Some(context)) = (copy, context) {
        let bytes = code_size(d, context)?;
        d.charge_context(context, bytes)?;
    }
    Ok(copy.unwrap_or_else(|| d.modules.insert(Module { context, library, globals: Default::default() })))
}

fn global(d: &mut Call, address: Out<usize>, size: Out<usize>, module: Handle, name: In<c_char>) -> Result {
    let (context, name) = (d.modules.get(module)?.context.ok_or(INVALID_HANDLE)?, name.text()?);
    if !d.modules.get(module)?.globals.contains_key(name) {
        let allocation = Allocation::new(GLOBAL_SIZE, Origin::Device, d.usable(context)?.gpu, context);
        let address = d.allocate(allocation)?;
        d.modules.get_mut(module)?.globals.insert(name.into(), address);
    }
    address.set_optional(d.modules.get(module)?.globals[name])?;
    size.set_optional(GLOBAL_SIZE)
}

/// Functions and kernels have separate calls, and each refuses the other's handles.
fn typed(d: &mut Call, handle: Handle, kernel: bool) -> Result<&mut Function> {
    d.functions.get_mut(handle).ok().filter(|function| function.context.is_none() == kernel).ok_or(INVALID_HANDLE)
}

fn attribute(function: &Function, which: u32) -> Result<i32> {
    function.attributes.get(which as usize).copied().ok_or(INVALID_VALUE)
}

fn set_attribute(function: &mut Function, which: u32, value: i32) -> Result {
    let which = which as usize;
    ensure((MAX_DYNAMIC_SHARED..function.attributes.len()).contains(&which), INVALID_VALUE)?;
    ensure(which != MAX_DYNAMIC_SHARED || value as u32 <= SHARED_MEMORY_OPT_IN, INVALID_VALUE)?;
    function.attributes[which] = value;
    Ok(())
}

fn resident_blocks(d: &Call, function: Handle, threads: i32, shared: usize) -> Result<u32> {
    d.functions.get(function)?;
    ensure(threads > 0, INVALID_VALUE)?;
    Ok(SPEC.resident_blocks(threads as u32, shared.try_into().unwrap_or(u32::MAX), REGISTERS))
}

api! {
    fn cuModuleLoad @2000: (out: Out<Handle>, path: In<c_char>) { |d| load_module(d, out, existing(path)?) }
    fn cuModuleLoadData @2000, cuModuleLoadFatBinary @2000: (out: Out<Handle>, image: In<u8>) { |d| load_module(d, out, image) }
    fn cuModuleLoadDataEx @2010: (out: Out<Handle>, image: In<u8>, _count: u32, _options: usize, _values: usize) { |d|
        load_module(d, out, image)
    }
    fn cuModuleUnload @2000, cuLibraryUnload @12000: (handle: Handle) { |d| unload(d, handle) }
    fn cuModuleGetLoadingMode @11070: (out: Out<u32>) { |_| out.set(2) }
    fn cuModuleGetFunction @2000, cuLibraryGetKernel @12000: (out: Out<Handle>, module: Handle, name: In<c_char>) { |d|
        out.set(function(d, module, name.text()?)?)
    }
    fn cuModuleGetGlobal_v2 @3020: (address: Out<usize>, size: Out<usize>, module: Handle, name: In<c_char>) { |d|
        global(d, address, size, module, name)
    }
    // The JIT and library options that follow are not read.
    fn cuLibraryLoadData @12000: (out: Out<Handle>, image: In<u8>) { |d| load(d, out, image, None) }
    fn cuLibraryLoadFromFile @12000: (out: Out<Handle>, path: In<c_char>) { |d| load(d, out, existing(path)?, None) }
    fn cuLibraryGetModule @12000: (out: Out<Handle>, library: Handle) { |d| out.set(library_module(d, library)?) }
    fn cuLibraryGetGlobal @12000: (address: Out<usize>, size: Out<usize>, library: Handle, name: In<c_char>) { |d|
        let module = library_module(d, library)?;
        global(d, address, size, module, name)
    }
    fn cuKernelGetFunction @12000: (out: Out<Handle>, kernel: Handle) { |d|
        let kernel = typed(d, kernel, true)?;
        let (library, name, attributes) = (kernel.module, kernel.c_name.clone(), kernel.attributes);
        let module = library_module(d, library)?;
        let handle = function(d, module, &name)?;
        d.functions.get_mut(handle)?.attributes = attributes;
        out.set(handle)
    }
    fn cuFuncGetName @12030: (out: Out<*const c_char>, handle: Handle) { |d| out.set(typed(d, handle, false)?.c_name.as_ptr()) }
    fn cuKernelGetName @12030: (out: Out<*const c_char>, handle: Handle) { |d| out.set(typed(d, handle, true)?.c_name.as_ptr()) }
    fn cuFuncGetModule @11000: (out: Out<Handle>, handle: Handle) { |d| out.set(typed(d, handle, false)?.module) }
    fn cuKernelGetLibrary @12050: (out: Out<Handle>, handle: Handle) { |d| out.set(typed(d, handle, true)?.module) }
    fn cuFuncGetAttribute @2020: (out: Out<i32>, which: u32, handle: Handle) { |d|
        out.set(attribute(typed(d, handle, false)?, which)?)
    }
    fn cuKernelGetAttribute @12000: (out: Out<i32>, which: u32, handle: Handle, device: i32) { |d|
        d.ordinal(device)?;
        out.set(attribute(typed(d, handle, true)?, which)?)
    }
    fn cuFuncSetAttribute @9000: (handle: Handle, which: u32, value: i32) { |d|
        set_attribute(typed(d, handle, false)?, which, value)
    }
    fn cuKernelSetAttribute @12000: (which: u32, value: i32, handle: Handle, device: i32) { |d|
        d.ordinal(device)?;
        set_attribute(typed(d, handle, true)?, which, value)
    }
    fn cuFuncSetCacheConfig @3000, cuFuncSetSharedMemConfig @4020: (handle: Handle, _preference: u32) { |d|
        typed(d, handle, false).map(drop)
    }
    fn cuFuncLoad @12040: (handle: Handle) { |d| typed(d, handle, false).map(drop) }
    fn cuFuncIsLoaded @12040: (out: Out<u32>, handle: Handle) { |d| typed(d, handle, false).and_then(|_| out.set(1)) }
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor @6050, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags @7000:
        (out: Out<u32>, function: Handle, threads: i32, shared: usize) { |d|
        out.set(resident_blocks(d, function, threads, shared)?)
    }
    fn cuOccupancyMaxPotentialBlockSize @6050, cuOccupancyMaxPotentialBlockSizeWithFlags @7000:
        (grid: Out<u32>, block: Out<i32>, function: Handle, _shared_for: usize, shared: usize, limit: i32) { |d|
        let threads = if limit > 0 { limit.min(MAX_THREADS as i32) } else { MAX_THREADS as i32 };
        grid.set(resident_blocks(d, function, threads, shared)? * SPEC.multiprocessors)?;
        block.set(threads)
    }
}
