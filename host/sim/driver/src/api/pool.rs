//! Stream-ordered allocation.

use cugate_sim_gpu::Op;

use super::virtual_memory::Properties;
use super::*;
use crate::allocations::{Allocation, Origin};
use crate::command::{Command, Effect};
use crate::graph::{Content, Kind};
use crate::pools::{Place, Pool};

const RELEASE_THRESHOLD: u32 = 4;

/// The start of `CUmemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PoolProperties(Properties, u64);

fn default_pool(d: &mut Call, gpu: usize) -> Handle {
    let pool = d.gpus[gpu].default_pool.unwrap_or_else(|| d.pools.insert(Pool::new(Place::Device(gpu), 0)));
    *d.gpus[gpu].default_pool.insert(pool)
}

fn current_pool(d: &mut Call, gpu: usize) -> Handle {
    d.gpus[gpu].pool.unwrap_or_else(|| default_pool(d, gpu))
}

/// `on_gpu` picks among a GPU's. Other places have one each.
fn pool_at(d: &mut Call, location: In<[u32; 2]>, kind: u32, on_gpu: fn(&mut Call, usize) -> Handle) -> Result<Handle> {
    let place = Properties::new(kind, location.get()?).place(d)?;
    if let Place::Device(gpu) = place {
        return Ok(on_gpu(d, gpu));
    }
    let known = d.other_pools.iter().copied().find(|&pool| d.pools.get(pool).is_ok_and(|pool| pool.place == place));
    let pool = known.unwrap_or_else(|| d.pools.insert(Pool::new(place, 0)));
    d.other_pools.extend(known.is_none().then_some(pool));
    Ok(pool)
}

fn allocate(d: &mut Call, out: Out<usize>, size: usize, pool: Option<Handle>, stream: Handle) -> Result {
    let stream = d.stream(stream)?;
    d.forbid_implicit(stream)?;
    out.set(0)?;
    let (stream_gpu, lane) = d.streams.get(stream).map(|stream| (stream.gpu, stream.lane))?;
    d.catch_up(stream_gpu);
    let handle = pool.unwrap_or_else(|| current_pool(d, stream_gpu));
    let gpu = d.pool(handle)?.place.gpu().unwrap_or(stream_gpu);
    if size == 0 {
        return Ok(());
    } else if d.streams.get(stream)?.capture.is_some() {
        let after = d.frontier(stream)?.1.clone();
        let block = d.place_block(&after, gpu, size)?;
        return d.capture_content(stream, Content::memory(Kind::Allocate, block)).and(out.set(block.address));
    }
    let (address, at) = (d.allocate(Allocation::new(size, Origin::Pool(handle), gpu, 0))?, d.tail(stream_gpu, lane));
    d.draw(handle, at, size as u64).inspect_err(|_| _ = d.allocations.by_address.remove(&address))?;
    out.set(address)
}

fn free(d: &mut Call, address: usize, stream: Handle) -> Result {
    let stream = d.stream(stream)?;
    if address != 0 && d.streams.get(stream)?.capture.is_some() {
        return graph_memory::release(d, address).and_then(|content| d.capture_content(stream, content));
    }
    let found = d.allocations.by_address.get(&address).map(|found| (found.origin, found.size as u64));
    ensure(
        address == 0 || matches!(found, Some((Origin::Pool(_) | Origin::Device | Origin::Graph, _))),
        INVALID_VALUE,
    )?;
    d.forbid_implicit(stream)?;
    if let Some((Origin::Pool(pool), size)) = found {
        let at = d.streams.get(stream).map(|stream| d.tail(stream.gpu, stream.lane))?;
        let pool = d.pools.get_mut(pool)?;
        pool.used -= size;
        pool.freeing.push((at, size));
        d.allocations.by_address.entry(address).and_modify(|found| found.origin = Origin::Leaving);
    }
    d.submit(stream, [Command::new("", Op::Mark, Effect::Free(address))])
}

api! {
    fn cuMemAllocAsync @11020, cuMemAllocAsync_ptsz @11020: (out: Out<usize>, size: usize, stream: Handle) { |d|
        allocate(d, out, size, None, stream)
    }
    fn cuMemAllocFromPoolAsync @11020, cuMemAllocFromPoolAsync_ptsz @11020:
        (out: Out<usize>, size: usize, pool: Handle, stream: Handle) { |d|
        allocate(d, out, size, Some(pool), stream)
    }
    fn cuMemFreeAsync @11020, cuMemFreeAsync_ptsz @11020: (address: usize, stream: Handle) { |d| free(d, address, stream) }
    fn cuMemGetDefaultMemPool @13000: (out: Out<Handle>, location: In<[u32; 2]>, kind: u32) { |d|
        out.set(pool_at(d, location, kind, default_pool)?)
    }
    fn cuMemGetMemPool @13000: (out: Out<Handle>, location: In<[u32; 2]>, kind: u32) { |d|
        out.set(pool_at(d, location, kind, current_pool)?)
    }
    fn cuDeviceGetDefaultMemPool @11020: (out: Out<Handle>, device: i32) { |d|
        d.ordinal(device).and_then(|gpu| out.set(default_pool(d, gpu)))
    }
    fn cuDeviceGetMemPool @11020: (out: Out<Handle>, device: i32) { |d|
        d.ordinal(device).and_then(|gpu| out.set(current_pool(d, gpu)))
    }
    fn cuDeviceSetMemPool @11020: (device: i32, pool: Handle) { |d|
        let gpu = d.ordinal(device)?;
        ensure(d.pool(pool)?.place == Place::Device(gpu), INVALID_VALUE).map(|()| d.gpus[gpu].pool = Some(pool))
    }
    fn cuMemPoolCreate @11020: (out: Out<Handle>, properties: In<PoolProperties>) { |d|
        out.check()?;
        let PoolProperties(properties, max_size) = properties.get()?;
        properties.place(d).and_then(|place| out.set(d.pools.insert(Pool::new(place, max_size))))
    }
    fn cuMemPoolDestroy @11020: (pool: Handle) { |d|
        ensure(d.gpus.iter().all(|gpu| gpu.default_pool != Some(pool)) && !d.other_pools.contains(&pool), INVALID_VALUE)?;
        d.gpus.iter_mut().for_each(|gpu| _ = gpu.pool.take_if(|current| *current == pool));
        d.pool(pool)?.destroyed = true;
        d.trim(pool, 0);
        Ok(())
    }
    fn cuMemPoolTrimTo @11020: (pool: Handle, keep: u64) { |d|
        d.forbid_unsafe_call()?;
        d.pool(pool)?;
        d.trim(pool, keep);
        Ok(())
    }
    // Access is not checked, so the remaining arguments are ignored.
    fn cuMemPoolSetAccess @11020: (pool: Handle) { |d| d.pool(pool).map(drop) }
    fn cuMemPoolSetAttribute @11020: (pool: Handle, which: u32, value: In<u64>) { |d|
        let pool = d.pool(pool)?;
        match which {
            1..RELEASE_THRESHOLD => {}
            RELEASE_THRESHOLD => pool.release_threshold = value.get()?,
            6 => pool.most[0] = pool.reserved,
            8 => pool.most[1] = pool.used,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }
    fn cuMemPoolGetAttribute @11020: (pool: Handle, which: u32, out: Out<u64>) { |d|
        d.forbid_unsafe_call()?;
        let pool = d.pool(pool)?;
        match which {
            1..RELEASE_THRESHOLD => out.cast().set(1u32),
            RELEASE_THRESHOLD => out.set(pool.release_threshold),
            5 => out.set(pool.reserved),
            6 => out.set(pool.most[0]),
            7 => out.set(pool.used),
            8 => out.set(pool.most[1]),
            _ => Err(INVALID_VALUE),
        }
    }
}
