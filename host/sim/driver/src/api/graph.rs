//! Building, instantiating and launching graphs.

use cugate_sim_gpu::Op;

use super::copy::Copy3d;
use super::launch::{Kernel, PlainFunction, host_command};
use super::*;
use crate::command::{Command, Effect};
use crate::graph::Graph;
use crate::transfer::{Copy, Fill, Region};

/// `CUDA_KERNEL_NODE_PARAMS_v2`, up to the kernel that stands in for a null function.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelV2(Kernel, Handle);

fn kernel_v2(d: &Call, parameters: In<KernelV2>) -> Result<Vec<Command>> {
    let KernelV2(mut kernel, fallback) = parameters.get()?;
    if kernel.function == 0 {
        kernel.function = fallback;
    }
    Ok(vec![kernel.command(d)?])
}

fn kernel_v1(d: &Call, parameters: In<Kernel>) -> Result<Vec<Command>> {
    Ok(vec![parameters.get()?.command(d)?])
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Memset {
    address: usize,
    pitch: usize,
    value: u32,
    element: u32,
    size: [usize; 2],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Host(PlainFunction, usize);

/// The arguments that every `cuGraphAdd…Node` starts with.
type Place = (Out<Handle>, Handle, In<Handle>, usize);

fn add(
    d: &mut Call,
    (out, graph, dependencies, count): Place,
    commands: impl FnOnce(&Call) -> Result<Vec<Command>>,
) -> Result {
    out.check()?;
    let commands = commands(d)?;
    out.set(d.add_node(graph, dependencies.list(count)?, commands)?)
}

fn add_edges(d: &mut Call, graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Result {
    for (from, to) in from.list(count)?.into_iter().zip(to.list(count)?) {
        ensure(d.nodes.get(from)?.graph == graph, INVALID_VALUE)?;
        let node = d.nodes.get_mut(to)?;
        ensure(node.graph == graph && from != to && !node.dependencies.contains(&from), INVALID_VALUE)?;
        node.dependencies.push(from);
    }
    Ok(())
}

/// If `out` is null, only writes the count. Otherwise `count` comes in as the capacity of `out`.
fn list(nodes: &[Handle], out: Out<Handle>, count: Out<usize>) -> Result {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let room = count.get()?;
    out.set_list(&nodes.iter().copied().chain(std::iter::repeat(0)).take(room).collect::<Vec<_>>())?;
    count.set(nodes.len().min(room))
}

fn instantiate(d: &mut Call, out: Out<Handle>, graph: Handle) -> Result {
    d.current()?;
    out.check()?;
    let executable = d.instantiate(graph)?;
    out.set(d.executables.insert(executable))
}

fn set_step(d: &mut Call, executable: Handle, node: Handle, commands: Vec<Command>) -> Result {
    let mut steps = d.executables.get_mut(executable)?.steps.iter_mut();
    steps.find(|step| step.0 == node).map(|step| step.1 = commands).ok_or(INVALID_VALUE)
}

fn update(d: &mut Call, executable: Handle, graph: Handle, result: Out<u32>) -> Result {
    const TOPOLOGY_CHANGED: u32 = 2;
    let (new, old) = (d.instantiate(graph)?, d.executables.get_mut(executable)?);
    if !new.commands().map(|command| command.kind).eq(old.commands().map(|command| command.kind))
        || new.steps.len() != old.steps.len()
    {
        return result.set(TOPOLOGY_CHANGED).and(Err(GRAPH_EXEC_UPDATE_FAILURE));
    }
    old.steps.iter_mut().zip(new.steps).for_each(|(old, new)| old.1 = new.1);
    result.set(0)
}

api! {
    fn cuGraphCreate @10000: (out: Out<Handle>, flags: u32) { |d|
        ensure(flags == 0, INVALID_VALUE).and(out.check())?;
        out.set(d.graphs.insert(Graph::default()))
    }
    fn cuGraphDestroy @10000: (graph: Handle) { |d|
        ensure(d.captures.iter().all(|capture| capture.graph != graph), ILLEGAL_STATE)?;
        d.destroy_graph(graph)
    }
    fn cuGraphClone @10000: (out: Out<Handle>, graph: Handle) { |d|
        out.check()?;
        let order = d.ancestry(&d.graphs.get(graph)?.nodes)?;
        let clone = d.graphs.insert(Graph::default());
        let mut copies = rustc_hash::FxHashMap::default();
        for handle in order {
            let node = d.nodes.get(handle)?;
            let (dependencies, commands) = (node.dependencies.iter().map(|old| copies[old]).collect(), node.commands.clone());
            copies.insert(handle, d.add_node(clone, dependencies, commands)?);
        }
        out.set(clone)
    }
    fn cuGraphAddEmptyNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize) { |d|
        add(d, (out, graph, after, count), |_| Ok(Vec::new()))
    }
    fn cuGraphAddKernelNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, kernel: In<Kernel>) { |d|
        add(d, (out, graph, after, count), |d| kernel_v1(d, kernel))
    }
    fn cuGraphAddKernelNode_v2 @12000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, kernel: In<KernelV2>) { |d|
        add(d, (out, graph, after, count), |d| kernel_v2(d, kernel))
    }
    fn cuGraphAddMemcpyNode @10000:
        (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, copy: In<Copy3d>, _context: Handle) { |d|
        add(d, (out, graph, after, count), |d| Ok(Vec::from_iter(copy.get()?.checked(d)?.map(Copy::into_command))))
    }
    fn cuGraphAddMemsetNode @10000:
        (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, memset: In<Memset>, _context: Handle) { |d|
        let Memset { address, pitch, value, element, size } = memset.get()?;
        let command = Fill::command(Region { pitch, ..Region::device(address) }, value, element as usize, size, &d.allocations)?;
        add(d, (out, graph, after, count), |_| Ok(Vec::from_iter(command)))
    }
    fn cuGraphAddHostNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, host: In<Host>) { |d|
        let Host(function, data) = host.get()?;
        add(d, (out, graph, after, count), |_| Ok(vec![host_command(function, data)?]))
    }
    fn cuGraphAddChildGraphNode @10000: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, child: Handle) { |d|
        add(d, (out, graph, after, count), |d| Ok(d.instantiate(child)?.commands().collect()))
    }
    fn cuGraphAddEventRecordNode @11010: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, event: Handle) { |d|
        add(d, (out, graph, after, count), |d| d.events.get(event).map(|_| vec![event::record_command(event)]))
    }
    fn cuGraphAddEventWaitNode @11010: (out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, event: Handle) { |d|
        add(d, (out, graph, after, count), |d| d.events.get(event).map(|_| vec![event::wait_command(event)]))
    }
    fn cuGraphAddDependencies @10000: (graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) { |d|
        add_edges(d, graph, from, to, count)
    }
    fn cuGraphAddDependencies_v2 @12030: (graph: Handle, from: In<Handle>, to: In<Handle>, _edges: usize, count: usize) { |d|
        add_edges(d, graph, from, to, count)
    }
    fn cuGraphGetNodes @10000: (graph: Handle, out: Out<Handle>, count: Out<usize>) { |d|
        list(&d.graphs.get(graph)?.nodes, out, count)
    }
    fn cuGraphGetRootNodes @10000: (graph: Handle, out: Out<Handle>, count: Out<usize>) { |d|
        let mut roots = d.graphs.get(graph)?.nodes.clone();
        roots.retain(|&node| d.nodes.get(node).is_ok_and(|node| node.dependencies.is_empty()));
        list(&roots, out, count)
    }
    fn cuGraphNodeGetType @10000: (node: Handle, out: Out<u32>) { |d|
        out.set(match &d.nodes.get(node)?.commands[..] {
            [] => 5,
            [command] => match command.kind {
                "kernel" => 0,
                "copy" => 1,
                "memset" => 2,
                "host" => 3,
                "event" => 7,
                "wait" | "write" => 12,
                _ => 6,
            },
            _ => 4,
        })
    }
    fn cuGraphKernelNodeSetParams @10000: (node: Handle, kernel: In<Kernel>) { |d|
        kernel_v1(d, kernel).and_then(|commands| d.nodes.get_mut(node).map(|node| node.commands = commands))
    }
    fn cuGraphKernelNodeSetParams_v2 @12000: (node: Handle, kernel: In<KernelV2>) { |d|
        kernel_v2(d, kernel).and_then(|commands| d.nodes.get_mut(node).map(|node| node.commands = commands))
    }
    // The error node and log, or the flags, that follow are not used.
    fn cuGraphInstantiate @10000, cuGraphInstantiate_v2 @11000, cuGraphInstantiateWithFlags @11040:
        (out: Out<Handle>, graph: Handle) { |d|
        instantiate(d, out, graph)
    }
    fn cuGraphInstantiateWithParams @12000, cuGraphInstantiateWithParams_ptsz @12000:
        (out: Out<Handle>, graph: Handle, parameters: Out<[usize; 4]>) { |d|
        let [flags, stream, ..] = parameters.get()?;
        let result = instantiate(d, out, graph);
        parameters.set([flags, stream, 0, result.is_err().into()]).and(result)
    }
    fn cuGraphExecDestroy @10000: (executable: Handle) { |d| d.executables.remove(executable).map(drop) }
    fn cuGraphExecKernelNodeSetParams @10010: (executable: Handle, node: Handle, kernel: In<Kernel>) { |d|
        kernel_v1(d, kernel).and_then(|commands| set_step(d, executable, node, commands))
    }
    fn cuGraphExecKernelNodeSetParams_v2 @12000: (executable: Handle, node: Handle, kernel: In<KernelV2>) { |d|
        kernel_v2(d, kernel).and_then(|commands| set_step(d, executable, node, commands))
    }
    fn cuGraphExecUpdate @10020: (executable: Handle, graph: Handle, _node: usize, result: Out<u32>) { |d|
        update(d, executable, graph, result)
    }
    fn cuGraphExecUpdate_v2 @12000: (executable: Handle, graph: Handle, result: Out<u32>) { |d|
        update(d, executable, graph, result)
    }
    fn cuGraphUpload @11010, cuGraphUpload_ptsz @11010: (executable: Handle, stream: Handle) { |d|
        d.stream(stream).and(d.executables.get(executable)).map(drop)
    }
    fn cuGraphLaunch @10000, cuGraphLaunch_ptsz @10000: (executable: Handle, stream: Handle) { |d|
        let stream = d.stream(stream)?;
        d.forbid_capture(stream)?;
        let as_node = |command: Command| Command { kind: if command.kind.is_empty() { "" } else { "node" }, ..command };
        let nodes = d.executables.get(executable)?.commands().map(as_node);
        let commands: Vec<_> = std::iter::once(Command::new("graph", Op::Mark, Effect::None)).chain(nodes).collect();
        d.submit(stream, commands)
    }
}
