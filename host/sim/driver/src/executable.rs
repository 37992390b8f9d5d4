//! Executable graphs. One that is launched runs its nodes one after another.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::command::Command;
use crate::driver::Driver;
use crate::engine::Point;
use crate::error::*;
use crate::graph::{Block, Kind, UserObject};
use crate::graph_memory::Footprint;
use crate::table::Handle;

pub struct Executable {
    pub flags: u64,
    pub steps: Steps,
    /// The end of its latest launch, which the next launch or upload waits for.
    pub last: Option<Point>,
}

/// A node as it was at instantiation, or at the latest change.
pub struct Step {
    serial: u64,
    pub kind: Kind,
    /// By place in the list.
    edges: Vec<(usize, u64)>,
    pub commands: Vec<Command>,
    block: Option<Block>,
    pub child: Steps,
    pub enabled: bool,
}

#[derive(Default)]
pub struct Steps(Vec<Step>, Vec<Arc<UserObject>>);

impl Steps {
    pub fn find(&mut self, serial: u64) -> Option<&mut Step> {
        self.0.iter_mut().find_map(|step| if step.serial == serial { Some(step) } else { step.child.find(serial) })
    }

    /// For each node, the place of the new one that updates it. The real driver pairs like branches now by the
    /// order of their edges, as documented, and now by that of their creation. This one prefers the latter.
    fn partners(&self, new: &Self) -> Option<Vec<usize>> {
        let by_age = |steps: &Self| {
            let mut places = Vec::from_iter(0..steps.0.len());
            places.sort_by_key(|&place| steps.0[place].serial);
            places
        };
        let by_edges = Some(Vec::from_iter(0..self.0.len())).filter(|places| places.len() == new.0.len())?;
        let mut by_creation = by_edges.clone();
        by_age(self).into_iter().zip(by_age(new)).for_each(|(old, new)| by_creation[old] = new);
        [by_creation, by_edges].into_iter().find(|partners| {
            self.0.iter().zip(partners).all(|(old, &partner)| {
                let edges = &new.0[partner].edges;
                let is_kept = |&(from, data): &(usize, u64)| edges.contains(&(partners[from], data));
                edges.len() == old.edges.len() && old.edges.iter().all(is_kept)
            })
        })
    }

    /// The `CUgraphExecUpdateResult` of updating from these.
    pub fn mismatch(&self, new: &Self) -> Option<u32> {
        const TOPOLOGY_CHANGED: u32 = 2;
        const NODE_TYPE_CHANGED: u32 = 3;
        let Some(partners) = self.partners(new) else { return Some(TOPOLOGY_CHANGED) };
        let mut pairs = self.0.iter().zip(partners.into_iter().map(|partner| &new.0[partner]));
        pairs.find_map(|(old, new)| {
            (old.kind != new.kind).then_some(NODE_TYPE_CHANGED).or(old.child.mismatch(&new.child))
        })
    }

    /// Nodes keep their names, and stay disabled.
    pub fn update(&mut self, mut new: Self) {
        let partners = self.partners(&new).unwrap_or_default();
        self.1 = new.1;
        for (old, partner) in self.0.iter_mut().zip(partners) {
            old.commands = std::mem::take(&mut new.0[partner].commands);
            old.block = new.0[partner].block;
            old.child.update(std::mem::take(&mut new.0[partner].child));
        }
    }

    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        self.0.iter().for_each(|step| step.block.into_iter().for_each(|block| footprint.add(step.kind, block)));
        footprint
    }

    /// Appends what a launch runs. A row of kernels is one entry of the stream.
    pub fn lay_out(&self, commands: &mut Vec<Command>) {
        for step in self.0.iter().filter(|step| step.enabled) {
            step.child.lay_out(commands);
            for command in &step.commands {
                let after_kernel = commands.last().is_some_and(|last| last.name.is_some() || last.kind == "graph");
                commands.push(Command {
                    kind: if command.kind.is_empty() { "" } else { "node" },
                    chained: step.edges.iter().any(|(_, data)| *data != 0),
                    shares_entry: step.kind == Kind::Kernel && after_kernel,
                    ..command.clone()
                });
            }
        }
    }
}

impl Driver {
    pub fn steps(&self, graph: Handle) -> Result<Steps> {
        let order = self.running_order(graph)?;
        let places: FxHashMap<_, _> = order.iter().zip(0..).collect();
        let step = |&node| {
            let node = self.nodes.get(node)?;
            Ok(Step {
                serial: node.serial,
                kind: node.content.kind,
                edges: node.edges.iter().map(|(from, data)| (places[from], *data)).collect(),
                commands: node.content.commands.clone(),
                child: node.content.child.map(|child| self.steps(child)).transpose()?.unwrap_or_default(),
                block: node.content.block,
                enabled: true,
            })
        };
        Ok(Steps(order.iter().map(step).collect::<Result<_>>()?, self.graphs.get(graph)?.objects.clone()))
    }
}
