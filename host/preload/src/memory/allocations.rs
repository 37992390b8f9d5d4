//! The charge of each live allocation, by the name under which the application will free it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cugate_cuda::{Handle, OUT_OF_MEMORY, Ordinal, SUCCESS, Status};
use rustc_hash::FxHashMap;

use super::charge::Charge;
use crate::link::client::Link;
use crate::process::guard::lock;

/// What an allocating call gives the application.
pub enum Allocation {
    /// An address, and the context whose end frees it, or zero.
    Pointer(u64, Handle),
    /// From `cuMemCreate`.
    Handle(u64),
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
    /// Charges first, so that the cap is never passed. `made` is called only if the driver succeeds.
    pub fn allocate(
        &self,
        link: &'static Link,
        bytes: usize,
        call: &dyn Fn() -> Status,
        made: impl FnOnce() -> Allocation,
    ) -> Status {
        let Some(charge) = Charge::new(link, bytes) else { return OUT_OF_MEMORY };
        let status = call();
        if status == SUCCESS {
            match made() {
                Allocation::Pointer(address, owner) => drop(lock(&self.0).pointers.insert(address, (charge, owner))),
                Allocation::Handle(handle) => drop(lock(&self.0).handles.insert(handle, vec![Arc::new(charge)])),
            }
            link.line.process.wakeup.needed.raise();
        }
        status
    }

    /// Notes where a pool is: on a device, or with none on the host.
    pub fn locate_pool(&self, pool: Handle, device: Option<Ordinal>) {
        lock(&self.0).pools.insert(pool, device);
    }

    pub fn pool_location(&self, pool: Handle) -> Option<Option<Ordinal>> {
        lock(&self.0).pools.get(&pool).copied()
    }

    pub fn retained(&self, handle: u64) {
        let tables = &mut *lock(&self.0);
        if let Some((charge, _)) = tables.mappings.values().find(|(_, mapped)| *mapped == handle) {
            tables.handles.entry(handle).or_default().push(charge.clone());
        }
    }

    pub fn mapped(&self, address: u64, handle: u64) {
        let tables = &mut *lock(&self.0);
        let charge = tables.handles.get(&handle).and_then(|references| references.first());
        tables.mappings.extend(charge.map(|charge| (address, (charge.clone(), handle))));
    }

    /// Takes an entry out before the call, since the driver may reuse its key at once, and puts it back on failure.
    fn undo<T>(
        &self,
        call: &dyn Fn() -> Status,
        take: impl FnOnce(&mut Tables) -> T,
        restore: impl FnOnce(&mut Tables, T),
    ) -> Status {
        let taken = take(&mut lock(&self.0));
        let status = call();
        if status != SUCCESS {
            restore(&mut lock(&self.0), taken);
        }
        status
    }

    pub fn free(&self, address: u64, call: &dyn Fn() -> Status) -> Status {
        self.undo(call, |tables| tables.pointers.remove_entry(&address), |tables, entry| tables.pointers.extend(entry))
    }

    pub fn release(&self, handle: u64, call: &dyn Fn() -> Status) -> Status {
        let take = |tables: &mut Tables| {
            let mut references = tables.handles.remove(&handle)?;
            let last = references.pop();
            tables.handles.extend((!references.is_empty()).then_some((handle, references)));
            last
        };
        self.undo(call, take, |tables, last| {
            last.into_iter().for_each(|last| tables.handles.entry(handle).or_default().push(last))
        })
    }

    pub fn unmap(&self, address: u64, bytes: usize, call: &dyn Fn() -> Status) -> Status {
        let range = address..address.saturating_add(bytes as u64);
        let take = |tables: &mut Tables| tables.mappings.extract_if(range, |_, _| true).collect::<Vec<_>>();
        self.undo(call, take, |tables, mappings| tables.mappings.extend(mappings))
    }

    pub fn forget_context(&self, context: Handle) {
        lock(&self.0).pointers.retain(|_, (_, owner)| *owner != context);
    }
}
