//! The charge of each live allocation, by the name under which the application will free it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use cugate_cuda::{Handle, SUCCESS, Status};
use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::charge::{self, Charge};
use super::reserve::Draw;
use crate::process::guard::lock;
use crate::process::state::Process;

/// What an allocating call gives the application.
pub enum Allocation {
    /// An address, and the context whose end frees it.
    Pointer(u64, Handle),
    /// The same for a CUDA array.
    Array(Handle, Handle),
    /// From `cuMemCreate`.
    Handle(u64),
}

enum Backing {
    /// With the context whose end frees it.
    Own { _charge: Charge, owner: Handle },
    /// It outlives contexts.
    Pool { _draw: Draw },
}

pub struct Allocations {
    process: &'static Process,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    pointers: FxHashMap<u64, Backing>,
    arrays: FxHashMap<Handle, (Charge, Handle)>,
    /// Memory from `cuMemCreate` lives while any reference to its handle, or any mapping, does.
    handles: FxHashMap<u64, Vec<Arc<Charge>>>,
    /// By address, with the handle.
    mappings: BTreeMap<u64, (Arc<Charge>, u64)>,
}

impl Allocations {
    pub fn new(process: &'static Process) -> Self {
        Self { process, tables: Mutex::default() }
    }

    /// Charges first, so that the cap is never passed. `made` is called only if the driver succeeds.
    #[inline]
    pub fn allocate(
        &self,
        budget: &Budget,
        bytes: u64,
        managed: bool,
        call: &dyn Fn() -> Status,
        made: impl FnOnce() -> Allocation,
    ) -> Status {
        let (charge, _changing) = match budget.grant(bytes, managed) {
            Ok(granted) => granted,
            Err(refused) => return refused,
        };
        let status = call();
        match (status == SUCCESS).then(made) {
            Some(Allocation::Pointer(address, owner)) => {
                drop(lock(&self.tables).pointers.insert(address, Backing::Own { _charge: charge, owner }))
            }
            Some(Allocation::Array(array, owner)) => drop(lock(&self.tables).arrays.insert(array, (charge, owner))),
            Some(Allocation::Handle(handle)) => drop(lock(&self.tables).handles.insert(handle, vec![Arc::new(charge)])),
            None => drop(charge),
        }
        status
    }

    pub fn drawn(&self, address: u64, draw: Draw) {
        lock(&self.tables).pointers.insert(address, Backing::Pool { _draw: draw });
    }

    pub fn retained(&self, handle: u64) {
        let tables = &mut *lock(&self.tables);
        if let Some((charge, _)) = tables.mappings.values().find(|(_, mapped)| *mapped == handle) {
            tables.handles.entry(handle).or_default().push(charge.clone());
        }
    }

    pub fn mapped(&self, address: u64, handle: u64) {
        let tables = &mut *lock(&self.tables);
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
        let _changing = charge::changing(self.process);
        let taken = take(&mut lock(&self.tables));
        let status = call();
        if status != SUCCESS {
            restore(&mut lock(&self.tables), taken);
        } else {
            drop(taken);
        }
        status
    }

    pub fn free(&self, address: u64, call: &dyn Fn() -> Status) -> Status {
        self.undo(call, |tables| tables.pointers.remove_entry(&address), |tables, entry| tables.pointers.extend(entry))
    }

    pub fn destroy_array(&self, array: Handle, call: &dyn Fn() -> Status) -> Status {
        self.undo(call, |tables| tables.arrays.remove_entry(&array), |tables, entry| tables.arrays.extend(entry))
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
        let tables = &mut *lock(&self.tables);
        tables.pointers.retain(|_, backing| !matches!(backing, Backing::Own { owner, .. } if *owner == context));
        tables.arrays.retain(|_, (_, owner)| *owner != context);
    }
}
