//! Stream-ordered pools: where each is, and allocating from one within the cap.

use std::sync::{Arc, Mutex};

use cugate_core::MOST_BYTES;
use cugate_cuda::memory::Place;
use cugate_cuda::{Handle, OUT_OF_MEMORY, Ordinal, SUCCESS, Status};
use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::budgets::Budgets;
use super::reserve::{Draw, Reserve, Source};
use crate::device::capture::relaxed;
use crate::process::guard::lock;

struct Pool {
    place: Place,
    /// We can stand in for it.
    is_ordinary: bool,
    /// From its first allocation on, with the GPU that it is charged to.
    reserve: Option<(Ordinal, Arc<Reserve>)>,
}

#[derive(Default)]
pub struct Pools(Mutex<FxHashMap<Handle, Pool>>);

impl Pools {
    pub fn locate(&self, pool: Handle, place: Place, is_ordinary: bool) {
        lock(&self.0).entry(pool).or_insert(Pool { place, is_ordinary, reserve: None });
    }

    /// The pool's GPU, if its memory can be made to move.
    pub fn movable_on(&self, pool: Handle) -> Option<Ordinal> {
        match lock(&self.0).get(&pool)? {
            &Pool { place: Place::Device(device), is_ordinary: true, .. } => Some(device),
            _ => None,
        }
    }

    /// Nothing for a pool on the host. One that we have not seen made is on the stream's GPU.
    pub fn find<'a>(
        &self,
        budgets: &'a Budgets,
        pool: Handle,
        of_stream: Ordinal,
    ) -> Option<(&'a Budget, Arc<Reserve>)> {
        let known = lock(&self.0).get(&pool).map(|pool| (pool.place, pool.reserve.clone()));
        let (place, reserve) = known.unwrap_or((Place::Device(of_stream), None));
        if let Some((device, reserve)) = reserve {
            return Some((budgets.of(device)?, reserve));
        }
        let (device, managed) = match place {
            Place::Host => return None,
            Place::Device(device) => (device, false),
            Place::Managed(preferred) => (preferred.unwrap_or(of_stream), true),
        };
        let budget = budgets.of(device)?;
        budgets.expect_reserves();
        let mut pools = lock(&self.0);
        let entry = &mut pools.entry(pool).or_insert(Pool { place, is_ordinary: true, reserve: None }).reserve;
        Some((budget, entry.get_or_insert_with(|| (device, budget.add_pool(pool, managed))).1.clone()))
    }

    /// We let go first, because the driver reuses the handle.
    pub fn destroy(&self, handle: Handle, call: &dyn Fn() -> Status) -> Status {
        let pool = lock(&self.0).remove(&handle);
        let reserve = pool.as_ref().and_then(|pool| Some(pool.reserve.as_ref()?.1.clone()));
        reserve.iter().for_each(|reserve| reserve.set_source(Source::Gone));
        let status = call();
        if status != SUCCESS {
            lock(&self.0).extend(pool.map(|pool| (handle, pool)));
            reserve.iter().for_each(|reserve| reserve.set_source(Source::Pool(handle)));
        }
        reserve.map(|reserve| reserve.settle());
        status
    }
}

/// Only the driver knows whether it can reuse what the pool keeps. So the call is made if that would be enough, and is
/// taken back if the pool grew past the cap instead. `take_back` frees it, at once if it is told that it may.
pub fn allocate(
    (budget, reserve): (&Budget, Arc<Reserve>),
    stream: Handle,
    bytes: u64,
    call: &dyn Fn() -> Status,
    take_back: impl FnOnce(bool),
) -> Result<Draw, Status> {
    budget.link.may_allocate(bytes.min(MOST_BYTES)).then_some(()).ok_or(OUT_OF_MEMORY)?;
    let (draw, changing) = budget.draw(&reserve, bytes)?;
    let status = call();
    let draw = (status == SUCCESS).then_some(draw);
    let grew = reserve.settle();
    drop(changing);
    let draw = draw.ok_or(status)?;
    if !grew || budget.can_fit(0) {
        return Ok(draw);
    }
    // Earlier work in the stream may still be using a part of it. It then goes only at the next synchronize.
    // SAFETY: the application is using the stream.
    relaxed(budget.driver, || take_back(unsafe { budget.driver.stream_query(stream) } == SUCCESS));
    drop(draw);
    reserve.cut_back();
    Err(budget.refuse(bytes))
}
