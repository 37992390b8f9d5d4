//! Our copy of what an executable does, kept up with every change. Twins are made from it, since the application may
//! change or destroy its own graph at once.

use std::ops::Range;

use cugate_cuda::{Driver, Handle};

use super::change::Change;
use super::objects::{Object, fetched};
use super::outline::{Outline, child_graph};

struct Entry {
    /// Absent once its graph has been replaced, as we do not know how the driver paired the nodes.
    node: Option<Handle>,
    parent: Option<usize>,
    inside: Range<usize>,
}

/// A node goes by its index in the outline of the application's graph.
pub struct Blueprint {
    driver: &'static Driver,
    pub graph: Object,
    pub nodes: usize,
    entries: Vec<Entry>,
}

fn find_in(driver: &Driver, clone: Handle, node: Handle) -> Option<Handle> {
    // SAFETY: both are live.
    fetched(|found| unsafe { driver.node_in_clone(found, node, clone) })
}

impl Blueprint {
    /// Unless it is `named`, no change to one of its nodes can be followed.
    pub fn new(driver: &'static Driver, graph: Handle, outline: &Outline, named: bool) -> Option<Self> {
        let (graph, places) = (Object::clone_graph(driver, graph)?, if named { &outline.places[..] } else { &[] });
        let entries =
            places.iter().map(|place| Entry { node: None, parent: place.parent, inside: place.inside.clone() });
        let mut entries: Vec<_> = entries.collect();
        for (index, place) in places.iter().enumerate().rev() {
            let within =
                place.parent.map_or(Some(graph.handle), |parent| child_graph(driver, entries[parent].node?))?;
            entries[index].node = Some(find_in(driver, within, place.node)?);
        }
        Some(Self { driver, graph, nodes: outline.nodes.len(), entries })
    }

    pub fn has(&self, index: usize) -> bool {
        self.entries.get(index).is_some_and(|entry| entry.node.is_some())
    }

    /// After a failure it is out of date.
    pub fn change(&mut self, index: usize, change: Change) -> Option<()> {
        let entry = self.entries.get(index)?;
        change.make_in_graph(self.driver, entry.node?)?;
        let replaced = entry.inside.clone();
        self.entries[replaced].iter_mut().for_each(|inner| inner.node = None);
        Some(())
    }

    /// The node's counterpart in a clone of our graph.
    pub fn counterpart(&self, index: usize, clone: Handle) -> Option<Handle> {
        let Entry { node, parent, .. } = self.entries.get(index)?;
        let within = parent.map_or(Some(clone), |parent| child_graph(self.driver, self.counterpart(parent, clone)?))?;
        find_in(self.driver, within, (*node)?)
    }
}
