//! Accounts for device memory, and holds the job to its cap.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cugate_cuda::{AllocationProperties, Handle, OUT_OF_MEMORY, Ordinal, SUCCESS, Status};
use rustc_hash::FxHashMap;

use crate::guard::lock;
use crate::link::Link;
use crate::registry::StreamKey;
use crate::session::{Session, current_context};
use crate::{capture, local};

/// The alignment that the driver gives the rows of a pitched allocation.
const PITCH: usize = 512;

/// Bytes on the job's account, until it is dropped.
struct Charge {
    link: &'static Link,
    bytes: u64,
}

impl Charge {
    /// Gives nothing if the cap or the policy refuses.
    fn new(link: &'static Link, bytes: usize) -> Option<Self> {
        // No GPU has this much, and the driver will say so; the account must not overflow meanwhile.
        let bytes = (bytes as u64).min(1 << 48);
        let granted = link.may_allocate(bytes) && link.account.charge(bytes, link.session.settings.memory);
        granted.then(|| Self { link, bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.link.account.refund(self.bytes);
        self.link.session.monitor.wake();
    }
}

#[derive(Default)]
pub struct Allocations(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    /// By address, with the context whose end frees it, or zero.
    pointers: FxHashMap<u64, (Charge, Handle)>,
    /// Memory from `cuMemCreate` lives while any reference to its handle, or any mapping, does.
    handles: FxHashMap<u64, Vec<Arc<Charge>>>,
    pools: FxHashMap<Handle, Option<Ordinal>>,
    /// By address, with the handle.
    mappings: BTreeMap<u64, (Arc<Charge>, u64)>,
}

impl Allocations {
    pub fn forget_context(&self, context: Handle) {
        lock(&self.0).pointers.retain(|_, (_, owner)| *owner != context);
    }
}

/// Charges first, so that the cap is never passed, and files the charge if the driver succeeds.
fn charged(
    link: &'static Link,
    bytes: usize,
    call: &dyn Fn() -> Status,
    file: impl FnOnce(&mut Tables, Charge),
) -> Status {
    let Some(charge) = Charge::new(link, bytes) else { return OUT_OF_MEMORY };
    let status = call();
    if status == SUCCESS {
        file(&mut lock(&link.session.allocations.0), charge);
        link.session.monitor.wake();
    }
    status
}

fn current() -> Option<(&'static Link, Handle)> {
    let session = Session::start()?;
    let context = session.registry.context(session, current_context(session.driver))?;
    Some((context.link, context.handle))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate(address: *mut u64, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let Some((link, context)) = current().filter(|_| !address.is_null()) else { return call() };
    // SAFETY: the driver has written it by then.
    charged(link, bytes, call, |tables, charge| drop(tables.pointers.insert(unsafe { *address }, (charge, context))))
}

/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_pitched(address: *mut u64, width: usize, height: usize, call: &dyn Fn() -> Status) -> Status {
    // SAFETY: passed on to the caller.
    unsafe { allocate(address, width.div_ceil(PITCH).saturating_mul(PITCH).saturating_mul(height), call) }
}

/// Notes where a pool is: on a device, or with none on the host.
///
/// # Safety
/// `pool` is the call's output.
pub unsafe fn locate_pool(
    pool: *mut Handle,
    device: impl FnOnce() -> Option<Ordinal>,
    call: &dyn Fn() -> Status,
) -> Status {
    Session::start();
    // SAFETY: the driver has just written it.
    on_success(call, |tables| tables.pools.extend([(unsafe { *pool }, device())]))
}

/// Memory from a pool (zero is the stream's own), which outlives its context. Under capture it is the graph's, and is not counted.
///
/// # Safety
/// `address` is the call's output.
pub unsafe fn allocate_on(
    stream: Handle,
    pool: Handle,
    address: *mut u64,
    bytes: usize,
    call: &dyn Fn() -> Status,
) -> Status {
    let session = Session::start().filter(|session| !(capture::any() && capture::affects(session.driver, stream)));
    let link = session.filter(|_| !address.is_null()).and_then(|session| {
        if let Some(device) = { lock(&session.allocations.0).pools.get(&pool).copied() } {
            return session.link(device?);
        }
        let key = StreamKey::new(stream, current_context(session.driver));
        local::with(|local| Some(local.queues.find(session, key)?.context.link))
    });
    let Some(link) = link else { return call() };
    // SAFETY: the driver has written it by then.
    charged(link, bytes, call, |tables, charge| drop(tables.pointers.insert(unsafe { *address }, (charge, 0))))
}

/// Takes an entry out before the call, since the driver may reuse its key at once, and puts it back on failure.
fn undo<T>(
    call: &dyn Fn() -> Status,
    take: impl FnOnce(&mut Tables) -> T,
    restore: impl FnOnce(&mut Tables, T),
) -> Status {
    let Some(session) = Session::get() else { return call() };
    let taken = take(&mut lock(&session.allocations.0));
    let status = call();
    if status != SUCCESS {
        restore(&mut lock(&session.allocations.0), taken);
    }
    status
}

pub fn free(address: u64, call: &dyn Fn() -> Status) -> Status {
    undo(call, |tables| tables.pointers.remove_entry(&address), |tables, entry| tables.pointers.extend(entry))
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn create(
    handle: *mut u64,
    bytes: usize,
    at: Option<&AllocationProperties>,
    call: &dyn Fn() -> Status,
) -> Status {
    let device = at.filter(|_| !handle.is_null()).and_then(|at| at.location.device());
    let Some(link) = device.and_then(|device| Session::start()?.link(device)) else { return call() };
    // SAFETY: the driver has written it by then.
    charged(link, bytes, call, |tables, charge| drop(tables.handles.insert(unsafe { *handle }, vec![Arc::new(charge)])))
}

fn on_success(call: &dyn Fn() -> Status, update: impl FnOnce(&mut Tables)) -> Status {
    let status = call();
    if let Some(session) = Session::get().filter(|_| status == SUCCESS) {
        update(&mut lock(&session.allocations.0));
    }
    status
}

/// # Safety
/// `handle` is the call's output.
pub unsafe fn retain(handle: *mut u64, call: &dyn Fn() -> Status) -> Status {
    on_success(call, |tables| {
        // SAFETY: the driver has just written it.
        let handle = unsafe { *handle };
        if let Some(charge) = tables.mappings.values().find(|(_, mapped)| *mapped == handle).map(|(charge, _)| charge) {
            tables.handles.entry(handle).or_default().push(charge.clone());
        }
    })
}

pub fn release(handle: u64, call: &dyn Fn() -> Status) -> Status {
    let take = |tables: &mut Tables| {
        let mut references = tables.handles.remove(&handle)?;
        let last = references.pop();
        tables.handles.extend((!references.is_empty()).then_some((handle, references)));
        last
    };
    undo(call, take, |tables, last| {
        last.into_iter().for_each(|last| tables.handles.entry(handle).or_default().push(last))
    })
}

pub fn map(address: u64, handle: u64, call: &dyn Fn() -> Status) -> Status {
    on_success(call, |tables| {
        let charge = tables.handles.get(&handle).and_then(|references| references.first());
        tables.mappings.extend(charge.map(|charge| (address, (charge.clone(), handle))));
    })
}

pub fn unmap(address: u64, bytes: usize, call: &dyn Fn() -> Status) -> Status {
    let range = address..address.saturating_add(bytes as u64);
    let take = |tables: &mut Tables| tables.mappings.extract_if(range, |_, _| true).collect::<Vec<_>>();
    undo(call, take, |tables, mappings| tables.mappings.extend(mappings))
}

/// Shows the cap as the GPU's size, so that frameworks size themselves to it.
///
/// # Safety
/// The pointers are the call's outputs.
pub unsafe fn report(free: *mut usize, total: *mut usize, call: &dyn Fn() -> Status) -> Status {
    let status = call();
    if status == SUCCESS
        && let Some(cap) = Session::start().and_then(|session| session.settings.memory)
        && let Some((link, _)) = current()
    {
        for (output, most) in [(free, cap.saturating_sub(link.account.job())), (total, cap)] {
            // SAFETY: the driver has just written each that is not null.
            if let Some(output) = unsafe { output.as_mut() } {
                *output = (*output).min(most as usize);
            }
        }
    }
    status
}
