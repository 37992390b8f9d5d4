//! Primary and created contexts.

use super::*;
use crate::threads::{context_stack, current_context};

pub const GREATEST_PRIORITY: i32 = -5;

fn create(d: &mut Call, out: Out<Handle>, flags: u32, device: i32) -> Result {
    let gpu = d.ordinal(device)?;
    out.check()?;
    ensure(flags <= 0xff, INVALID_VALUE)?;
    let context = d.create_context(gpu, flags)?;
    context_stack(|stack| stack.push(context));
    out.set(context)
}

fn synchronize(d: &mut Call, handle: Handle) -> Result {
    let context = d.context_or_current(handle)?;
    d.invalidate(|capture| capture.context == context, STREAM_CAPTURE_UNSUPPORTED)?;
    d.drain(if handle == 0 { current_context().ok_or(INVALID_CONTEXT)? } else { handle })
}

fn named(d: &mut Call, context: Handle) -> Result<&mut crate::driver::Context> {
    let context = d.context_or_current(context)?;
    d.contexts.get_mut(context)
}

fn limit(d: &mut Call, which: u32) -> Result<&mut usize> {
    named(d, 0)?.limits.get_mut(which as usize).ok_or(UNSUPPORTED_LIMIT)
}

api! {
    fn cuDevicePrimaryCtxRetain @7000: (out: Out<Handle>, device: i32) { |d|
        let gpu = d.ordinal(device)?;
        out.check()?;
        out.set(d.retain_primary(gpu)?)
    }
    fn cuDevicePrimaryCtxRelease @7000, cuDevicePrimaryCtxRelease_v2 @11000: (device: i32) { |d|
        d.ordinal(device).and_then(|gpu| d.release_primary(gpu))
    }
    fn cuDevicePrimaryCtxReset @7000, cuDevicePrimaryCtxReset_v2 @11000: (device: i32) { |d|
        d.gpus[d.ordinal(device)?].primary.map_or(Ok(()), |context| d.clear_context(context))
    }
    fn cuDevicePrimaryCtxSetFlags @7000, cuDevicePrimaryCtxSetFlags_v2 @11000: (device: i32, flags: u32) { |d|
        let gpu = d.ordinal(device)?;
        ensure(flags <= 0xff, INVALID_VALUE)?;
        d.gpus[gpu].primary_flags = flags;
        d.gpus[gpu].primary.map_or(Ok(()), |context| d.contexts.get_mut(context).map(|context| context.flags = flags))
    }
    fn cuDevicePrimaryCtxGetState @7000: (device: i32, flags: Out<u32>, active: Out<i32>) { |d|
        let gpu = &d.gpus[d.ordinal(device)?];
        flags.set(gpu.primary_flags)?;
        active.set(gpu.primary.is_some_and(|context| d.context_or_current(context).is_ok()).into())
    }
    fn cuCtxCreate @2000, cuCtxCreate_v2 @3020: (out: Out<Handle>, flags: u32, device: i32) { |d| create(d, out, flags, device) }
    fn cuCtxCreate_v3 @11040: (out: Out<Handle>, _affinity: usize, _count: i32, flags: u32, device: i32) { |d|
        create(d, out, flags, device)
    }
    fn cuCtxCreate_v4 @12050: (out: Out<Handle>, _parameters: usize, flags: u32, device: i32) { |d|
        create(d, out, flags, device)
    }
    fn cuCtxDestroy @2000, cuCtxDestroy_v2 @4000: (context: Handle) { |d|
        ensure(context != 0, INVALID_VALUE)?;
        ensure(d.gpus.iter().all(|gpu| gpu.primary != Some(context)), INVALID_CONTEXT)?;
        d.clear_context(context)?;
        context_stack(|stack| stack.pop_if(|top| *top == context));
        d.contexts.remove(context).map(drop)
    }
    // Only what was attached can be detached.
    fn cuCtxAttach @2000: (out: Out<Handle>, _flags: u32) { |d| out.set(d.current()?) }
    fn cuCtxDetach @2000: (context: Handle) { |d| ensure(d.current()? == context, INVALID_CONTEXT) }
    fn cuCtxPushCurrent @2000, cuCtxPushCurrent_v2 @4000: (context: Handle) { |d|
        ensure(context != 0, INVALID_VALUE)?;
        d.contexts.get(d.underlying(context)).map(|_| context_stack(|stack| stack.push(context)))
    }
    fn cuCtxPopCurrent @2000, cuCtxPopCurrent_v2 @4000: (out: Out<Handle>) { |_|
        out.set_optional(context_stack(Vec::pop).ok_or(INVALID_CONTEXT)?)
    }
    fn cuCtxSetCurrent @4000: (context: Handle) { |d|
        let next = (context != 0).then(|| d.contexts.get(d.underlying(context)).map(|_| context)).transpose()?;
        context_stack(|stack| {
            stack.pop();
            stack.extend(next);
        });
        Ok(())
    }
    fn cuCtxGetCurrent @4000: (out: Out<Handle>) { |_| out.set(current_context().unwrap_or(0)) }
    fn cuCtxGetDevice @2000: (out: Out<i32>) { |d| out.set(named(d, 0)?.gpu as i32) }
    fn cuCtxGetDevice_v2 @13000: (out: Out<i32>, context: Handle) { |d| out.set(named(d, context)?.gpu as i32) }
    fn cuCtxGetId @12000: (context: Handle, out: Out<u64>) { |d| out.set(named(d, context)?.id) }
    fn cuCtxGetFlags @7000: (out: Out<u32>) { |d| out.set(named(d, 0)?.flags) }
    fn cuCtxSetFlags @12010: (flags: u32) { |d| named(d, 0).map(|context| context.flags = flags) }
    fn cuCtxGetApiVersion @3020: (context: Handle, out: Out<u32>) { |d| named(d, context).and_then(|_| out.set(3020)) }
    fn cuCtxSynchronize @2000: () { |d| synchronize(d, 0) }
    fn cuCtxSynchronize_v2 @13000: (context: Handle) { |d| synchronize(d, context) }
    fn cuCtxGetStreamPriorityRange @5050: (least: Out<i32>, greatest: Out<i32>) { |d|
        d.current()?;
        least.set_optional(0)?;
        greatest.set_optional(GREATEST_PRIORITY)
    }
    fn cuCtxGetLimit @3010: (out: Out<usize>, which: u32) { |d| out.set(*limit(d, which)?) }
    fn cuCtxSetLimit @3010: (which: u32, value: usize) { |d|
        let context = d.context_or_current(0)?;
        if which == 0 { d.resize_stacks(context, value) } else { limit(d, which).map(|limit| *limit = value) }
    }
    // These are preferences, which a driver may ignore.
    fn cuCtxSetCacheConfig @3020, cuCtxSetSharedMemConfig @4020: (_preference: u32) { |d| d.current().map(drop) }
    fn cuCtxGetCacheConfig @3020, cuCtxGetSharedMemConfig @4020: (out: Out<u32>) { |d| d.current().and_then(|_| out.set(0)) }
    fn cuCtxEnablePeerAccess @4000: (peer: Handle, flags: u32) { |d|
        ensure(flags == 0, INVALID_VALUE)?;
        let gpu = d.contexts.get(peer)?.gpu;
        let context = named(d, 0)?;
        ensure(gpu != context.gpu, PEER_ACCESS_UNSUPPORTED)?;
        ensure(!context.peers.contains(&peer), PEER_ACCESS_ALREADY_ENABLED).map(|()| context.peers.push(peer))
    }
    fn cuCtxDisablePeerAccess @4000: (peer: Handle) { |d|
        let peers = &mut named(d, 0)?.peers;
        ensure(peers.contains(&peer), PEER_ACCESS_NOT_ENABLED).map(|()| peers.retain(|&other| other != peer))
    }
}
