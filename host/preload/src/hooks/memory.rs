//! Calls that allocate, map and free device memory.

use cugate_cuda::memory::{Array, PhysicalProperties, Place};
use cugate_cuda::{Handle, Ordinal, SUCCESS, Status};

use super::movable;
use super::residence::allocating;
use crate::device::capture;
use crate::memory::allocations::{Allocation, Allocations};
use crate::memory::budget::Budget;
use crate::memory::{arrays, pools};
use crate::session::Session;

/// The alignment that the driver gives the rows of a pitched allocation.
pub const PITCH: usize = 512;

/// The budget of the current context's GPU, and the context that owns what is allocated in it.
#[inline]
pub fn current(session: &Session) -> Option<(&'static Budget, Handle)> {
    let context = session.registry.current()?;
    Some((session.budgets.of(context.ordinal)?, context.owner))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate(address: *mut u64, bytes: usize, managed: bool, call: &dyn Fn() -> Status) -> Status {
    let Some(session) = Session::start().filter(|_| !address.is_null() && bytes > 0) else { return call() };
    let Some((budget, owner)) = current(session) else { return call() };
    // SAFETY: the driver has written it by then.
    session
        .allocations
        .allocate(budget, bytes as u64, managed, call, || Allocation::Pointer(unsafe { *address }, owner))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_pitched(address: *mut u64, width: usize, height: usize, call: &dyn Fn() -> Status) -> Status {
    // SAFETY: passed on to the caller.
    unsafe { allocate(address, width.div_ceil(PITCH).saturating_mul(PITCH).saturating_mul(height), false, call) }
}

/// # Safety
/// `array` is the call's output.
pub unsafe fn create_array(array: *mut Handle, shape: Option<Array>, levels: u32, call: &dyn Fn() -> Status) -> Status {
    let Some((session, shape)) = Session::start().zip(shape).filter(|_| !array.is_null()) else { return call() };
    let Some((budget, owner)) = current(session) else { return call() };
    match arrays::bytes(shape, levels, budget.is_strict()) {
        0 => call(),
        bytes => {
            // SAFETY: the driver has written it by then.
            session.allocations.allocate(budget, bytes, false, call, || Allocation::Array(unsafe { *array }, owner))
        }
    }
}

/// The GPU of a pool, if we know it to be on one.
pub fn device_of(pool: Handle) -> Option<Ordinal> {
    Session::get()?.pools.movable_on(pool)
}

/// Without a pool it is the stream's own. Under capture the memory is the graph's, and is charged at its launch.
///
/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_on(
    stream: Handle,
    pool: Option<Handle>,
    address: *mut u64,
    bytes: usize,
    call: &dyn Fn() -> Status,
) -> Status {
    let Some(session) = Session::start().filter(|_| !address.is_null() && bytes > 0) else { return call() };
    if capture::takes(session.driver, stream) {
        session.graph_memory.expect_nodes();
        return call();
    }
    let Some(device) = session.registry.context_of(stream).map(|context| context.ordinal) else { return call() };
    let mut own = 0;
    // SAFETY: it only fills the handle.
    let pool = pool.or_else(|| (unsafe { session.driver.current_pool(&mut own, device) } == SUCCESS).then_some(own));
    let Some(pool) = pool.filter(|pool| *pool != 0) else { return call() };
    let Some(found) = session.pools.find(session.budgets, pool, device) else { return call() };
    let in_our_arena =
        || movable::draw(session.residents.and_then(|_| session.pools.movable_on(pool))?, pool, stream, bytes);
    // SAFETY: it is read only once the driver has written it. What we take back, the application must not see.
    unsafe {
        let make = || in_our_arena().map_or_else(call, |made| movable::status(made.map(|made| *address = made)));
        let take_back = |at_once: bool| {
            let (driver, made) = (session.driver, address.replace(0));
            if !at_once {
                movable::free_on(stream, made, &|| driver.free_on(made, stream));
            } else {
                movable::free(made, &|| driver.free(made));
            }
        };
        let drawn = pools::allocate(found, stream, bytes as u64, &make, take_back);
        drawn.map(|draw| session.allocations.drawn(*address, draw)).err().unwrap_or(SUCCESS)
    }
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn create(
    handle: *mut u64,
    bytes: usize,
    at: Option<&PhysicalProperties>,
    call: &dyn Fn() -> Status,
) -> Status {
    let Some(Place::Device(device)) = at.filter(|_| !handle.is_null()).map(|at| at.common.place()) else {
        return call();
    };
    let Some(session) = Session::start() else { return call() };
    let Some(budget) = session.budgets.of(device) else { return call() };
    // SAFETY: the driver has written it by then.
    let made = || Allocation::Handle(unsafe { *handle });
    allocating(|| Some(device), bytes, || session.allocations.allocate(budget, bytes as u64, false, call, made))
}

/// Updates the tables if the call succeeds.
pub fn noted(call: &dyn Fn() -> Status, update: impl FnOnce(&Session)) -> Status {
    let status = call();
    if let Some(session) = Session::get().filter(|_| status == SUCCESS) {
        update(session);
    }
    status
}

/// # Safety
/// `pool` is the call's output. `place` is called only after success, and also says whether it is ordinary.
pub unsafe fn locate_pool(
    pool: *mut Handle,
    place: impl FnOnce() -> (Place, bool),
    call: &dyn Fn() -> Status,
) -> Status {
    Session::start();
    noted(call, |session| {
        let (place, is_ordinary) = place();
        // SAFETY: the driver has just written it.
        session.pools.locate(unsafe { *pool }, place, is_ordinary);
    })
}

pub fn destroy_pool(pool: Handle, call: &dyn Fn() -> Status) -> Status {
    Session::get().map_or_else(call, |session| session.pools.destroy(pool, &|| movable::destroy_pool(pool, call)))
}

/// For a call that adds a node to a graph, and may make it an allocation.
pub fn add_node(allocates: impl FnOnce() -> bool, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if let Some(session) = (status == SUCCESS && allocates()).then(Session::start).flatten() {
        session.graph_memory.expect_nodes();
    }
    status
}

/// For a call that gives memory back. `update` makes the call, and brings the tables up to date.
#[inline]
pub fn giving_back(call: &dyn Fn() -> Status, update: impl FnOnce(&Allocations) -> Status) -> Status {
    Session::get().map_or_else(call, |session| update(&session.allocations))
}

/// After a call that waits for work, in which pools give back what is beyond their thresholds. Passes its status on.
#[inline]
pub fn after_waiting(status: Status) -> Status {
    Session::running().into_iter().for_each(|_| movable::tidy());
    after_shrinking(status)
}

/// After a call in which pools and graphs may have given memory back. Passes its status on.
#[inline]
pub fn after_shrinking(status: Status) -> Status {
    Session::running().into_iter().for_each(|session| session.budgets.notice_shrinking());
    status
}
