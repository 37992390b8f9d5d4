//! Stream-ordered allocation. A pool keeps nothing in reserve.

use cugate_sim_gpu::Op;

use super::virtual_memory::Properties;
use super::*;
use crate::allocations::{Allocation, Origin, Pool};
use crate::command::{Command, Effect};

const RELEASE_THRESHOLD: u32 = 4;

/// The start of `CUmemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PoolProperties(Properties, u64);

fn create(d: &mut Call, gpu: Option<usize>, max_size: u64) -> Handle {
    d.pools.insert(Pool { gpu, max_size, release_threshold: 0, used: 0, most_used: 0 })
}

fn default_pool(d: &mut Call, gpu: usize) -> Handle {
    let pool = d.gpus[gpu].default_pool.unwrap_or_else(|| create(d, Some(gpu), 0));
    *d.gpus[gpu].default_pool.insert(pool)
}

fn current_pool(d: &mut Call, gpu: usize) -> Handle {
    d.gpus[gpu].pool.unwrap_or_else(|| default_pool(d, gpu))
}

fn allocate(d: &mut Call, out: Out<usize>, size: usize, pool: Option<Handle>, stream: Handle) -> Result {
    let stream = d.stream(stream)?;
    d.forbid_implicit(stream)?;
    out.set(0)?;
    let stream_gpu = d.streams.get(stream)?.gpu;
    d.catch_up(stream_gpu);
    let handle = pool.unwrap_or_else(|| current_pool(d, stream_gpu));
    let &Pool { gpu, max_size, used, .. } = d.pools.get(handle)?;
    let used = used.saturating_add(size as u64);
    ensure(max_size == 0 || used <= max_size, OUT_OF_MEMORY)?;
    if size > 0 {
        let allocation = Allocation::new(size, Origin::Pool(handle), gpu.unwrap_or(stream_gpu), 0);
        out.set(d.allocate(Allocation { charge: gpu.map_or(0, |_| size as u64), ..allocation })?)?;
    }
    let pool = d.pools.get_mut(handle)?;
    (pool.used, pool.most_used) = (used, pool.most_used.max(used));
    Ok(())
}

api! {
    fn cuMemAllocAsync @11020, cuMemAllocAsync_ptsz @11020: (out: Out<usize>, size: usize, stream: Handle) { |d|
        allocate(d, out, size, None, stream)
    }
    fn cuMemAllocFromPoolAsync @11020, cuMemAllocFromPoolAsync_ptsz @11020:
        (out: Out<usize>, size: usize, pool: Handle, stream: Handle) { |d|
        allocate(d, out, size, Some(pool), stream)
    }
    fn cuMemFreeAsync @11020, cuMemFreeAsync_ptsz @11020: (address: usize, stream: Handle) { |d|
        let stream = d.stream(stream)?;
        let origin = d.allocations.by_address.get(&address).map(|found| found.origin);
        ensure(address == 0 || matches!(origin, Some(Origin::Pool(_) | Origin::Device)), INVALID_VALUE)?;
        // A graph needs its memory again at every launch, so a captured free keeps it.
        let effect = if d.streams.get(stream)?.capture.is_some() { Effect::None } else { Effect::Free(address) };
        d.submit(stream, [Command::new("", Op::Mark, effect)])
    }
    fn cuDeviceGetDefaultMemPool @11020: (out: Out<Handle>, device: i32) { |d|
        d.ordinal(device).and_then(|gpu| out.set(default_pool(d, gpu)))
    }
    fn cuDeviceGetMemPool @11020: (out: Out<Handle>, device: i32) { |d|
        d.ordinal(device).and_then(|gpu| out.set(current_pool(d, gpu)))
    }
    fn cuDeviceSetMemPool @11020: (device: i32, pool: Handle) { |d|
        let gpu = d.ordinal(device)?;
        ensure(d.pools.get(pool)?.gpu == Some(gpu), INVALID_VALUE).map(|()| d.gpus[gpu].pool = Some(pool))
    }
    fn cuMemPoolCreate @11020: (out: Out<Handle>, properties: In<PoolProperties>) { |d|
        out.check()?;
        let PoolProperties(properties, max_size) = properties.get()?;
        properties.gpu(d).and_then(|gpu| out.set(create(d, gpu, max_size)))
    }
    fn cuMemPoolDestroy @11020: (pool: Handle) { |d|
        ensure(d.gpus.iter().all(|gpu| gpu.default_pool != Some(pool)), INVALID_VALUE)?;
        d.gpus.iter_mut().for_each(|gpu| _ = gpu.pool.take_if(|current| *current == pool));
        d.pools.remove(pool).map(drop)
    }
    // The remaining arguments are ignored: a pool has no reserve to trim, and access is not checked.
    fn cuMemPoolTrimTo @11020, cuMemPoolSetAccess @11020: (pool: Handle) { |d| d.pools.get(pool).map(drop) }
    fn cuMemPoolSetAttribute @11020: (pool: Handle, which: u32, value: In<u64>) { |d|
        let pool = d.pools.get_mut(pool)?;
        match which {
            1..RELEASE_THRESHOLD => {}
            RELEASE_THRESHOLD => pool.release_threshold = value.get()?,
            6 | 8 => pool.most_used = pool.used,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }
    fn cuMemPoolGetAttribute @11020: (pool: Handle, which: u32, out: Out<u64>) { |d|
        let pool = d.pools.get(pool)?;
        match which {
            1..RELEASE_THRESHOLD => out.cast().set(1u32),
            RELEASE_THRESHOLD => out.set(pool.release_threshold),
            5 | 7 => out.set(pool.used),
            6 | 8 => out.set(pool.most_used),
            _ => Err(INVALID_VALUE),
        }
    }
}
