//! The parameters of each kind of node, and the calls that add and change nodes.

use super::copy::Copy3d;
use super::launch::{Kernel, PlainFunction, host_command};
use super::stream::Operation;
use super::*;
use crate::graph::{Content, Kind};
use crate::transfer::{Copy, Fill, Region};

const DEVICE_UPDATABLE: u32 = 13;

/// `CUDA_KERNEL_NODE_PARAMS_v2`, up to the kernel that stands in for a null function.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelV2(Kernel, Handle);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Memset {
    address: usize,
    pitch: usize,
    value: u32,
    element: u32,
    size: [usize; 2],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Host(PlainFunction, usize);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operations {
    _context: Handle,
    count: u32,
    operations: In<Operation>,
}

/// `CUgraphNodeParams`, whose kind says what follows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tagged<T>([u32; 4], T);

/// What a call says of a node.
#[derive(Clone, Copy)]
pub enum Parameters {
    OldKernel(In<Kernel>),
    Kernel(In<KernelV2>),
    Copy(In<Copy3d>),
    Memset(In<Memset>),
    Host(In<Host>),
    Operations(In<Operations>),
    Child(Handle),
    Record(Handle),
    Wait(Handle),
    Empty,
    Any(In<Tagged<()>>),
}

impl Parameters {
    pub fn content(self, d: &Call) -> Result<Content> {
        Ok(match self {
            Self::OldKernel(kernel) => Content::new(Kind::Kernel, [kernel.get()?.command(d)?]),
            Self::Kernel(kernel) => {
                let KernelV2(mut kernel, fallback) = kernel.get()?;
                if kernel.function == 0 {
                    kernel.function = fallback;
                }
                Content::new(Kind::Kernel, [kernel.command(d)?])
            }
            Self::Copy(copy) => Content::new(Kind::Copy, copy.get()?.checked(d)?.map(Copy::into_command)),
            Self::Memset(memset) => {
                let Memset { address, pitch, value, element, size } = memset.get()?;
                let region = Region { pitch, ..Region::device(address) };
                Content::new(Kind::Memset, Fill::command(region, value, element as usize, size, &d.allocations)?)
            }
            Self::Host(host) => Content::new(Kind::Host, [host_command(host.get()?.0, host.get()?.1)?]),
            Self::Operations(batch) => {
                let Operations { count, operations, .. } = batch.get()?;
                let commands = operations.list(count as usize)?.into_iter().map(|operation| operation.command(d));
                Content::new(Kind::Operations, commands.collect::<Result<Vec<_>>>()?)
            }
            Self::Child(graph) => Content::child(graph),
            Self::Record(event) => {
                d.events.get(event).map(|_| Content::new(Kind::Record, [event::record_command(event)]))?
            }
            Self::Wait(event) => d.events.get(event).map(|_| Content::new(Kind::Wait, [event::wait_command(event)]))?,
            Self::Empty => Content::new(Kind::Empty, []),
            Self::Any(any) => {
                let (body, handle) = (any.after::<u64>(), || any.after::<Handle>().get());
                let parameters = match any.get()?.0[0] {
                    0 => Self::Kernel(body.cast()),
                    1 => Self::Copy(any.cast::<[u64; 4]>().after()),
                    2 => Self::Memset(body.cast()),
                    3 => Self::Host(body.cast()),
                    4 => Self::Child(handle()?),
                    5 => Self::Empty,
                    6 => Self::Wait(handle()?),
                    7 => Self::Record(handle()?),
                    12 => Self::Operations(body.cast()),
                    _ => return Err(NOT_SUPPORTED),
                };
                parameters.content(d)?
            }
        })
    }
}

/// The arguments that every `cuGraphAdd…Node` starts with.
pub type Place = (Out<Handle>, Handle, In<Handle>, usize);

pub fn add_content(d: &mut Call, (out, graph, after, count): Place, data: In<u64>, content: Content) -> Result {
    out.check()?;
    out.set(d.add_node(graph, after.list(count)?.into_iter().zip(graph::edge_data(data, count)?).collect(), content)?)
}

fn add(d: &mut Call, place: Place, parameters: Parameters) -> Result {
    parameters.content(d).and_then(|content| add_content(d, place, In::NULL, content))
}

fn add_any(d: &mut Call, place: Place, data: In<u64>, value: In<Tagged<()>>) -> Result {
    let content = match value.get()?.0[0] {
        10 => graph_memory::allocation(d, place, value.after().writable())?,
        11 => graph_memory::release(d, value.after().get()?)?,
        _ => Parameters::Any(value).content(d)?,
    };
    add_content(d, place, data, content)
}

fn set(d: &mut Call, node: Handle, parameters: Parameters) -> Result {
    parameters.content(d).and_then(|content| d.set_content(node, content))
}

api! {
    fn cuGraphAddKernelNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Kernel>) { |d|
        add(d, (out, graph, after, count), Parameters::OldKernel(value))
    }
    fn cuGraphAddKernelNode_v2 @12000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<KernelV2>) { |d|
        add(d, (out, graph, after, count), Parameters::Kernel(value))
    }
    fn cuGraphAddMemcpyNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Copy3d>, _context: Handle) { |d|
        add(d, (out, graph, after, count), Parameters::Copy(value))
    }
    fn cuGraphAddMemsetNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Memset>, _context: Handle) { |d|
        add(d, (out, graph, after, count), Parameters::Memset(value))
    }
    fn cuGraphAddHostNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Host>) { |d|
        add(d, (out, graph, after, count), Parameters::Host(value))
    }
    fn cuGraphAddBatchMemOpNode @11070: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Operations>) { |d|
        add(d, (out, graph, after, count), Parameters::Operations(value))
    }
    fn cuGraphAddChildGraphNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: Handle) { |d|
        add(d, (out, graph, after, count), Parameters::Child(value))
    }
    fn cuGraphAddEventRecordNode @11010: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: Handle) { |d|
        add(d, (out, graph, after, count), Parameters::Record(value))
    }
    fn cuGraphAddEventWaitNode @11010: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: Handle) { |d|
        add(d, (out, graph, after, count), Parameters::Wait(value))
    }
    fn cuGraphAddNode @12020: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, value: In<Tagged<()>>) { |d|
        add_any(d, (out, graph, after, count), In::NULL, value)
    }
    fn cuGraphAddNode_v2 @12030:
        (out: Out<Handle>, graph: Handle, after: In<Handle>, data: In<u64>, count: usize, value: In<Tagged<()>>) { |d|
        add_any(d, (out, graph, after, count), data, value)
    }
    fn cuGraphAddEmptyNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize) { |d|
        add(d, (out, graph, after, count), Parameters::Empty)
    }
    fn cuGraphKernelNodeSetParams @10000: (node: Handle, value: In<Kernel>) { |d| set(d, node, Parameters::OldKernel(value)) }
    fn cuGraphKernelNodeSetParams_v2 @12000: (node: Handle, value: In<KernelV2>) { |d| set(d, node, Parameters::Kernel(value)) }
    fn cuGraphMemcpyNodeSetParams @10000: (node: Handle, value: In<Copy3d>) { |d| set(d, node, Parameters::Copy(value)) }
    fn cuGraphMemsetNodeSetParams @10000: (node: Handle, value: In<Memset>) { |d| set(d, node, Parameters::Memset(value)) }
    fn cuGraphHostNodeSetParams @10000: (node: Handle, value: In<Host>) { |d| set(d, node, Parameters::Host(value)) }
    fn cuGraphBatchMemOpNodeSetParams @11070: (node: Handle, value: In<Operations>) { |d| set(d, node, Parameters::Operations(value)) }
    fn cuGraphEventRecordNodeSetEvent @11010: (node: Handle, value: Handle) { |d| set(d, node, Parameters::Record(value)) }
    fn cuGraphEventWaitNodeSetEvent @11010: (node: Handle, value: Handle) { |d| set(d, node, Parameters::Wait(value)) }
    fn cuGraphNodeSetParams @12020: (node: Handle, value: In<Tagged<()>>) { |d| set(d, node, Parameters::Any(value)) }
    fn cuGraphKernelNodeGetAttribute @11000: (node: Handle, attribute: u32, out: Out<u32>) { |d|
        let node = d.nodes.get(node)?;
        ensure(node.content.kind == Kind::Kernel, INVALID_VALUE)?;
        out.set((attribute == DEVICE_UPDATABLE && node.device_updatable).into())
    }
    // Other attributes have no effect here.
    fn cuGraphKernelNodeSetAttribute @11000: (node: Handle, attribute: u32, value: In<u32>) { |d|
        let node = d.nodes.get_mut(node)?;
        ensure(node.content.kind == Kind::Kernel, INVALID_VALUE)?;
        node.device_updatable |= attribute == DEVICE_UPDATABLE && value.get()? != 0;
        Ok(())
    }
}
