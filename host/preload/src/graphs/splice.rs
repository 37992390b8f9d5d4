//! Puts gates and timers into a graph of ours. Each takes over edges of a node, so a row of nodes stays a row.

use std::ptr::null;

use cugate_cuda::graph::{MemoryOperations, WaitOperation};
use cugate_cuda::{Driver, Handle, WAIT_VALUE_AT_LEAST};
use cugate_ipc::page::GATE_OPEN;

use super::objects::{done, fetched};
use super::outline::{Place, edges};
use crate::device::context::Context;

#[derive(Clone, Copy)]
pub enum Addition {
    Gate,
    /// Records this event.
    Timer(Handle),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

/// A programmatic edge that it takes over becomes an ordinary one, which only waits longer.
pub fn splice(context: &Context, addition: Addition, side: Side, &Place { node, graph, .. }: &Place) -> Option<()> {
    let driver = context.driver;
    let query = if side == Side::Before { Driver::node_dependencies } else { Driver::node_dependents };
    let mut others = edges(driver, node, query)?;
    let added = add(context, addition, graph)?;
    let edge = |outer: Handle, inner: Handle| if side == Side::Before { (outer, inner) } else { (inner, outer) };
    for &(other, data) in &others {
        let (from, to) = edge(other, node);
        // SAFETY: the graph is ours, and has that edge.
        done(unsafe { driver.graph_remove_edges(graph, &from, &to, &data, 1) })?;
    }
    // Two nodes can be joined by edges of several kinds.
    let mut seen = rustc_hash::FxHashSet::default();
    others.retain(|(other, _)| seen.insert(*other));
    for (from, to) in others.into_iter().map(|(other, _)| edge(other, added)).chain([edge(added, node)]) {
        // SAFETY: the graph is ours, and has both nodes.
        done(unsafe { driver.graph_add_edges(graph, &from, &to, null(), 1) })?;
    }
    Some(())
}

fn add(context: &Context, addition: Addition, graph: Handle) -> Option<Handle> {
    let (driver, wait) = (context.driver, WaitOperation::new(context.gate?, GATE_OPEN, WAIT_VALUE_AT_LEAST));
    let gate = MemoryOperations { context: context.identity.handle, count: 1, operations: &wait, flags: 0 };
    // SAFETY: the graph and the event are ours, and the gate's word is registered for the context's life.
    fetched(|node| unsafe {
        match addition {
            Addition::Gate => driver.graph_add_operations(node, graph, null(), 0, &gate),
            Addition::Timer(event) => driver.graph_add_record(node, graph, null(), 0, event),
        }
    })
}
