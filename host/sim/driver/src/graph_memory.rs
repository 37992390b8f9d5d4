//! What graphs allocate. A node has its address from its creation on, and memory from each launch or upload.

use rustc_hash::FxHashMap;

use crate::allocations::{Allocation, Origin};
use crate::driver::Driver;
use crate::engine::Point;
use crate::error::*;
use crate::graph::{Block, Kind};
use crate::pools::in_steps;
use crate::table::Handle;

/// One GPU's reserve, which all graphs share.
#[derive(Default)]
pub struct GraphMemory {
    pub reserved: u64,
    pub most: u64,
    /// By address, what launches have allocated and nothing has freed.
    pub unfreed: FxHashMap<usize, u64>,
    /// The end of each recent launch, and what it frees before that.
    running: Vec<(Point, u64)>,
}

/// What one executable does with memory.
#[derive(Default)]
pub struct Footprint {
    /// By address, the largest block and whether it is still there at the end.
    blocks: FxHashMap<usize, (u64, bool)>,
    /// What other graphs have allocated, and it frees.
    frees: Vec<usize>,
}

impl Footprint {
    /// Call in running order.
    pub fn add(&mut self, kind: Kind, block: Block) {
        if kind == Kind::Allocate {
            let (size, live) = self.blocks.entry(block.address).or_default();
            (*size, *live) = ((*size).max(block.size as u64), true);
        } else if let Some((_, live)) = self.blocks.get_mut(&block.address) {
            *live = false;
        } else {
            self.frees.push(block.address);
        }
    }
}

impl Driver {
    /// For a node that comes after these. It takes the address of a large enough block that they have freed.
    pub fn place_block(&mut self, after: &[Handle], gpu: usize, size: usize) -> Result<Block> {
        let ancestors = self.ancestry(after)?;
        let siblings = ancestors
            .first()
            .map_or(Ok(&[][..]), |&node| Ok(&self.graphs.get(self.nodes.get(node)?.graph)?.nodes[..]))?;
        let count = |nodes: &[Handle], kind, address| {
            let contents = nodes.iter().filter_map(|&node| self.nodes.get(node).ok()).map(|node| &node.content);
            contents.filter(|it| it.kind == kind && it.block.is_some_and(|block| block.address == address)).count()
        };
        let is_vacant = |&&Block { address, size: room, gpu: on }: &&Block| {
            on == gpu
                && room >= size
                && count(&ancestors, Kind::Free, address) == count(siblings, Kind::Allocate, address)
        };
        let mut earlier = ancestors.iter().filter_map(|&node| self.nodes.get(node).ok()?.content.block.as_ref());
        let address = match earlier.find(is_vacant) {
            Some(block) => block.address,
            None => self.allocate(Allocation::new(size, Origin::Graph, gpu, self.current()?))?,
        };
        Ok(Block { gpu, address, size })
    }

    /// What graphs cannot take from the reserve, unless they are launched behind that point.
    fn graph_memory_in_use(&mut self, gpu: usize, behind: Option<Point>) -> u64 {
        let mut running = std::mem::take(&mut self.gpus[gpu].graph_memory.running);
        running.retain(|(end, _)| !self.reached(*end));
        let mut by_stream = FxHashMap::default();
        for (end, bytes) in
            running.iter().filter(|(end, _)| behind.is_none_or(|at| at.position.stream != end.position.stream))
        {
            by_stream
                .entry(end.position.stream.index())
                .and_modify(|most: &mut u64| *most = *bytes.max(most))
                .or_insert(*bytes);
        }
        let memory = &mut self.gpus[gpu].graph_memory;
        memory.running = running;
        by_stream.values().chain(memory.unfreed.values()).map(|bytes| in_steps(*bytes)).sum()
    }

    /// For an upload or launch at this point of a stream.
    pub fn map_graph(&mut self, footprint: &Footprint, at: Point) -> Result {
        let mapped = &self.gpus[at.gpu].graph_memory.unfreed;
        let own = footprint
            .blocks
            .iter()
            .filter(|(address, _)| !mapped.contains_key(address))
            .map(|(_, (size, _))| size)
            .sum();
        let needed = if own == 0 { 0 } else { self.graph_memory_in_use(at.gpu, Some(at)) + in_steps(own) };
        let growth = needed.saturating_sub(self.gpus[at.gpu].graph_memory.reserved);
        self.charge(at.gpu, growth)?;
        let memory = &mut self.gpus[at.gpu].graph_memory;
        memory.reserved += growth;
        memory.most = memory.most.max(memory.reserved);
        Ok(())
    }

    pub fn note_graph_launch(&mut self, footprint: &Footprint, end: Point) {
        let memory = &mut self.gpus[end.gpu].graph_memory;
        footprint.frees.iter().for_each(|address| _ = memory.unfreed.remove(address));
        memory.unfreed.extend(
            footprint.blocks.iter().filter(|(_, (_, live))| *live).map(|(address, (size, _))| (*address, *size)),
        );
        let passing = footprint.blocks.values().filter(|(_, live)| !live).map(|(size, _)| size).sum();
        memory.running.extend((passing > 0).then_some((end, passing)));
    }

    pub fn trim_graph_memory(&mut self, gpu: usize) {
        let released = self.gpus[gpu].graph_memory.reserved.saturating_sub(self.graph_memory_in_use(gpu, None));
        self.gpus[gpu].graph_memory.reserved -= released;
        self.gpus[gpu].usage.give_back(released);
    }
}
