//! Graphs. One that is launched runs its nodes one after another, in an order that its edges allow.

use rustc_hash::FxHashMap;

use crate::command::Command;
use crate::driver::Driver;
use crate::error::*;
use crate::table::Handle;

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Handle>,
}

pub struct Node {
    pub graph: Handle,
    pub dependencies: Vec<Handle>,
    /// An empty node has none, and a child graph node has those of the whole child.
    pub commands: Vec<Command>,
}

pub struct Executable {
    /// Each node's commands as they were at instantiation, in the order of running.
    pub steps: Vec<(Handle, Vec<Command>)>,
}

impl Executable {
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        self.steps.iter().flat_map(|(_, commands)| commands).cloned()
    }
}

impl Driver {
    pub fn add_node(&mut self, graph: Handle, dependencies: Vec<Handle>, commands: Vec<Command>) -> Result<Handle> {
        self.graphs.get(graph)?;
        for &dependency in &dependencies {
            ensure(self.nodes.get(dependency)?.graph == graph, INVALID_VALUE)?;
        }
        let node = self.nodes.insert(Node { graph, dependencies, commands });
        self.graphs.get_mut(graph)?.nodes.push(node);
        Ok(node)
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        self.graphs.remove(graph)?.nodes.into_iter().try_for_each(|node| self.nodes.remove(node).map(drop))
    }

    /// Gives each node of `graph` the commands of the node that was added in the same place to `source`.
    pub fn replace_commands(&mut self, graph: Handle, source: Handle) -> Result {
        let (nodes, sources) = (self.graphs.get(graph)?.nodes.clone(), self.graphs.get(source)?.nodes.clone());
        ensure(nodes.len() == sources.len(), GRAPH_EXEC_UPDATE_FAILURE)?;
        for (node, source) in nodes.into_iter().zip(sources) {
            let commands = self.nodes.get(source)?.commands.clone();
            let old = std::mem::replace(&mut self.nodes.get_mut(node)?.commands, commands);
            let kinds = self.nodes.get(node)?.commands.iter().map(|command| command.kind);
            ensure(kinds.eq(old.iter().map(|command| command.kind)), GRAPH_EXEC_UPDATE_FAILURE)?;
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
                    stack.extend(self.nodes.get(node)?.dependencies.iter().rev().map(|&node| (node, false)));
                }
            }
            placed.insert(node, expanded);
        }
        Ok(order)
    }

    pub fn instantiate(&self, graph: Handle) -> Result<Executable> {
        let order = self.ancestry(&self.graphs.get(graph)?.nodes)?;
        let steps = order.into_iter().map(|node| Ok((node, self.nodes.get(node)?.commands.clone())));
        Ok(Executable { steps: steps.collect::<Result<_>>()? })
    }
}
