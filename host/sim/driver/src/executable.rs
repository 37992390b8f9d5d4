//! Executable graphs. One that is launched runs its nodes one after another.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::command::Command;
use crate::driver::Driver;
use crate::engine::Point;
use crate::error::*;
use crate::graph::{Kind, UserObject};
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
    pub child: Steps,
    pub enabled: bool,
}

#[derive(Default)]
pub struct Steps(Vec<Step>, Vec<Arc<UserObject>>);

impl Steps {
    pub fn find(&mut self, serial: u64) -> Option<&mut Step> {
        self.0.iter_mut().find_map(|step| if step.serial == serial { Some(step) } else { step.child.find(serial) })
    }

    /// The `CUgraphExecUpdateResult` of updating from these.
    pub fn mismatch(&self, new: &Self) -> Option<u32> {
        const TOPOLOGY_CHANGED: u32 = 2;
        const NODE_TYPE_CHANGED: u32 = 3;
        if !self.0.iter().map(|step| &step.edges).eq(new.0.iter().map(|step| &step.edges)) {
            return Some(TOPOLOGY_CHANGED);
        }
        let mut pairs = self.0.iter().zip(&new.0);
        pairs.find_map(|(old, new)| {
            (old.kind != new.kind).then_some(NODE_TYPE_CHANGED).or(old.child.mismatch(&new.child))
        })
    }

    /// Nodes keep their names, and stay disabled.
    pub fn update(&mut self, new: Self) {
        self.1 = new.1;
        for (old, new) in self.0.iter_mut().zip(new.0) {
            old.commands = new.commands;
            old.child.update(new.child);
        }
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
                enabled: true,
            })
        };
        Ok(Steps(order.iter().map(step).collect::<Result<_>>()?, self.graphs.get(graph)?.objects.clone()))
    }
}
