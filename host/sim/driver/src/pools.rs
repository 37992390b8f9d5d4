//! Stream-ordered pools, and what they keep.

use crate::driver::Driver;
use crate::engine::Point;
use crate::error::*;
use crate::table::Handle;

/// Pools, and the memory of graphs, grow and shrink by this much.
const STEP: u64 = 32 << 20;

pub fn in_steps(bytes: u64) -> u64 {
    bytes.div_ceil(STEP).saturating_mul(STEP)
}

/// What a pool or a physical allocation is made of.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Host,
    Device(usize),
    Managed,
}

impl Place {
    pub fn gpu(self) -> Option<usize> {
        if let Self::Device(gpu) = self { Some(gpu) } else { None }
    }
}

pub struct Pool {
    pub place: Place,
    /// Zero for no limit.
    pub max_size: u64,
    pub release_threshold: u64,
    pub used: u64,
    pub reserved: u64,
    /// The highest of those two.
    pub most: [u64; 2],
    /// Frees that no synchronize has seen yet. Their own stream can reuse them at once, and others once they have run.
    pub freeing: Vec<(Point, u64)>,
    /// It lasts until its allocations are gone.
    pub destroyed: bool,
}

impl Pool {
    pub fn new(place: Place, max_size: u64) -> Self {
        Self {
            place,
            max_size,
            release_threshold: 0,
            used: 0,
            reserved: 0,
            most: [0; 2],
            freeing: Vec::new(),
            destroyed: false,
        }
    }
}

impl Driver {
    pub fn pool(&mut self, handle: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(handle).ok().filter(|pool| !pool.destroyed).ok_or(INVALID_VALUE)
    }

    /// For an allocation at this point of a stream.
    pub fn draw(&mut self, handle: Handle, at: Point, bytes: u64) -> Result {
        self.pool(handle)?;
        let pool = self.pools.get(handle)?;
        let is_own = |point: &Point| (point.gpu, point.position.stream) == (at.gpu, at.position.stream);
        let reusable: Vec<_> = pool
            .freeing
            .iter()
            .map(|(point, _)| is_own(point) || self.gpus[point.gpu].model.reached(point.position))
            .collect();
        let barred: u64 =
            pool.freeing.iter().zip(&reusable).map(|((_, bytes), &can)| if can { 0 } else { *bytes }).sum();
        let used = pool.used.saturating_add(bytes);
        ensure(pool.max_size == 0 || used <= pool.max_size, OUT_OF_MEMORY)?;
        let growth = in_steps(used.saturating_add(barred)).saturating_sub(pool.reserved);
        pool.place.gpu().map_or(Ok(()), |gpu| self.gpus[gpu].usage.take(growth))?;

        let (pool, mut wanted) = (self.pool(handle)?, bytes);
        for ((_, freed), _) in pool.freeing.iter_mut().zip(reusable).filter(|(_, can)| *can) {
            let reused = wanted.min(*freed);
            (*freed, wanted) = (*freed - reused, wanted - reused);
        }
        pool.freeing.retain(|(_, bytes)| *bytes > 0);
        (pool.used, pool.reserved) = (used, pool.reserved + growth);
        pool.most = [pool.most[0].max(pool.reserved), pool.most[1].max(used)];
        Ok(())
    }

    pub fn trim(&mut self, handle: Handle, keep: u64) {
        let Ok(pool) = self.pools.get_mut(handle) else { return };
        let busy = pool.used + pool.freeing.iter().map(|(_, bytes)| bytes).sum::<u64>();
        let released = pool.reserved.saturating_sub(in_steps(if pool.destroyed { busy } else { busy.max(keep) }));
        pool.reserved -= released;
        let (gpu, is_over) = (pool.place.gpu(), pool.destroyed && busy == 0);
        gpu.into_iter().for_each(|gpu| self.gpus[gpu].usage.give_back(released));
        if is_over {
            _ = self.pools.remove(handle);
        }
    }

    /// Trims each pool to its release threshold, or with `all` to nothing.
    pub fn trim_pools(&mut self, all: bool) {
        let keeps: Vec<_> = self.pools.iter().map(|(handle, pool)| (handle, pool.release_threshold)).collect();
        keeps.into_iter().for_each(|(handle, keep)| self.trim(handle, if all { 0 } else { keep }));
    }

    /// After a synchronize, or before a context's streams go.
    pub fn observe_frees(&mut self) {
        let gpus = &self.gpus;
        for pool in self.pools.values_mut() {
            pool.freeing.retain(|(point, _)| !gpus[point.gpu].model.reached(point.position));
        }
        self.trim_pools(false);
    }
}
