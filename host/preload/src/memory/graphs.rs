//! What graphs allocate. The driver maps that at each launch or upload, from one reserve for each GPU.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::graph::node_type;
use cugate_cuda::memory::{AllocationNode, Place};
use cugate_cuda::{Driver, Handle, Ordinal, SUCCESS, Status};
use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::budgets::Budgets;
use super::charge;
use super::reserve::Draw;
use crate::graphs::outline::nodes_of;
use crate::process::guard::lock;

/// Bytes, by GPU.
pub type Needs = BTreeMap<Ordinal, u64>;

#[derive(Default)]
pub struct GraphMemory {
    /// Until the program makes an allocation node, no graph is searched for one.
    has_nodes: AtomicBool,
    executables: Mutex<FxHashMap<Handle, Needs>>,
}

fn allocations(driver: &Driver, graph: Handle, found: &mut Vec<AllocationNode>) {
    for node in nodes_of(driver, graph).unwrap_or_default() {
        let (mut kind, mut child, mut allocation) = (-1, 0, MaybeUninit::zeroed());
        // SAFETY: the application is using the graph, the calls only fill their outputs, and zeros are a valid one.
        unsafe {
            driver.node_type(node, &mut kind);
            if kind == node_type::CHILD && driver.node_child(node, &mut child) == SUCCESS {
                allocations(driver, child, found);
            } else if kind == node_type::ALLOCATION && driver.node_allocation(node, allocation.as_mut_ptr()) == SUCCESS
            {
                found.push(allocation.assume_init());
            }
        }
    }
}

impl GraphMemory {
    pub fn expect_nodes(&self) {
        self.has_nodes.store(true, Relaxed);
    }

    /// Nodes that are never live together may share addresses, and then share memory. So each address counts once.
    pub fn needs_of_graph(&self, driver: &Driver, graph: Handle) -> Needs {
        let (mut nodes, mut needs, mut covered) = (Vec::new(), Needs::new(), 0);
        if self.has_nodes.load(Relaxed) {
            allocations(driver, graph, &mut nodes);
        }
        nodes.sort_by_key(|node| node.address);
        for node in nodes {
            let (Place::Device(device) | Place::Managed(Some(device))) = node.properties.place() else { continue };
            let end = node.address.saturating_add(node.bytes as u64);
            *needs.entry(device).or_default() += end.saturating_sub(node.address.max(covered));
            covered = covered.max(end);
        }
        needs
    }

    #[inline]
    pub fn needs_of(&self, executable: Handle) -> Option<Needs> {
        self.has_nodes.load(Relaxed).then(|| lock(&self.executables).get(&executable).cloned())?
    }

    /// Empty needs forget the executable.
    pub fn note(&self, executable: Handle, needs: Needs) {
        if !needs.is_empty() {
            lock(&self.executables).insert(executable, needs);
        } else if self.has_nodes.load(Relaxed) {
            lock(&self.executables).remove(&executable);
        }
    }
}

/// Makes a call that maps a graph's memory, unless that would pass the cap.
///
/// What the reserve has may be in use by other graphs, and a launch cannot be taken back. So where the cap depends on
/// reuse, `upload` maps the memory first without running anything.
pub fn map(budgets: &Budgets, needs: &Needs, upload: &dyn Fn(), call: &dyn Fn() -> Status) -> Status {
    budgets.expect_reserves();
    let wanted: Vec<_> = needs.iter().filter_map(|(&device, &bytes)| Some((budgets.of(device)?, bytes))).collect();
    let draws: Result<Vec<_>, _> = wanted.iter().map(|&(budget, bytes)| draw(budget, bytes, upload)).collect();
    let changing = wanted.first().map(|(budget, _)| charge::changing(budget.link.line.process));
    let status = draws.map_or_else(|refused| refused, |_draws| call());
    wanted.iter().for_each(|(budget, _)| _ = budget.graphs.settle());
    drop(changing);
    status
}

fn draw(budget: &Budget, bytes: u64, upload: &dyn Fn()) -> Result<Draw, Status> {
    let account = &budget.link.line.account;
    let fits_by_itself = account.has_room(bytes);
    let (draw, changing) = budget.draw(&budget.graphs, bytes)?;
    let grew = !fits_by_itself && {
        upload();
        budget.graphs.settle()
    };
    drop(changing);
    if !grew || account.has_room(0) {
        return Ok(draw);
    }
    // What it does not need of the reserve, or of a pool, may make the room.
    drop(draw);
    budget.graphs.cut_back();
    let granted = budget.can_fit(bytes).then(|| budget.draw(&budget.graphs, bytes));
    granted.unwrap_or_else(|| Err(budget.refuse(bytes))).map(|(draw, _)| draw)
}
