//! Graphs as they are built: nodes, edges, child graphs and clones.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::command::{Command, Effect};
use crate::driver::Driver;
use crate::error::*;
use crate::table::Handle;

/// `CUgraphEdgeData` of an edge that lets a kernel start before its predecessor ends.
pub const PROGRAMMATIC: u64 = 0x01_00_01;

/// `CUgraphNodeType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kernel = 0,
    Copy = 1,
    Memset = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    Wait = 6,
    Record = 7,
    Allocate = 10,
    Free = 11,
    Operations = 12,
}

/// The memory of an allocation or free node.
#[derive(Clone, Copy)]
pub struct Block {
    pub gpu: usize,
    pub address: usize,
    pub size: usize,
}

/// What a node does.
#[derive(Clone)]
pub struct Content {
    pub kind: Kind,
    pub commands: Vec<Command>,
    /// A graph that the node owns. In an argument, one that it is to have a clone of.
    pub child: Option<Handle>,
    pub block: Option<Block>,
}

impl Content {
    pub fn new(kind: Kind, commands: impl IntoIterator<Item = Command>) -> Self {
        Self { kind, commands: commands.into_iter().collect(), child: None, block: None }
    }

    pub fn child(graph: Handle) -> Self {
        Self { child: Some(graph), ..Self::new(Kind::Child, []) }
    }

    pub fn memory(kind: Kind, block: Block) -> Self {
        Self { block: Some(block), ..Self::new(kind, []) }
    }

    pub fn captured(commands: Vec<Command>) -> Self {
        let kind = commands.first().map_or(Kind::Empty, |first| match (first.kind, &first.effect) {
            ("kernel", _) => Kind::Kernel,
            ("copy", _) => Kind::Copy,
            ("memset", _) => Kind::Memset,
            ("host", _) => Kind::Host,
            ("event", _) => Kind::Record,
            ("wait" | "write", _) => Kind::Operations,
            (_, Effect::WaitNode(_)) => Kind::Wait,
            _ => Kind::Empty,
        });
        Self::new(kind, commands)
    }
}

/// What a program ties to the life of a graph, its clones and their executables.
pub struct UserObject {
    pub data: usize,
    pub destroy: extern "C" fn(usize),
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destroy)(self.data);
    }
}

#[derive(Default)]
pub struct Graph {
    pub objects: Vec<Arc<UserObject>>,
    pub nodes: Vec<Handle>,
    /// In a clone, its nodes by the serials of their originals.
    pub copies: FxHashMap<u64, Handle>,
}

pub struct Node {
    pub graph: Handle,
    /// Unlike its handle, this is never another's.
    pub serial: u64,
    /// The nodes that it waits for, each with the edge's data.
    pub edges: Vec<(Handle, u64)>,
    pub content: Content,
    pub device_updatable: bool,
}

impl Driver {
    pub fn add_node(&mut self, graph: Handle, edges: Vec<(Handle, u64)>, content: Content) -> Result<Handle> {
        self.graphs.get(graph)?;
        for &(dependency, _) in &edges {
            ensure(self.nodes.get(dependency)?.graph == graph, INVALID_VALUE)?;
        }
        let (content, serial) = (self.own(content)?, self.serial());
        let node = self.nodes.insert(Node { graph, serial, edges, content, device_updatable: false });
        self.graphs.get_mut(graph)?.nodes.push(node);
        Ok(node)
    }

    fn own(&mut self, content: Content) -> Result<Content> {
        Ok(Content { child: content.child.map(|child| self.clone_graph(child)).transpose()?, ..content })
    }

    pub fn set_content(&mut self, node: Handle, content: Content) -> Result {
        ensure(self.nodes.get(node)?.content.kind == content.kind, INVALID_VALUE)?;
        let content = self.own(content)?;
        let old = std::mem::replace(&mut self.nodes.get_mut(node)?.content, content);
        old.child.map_or(Ok(()), |child| self.destroy_graph(child))
    }

    pub fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        let originals = self.graphs.get(graph)?.nodes.clone();
        for &node in &originals {
            let Node { content, device_updatable, .. } = self.nodes.get(node)?;
            ensure(!device_updatable && ![Kind::Allocate, Kind::Free].contains(&content.kind), NOT_SUPPORTED)?;
        }
        let objects = self.graphs.get(graph)?.objects.clone();
        let (clone, mut copies) = (self.graphs.insert(Graph { objects, ..Graph::default() }), FxHashMap::default());
        for &node in &originals {
            let &Node { serial, ref content, .. } = self.nodes.get(node)?;
            copies.insert(serial, self.add_node(clone, Vec::new(), content.clone())?);
        }
        for &node in &originals {
            let Node { serial, edges, .. } = self.nodes.get(node)?;
            let copied = edges.iter().map(|&(from, data)| Ok((copies[&self.nodes.get(from)?.serial], data)));
            let (copy, copied) = (copies[serial], copied.collect::<Result<_>>()?);
            self.nodes.get_mut(copy)?.edges = copied;
        }
        self.graphs.get_mut(clone)?.copies = copies;
        Ok(clone)
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        for node in self.graphs.remove(graph)?.nodes {
            self.nodes.remove(node)?.content.child.map_or(Ok(()), |child| self.destroy_graph(child))?;
        }
        Ok(())
    }

    /// Gives each node of `graph` the content of the node that was added in the same place to `source`.
    pub fn replace_contents(&mut self, graph: Handle, source: Handle) -> Result {
        let (nodes, sources) = (self.graphs.get(graph)?.nodes.clone(), self.graphs.get(source)?.nodes.clone());
        ensure(nodes.len() == sources.len(), GRAPH_EXEC_UPDATE_FAILURE)?;
        for (node, source) in nodes.into_iter().zip(sources) {
            let content = self.nodes.get(source)?.content.clone();
            self.set_content(node, content).or(Err(GRAPH_EXEC_UPDATE_FAILURE))?;
        }
        Ok(())
    }

    /// These nodes and all that they depend on, each after its dependencies. A cycle is an error.
    pub fn ancestry(&self, nodes: &[Handle]) -> Result<Vec<Handle>> {
        let mut order = Vec::new();
        let mut placed = FxHashMap::default();
        let mut stack: Vec<_> = nodes.iter().rev().map(|&node| (node, false)).collect();
        while let Some((node, expanded)) = stack.pop() {
            match placed.get(&node) {
                _ if expanded => order.push(node),
                Some(true) => continue,
                Some(false) => return Err(INVALID_VALUE),
                None => {
                    stack.push((node, true));
                    stack.extend(self.nodes.get(node)?.edges.iter().rev().map(|&(node, _)| (node, false)));
                }
            }
            placed.insert(node, expanded);
        }
        Ok(order)
    }

    /// A graph's nodes, as found from its last ones. They run in this order.
    pub fn running_order(&self, graph: Handle) -> Result<Vec<Handle>> {
        let nodes = &self.graphs.get(graph)?.nodes;
        let edges = nodes.iter().filter_map(|&node| self.nodes.get(node).ok()).flat_map(|node| &node.edges);
        let awaited: FxHashSet<_> = edges.map(|(node, _)| node).collect();
        let order = self.ancestry(&Vec::from_iter(nodes.iter().copied().filter(|node| !awaited.contains(node))))?;
        ensure(order.len() == nodes.len(), INVALID_VALUE).map(|()| order)
    }
}
