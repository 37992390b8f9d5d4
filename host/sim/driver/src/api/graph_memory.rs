//! Allocation and free nodes, and the memory that the driver keeps for them.

use super::node::{Place, add_content};
use super::virtual_memory::Properties;
use super::*;
use crate::allocations::Origin;
use crate::graph::{Block, Content, Kind};

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Allocate {
    properties: Properties,
    _rest_and_access: [u64; 10],
    size: usize,
    address: usize,
}

pub fn allocation(d: &mut Call, (_, _, after, count): Place, value: Out<Allocate>) -> Result<Content> {
    let wanted = value.get()?;
    let gpu = wanted.properties.place(d)?.gpu().ok_or(INVALID_VALUE)?;
    let block = d.place_block(&after.list(count)?, gpu, wanted.size)?;
    value.set(Allocate { address: block.address, ..wanted }).map(|()| Content::memory(Kind::Allocate, block))
}

pub fn release(d: &Call, address: usize) -> Result<Content> {
    let allocation = d.allocations.by_address.get(&address).filter(|found| found.origin == Origin::Graph);
    allocation
        .map(|found| Content::memory(Kind::Free, Block { gpu: found.gpu, address, size: found.size }))
        .ok_or(INVALID_VALUE)
}

api! {
    fn cuGraphAddMemAllocNode @11040: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: Out<Allocate>) { |d|
        let place = (out, graph, after, count);
        allocation(d, place, value).and_then(|content| add_content(d, place, In::NULL, content))
    }
    fn cuGraphAddMemFreeNode @11040: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, address: usize) { |d|
        release(d, address).and_then(|content| add_content(d, (out, graph, after, count), In::NULL, content))
    }
    fn cuGraphMemAllocNodeGetParams @11040: (node: Handle, out: Out<Allocate>) { |d|
        let content = &d.nodes.get(node)?.content;
        let Block { gpu, address, size } = content.block.filter(|_| content.kind == Kind::Allocate).ok_or(INVALID_VALUE)?;
        out.set(Allocate { properties: Properties::on(gpu), size, address, ..Allocate::default() })
    }
    fn cuDeviceGraphMemTrim @11040: (device: i32) { |d|
        let gpu = d.ordinal(device)?;
        d.catch_up(gpu);
        d.trim_graph_memory(gpu);
        Ok(())
    }
    // All that is reserved counts as used, as on a real driver.
    fn cuDeviceGetGraphMemAttribute @11040: (device: i32, which: u32, out: Out<u64>) { |d|
        let memory = &d.gpus[d.ordinal(device)?].graph_memory;
        ensure(which < 4, INVALID_VALUE)?;
        out.set(if which.is_multiple_of(2) { memory.reserved } else { memory.most })
    }
    fn cuDeviceSetGraphMemAttribute @11040: (device: i32, which: u32, value: In<u64>) { |d|
        let gpu = d.ordinal(device)?;
        ensure([1, 3].contains(&which) && value.get()? == 0, INVALID_VALUE).map(|()| d.gpus[gpu].graph_memory.most = 0)
    }
}
