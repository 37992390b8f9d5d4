//! A graph and its child graphs, read into one list.
//!
//! Each node comes after those that it waits for. So in graphs without branches, the nodes that an update pairs have
//! the same place here. With branches there is no telling: the driver does not always keep to the order of the edges.

use std::ops::Range;
use std::ptr::null_mut;

use cugate_core::pacer::graph::Node;
use cugate_cuda::graph::node_type::*;
use cugate_cuda::graph::{DEVICE_UPDATABLE, EdgeData};
use cugate_cuda::{Driver, Handle, Status};
use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{done, fetched};

/// Where a node is.
#[derive(Clone)]
pub struct Place {
    pub node: Handle,
    pub graph: Handle,
    /// The node whose child graph it is in.
    pub parent: Option<usize>,
    /// For such a node, all that is in its graph. That comes just before it in the list.
    pub inside: Range<usize>,
    /// It is the only node of its graph that waits for none.
    leads: bool,
}

#[derive(Default)]
pub struct Outline {
    pub places: Vec<Place>,
    pub nodes: Vec<Node>,
    /// Some graph is not one row of nodes.
    pub has_branches: bool,
}

pub type EdgeQuery = unsafe fn(&Driver, Handle, *mut Handle, *mut EdgeData, &mut usize) -> Status;

/// The nodes at the other ends of a node's edges, in one direction.
pub fn edges(driver: &Driver, node: Handle, query: EdgeQuery) -> Option<Vec<(Handle, EdgeData)>> {
    let mut count = 0;
    // SAFETY: the node is live, and without lists the call only counts.
    done(unsafe { query(driver, node, null_mut(), null_mut(), &mut count) })?;
    let (mut nodes, mut data) = (vec![0; count], vec![0; count]);
    // SAFETY: both lists have that length.
    (count == 0 || done(unsafe { query(driver, node, nodes.as_mut_ptr(), data.as_mut_ptr(), &mut count) }).is_some())
        .then(|| nodes.into_iter().zip(data).collect())
}

pub fn child_graph(driver: &Driver, node: Handle) -> Option<Handle> {
    // SAFETY: the node is live.
    fetched(|graph| unsafe { driver.node_child(node, graph) })
}

pub fn kind_of(driver: &Driver, node: Handle) -> Option<i32> {
    let mut kind = 0;
    // SAFETY: the node is live.
    done(unsafe { driver.node_type(node, &mut kind) }).map(|()| kind)
}

fn is_device_updatable(driver: &Driver, kernel: Handle) -> bool {
    let mut value = [0; 32];
    // SAFETY: the node is live, and the value has room. A driver that lacks the attribute leaves it alone.
    unsafe { driver.node_attribute(kernel, DEVICE_UPDATABLE, &mut value) };
    value[0] != 0
}

pub fn nodes_of(driver: &Driver, graph: Handle) -> Option<Vec<Handle>> {
    let mut count = 0;
    // SAFETY: the graph is live, and without a list the call only counts.
    done(unsafe { driver.graph_nodes(graph, null_mut(), &mut count) })?;
    let mut nodes = vec![0; count];
    // SAFETY: the list has that length.
    (count == 0 || done(unsafe { driver.graph_nodes(graph, nodes.as_mut_ptr(), &mut count) }).is_some())
        .then_some(nodes)
}

impl Outline {
    /// Gives nothing for a graph with a kind of node that we cannot vouch for in a copy.
    pub fn read(driver: &Driver, graph: Handle) -> Option<Self> {
        let mut outline = Self::default();
        outline.add_graph(driver, graph, &[])?;
        Some(outline)
    }

    /// Adds a graph that starts after those nodes, and gives the nodes that it ends with.
    fn add_graph(&mut self, driver: &Driver, graph: Handle, start: &[usize]) -> Option<Vec<usize>> {
        let all = nodes_of(driver, graph)?;
        let with_edges = |&node: &Handle| Some((node, edges(driver, node, Driver::node_dependencies)?));
        let before: FxHashMap<_, _> = all.iter().map(with_edges).collect::<Option<_>>()?;
        let awaited: FxHashSet<_> = before.values().flatten().map(|(node, _)| *node).collect();
        let ends: Vec<_> = all.into_iter().filter(|node| !awaited.contains(node)).collect();
        let roots = before.values().filter(|edges| edges.is_empty()).count();
        self.has_branches |= ends.len() > 1 || before.values().any(|edges| edges.len() > 1);

        let mut indices = FxHashMap::default();
        let mut stack: Vec<_> = ends.iter().rev().map(|&node| (node, false)).collect();
        while let Some((node, ready)) = stack.pop() {
            let edges = before.get(&node)?;
            if indices.contains_key(&node) {
                continue;
            } else if !ready {
                stack.push((node, true));
                stack.extend(edges.iter().rev().map(|&(earlier, _)| (earlier, false)));
                continue;
            }
            let mut after: Vec<_> = edges.iter().map(|(earlier, _)| indices[earlier]).collect();
            if after.is_empty() {
                after = start.to_vec();
            }
            let chained = edges.iter().any(|(_, data)| *data != 0);
            let place = Place { node, graph, parent: None, inside: 0..0, leads: edges.is_empty() && roots == 1 };
            self.add_node(driver, place, Node { after, chained, ..Node::default() })?;
            indices.insert(node, self.nodes.len() - 1);
        }
        Some(if ends.is_empty() { start.to_vec() } else { ends.iter().map(|node| indices[node]).collect() })
    }

    fn add_node(&mut self, driver: &Driver, mut place: Place, mut node: Node) -> Option<()> {
        let kind = kind_of(driver, place.node)?;
        node.breaks_row = ![KERNEL, CHILD, EMPTY].contains(&kind);
        match kind {
            KERNEL if is_device_updatable(driver, place.node) => return None,
            KERNEL | COPY | MEMSET => node.works = true,
            CHILD => {
                let first = self.nodes.len();
                node.after = self.add_graph(driver, child_graph(driver, place.node)?, &node.after)?;
                place.inside = first..self.nodes.len();
                self.places[first..]
                    .iter_mut()
                    .for_each(|inner| inner.parent = inner.parent.or(Some(place.inside.end)));
            }
            HOST..=SEMAPHORE_WAIT | MEMORY_OPERATIONS => {}
            _ => return None,
        }
        self.places.push(place);
        self.nodes.push(node);
        Some(())
    }

    /// The outermost node that starts with this one. A gate in front of it leaves a child graph as it was.
    pub fn entrance(&self, mut index: usize) -> usize {
        while let Place { leads: true, parent: Some(parent), .. } = self.places[index] {
            index = parent;
        }
        index
    }

    /// Whether a gate could come between two pieces of work.
    pub fn is_divisible(&self) -> bool {
        self.nodes.iter().filter(|node| node.works).count() > 1
    }
}
