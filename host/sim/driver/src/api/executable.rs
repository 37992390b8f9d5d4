//! Instantiating, changing and launching executable graphs.

use cugate_sim_gpu::Op;

use super::copy::Copy3d;
use super::launch::Kernel;
use super::node::{Host, KernelV2, Memset, Operations, Parameters, Tagged};
use super::*;
use crate::command::{Command, Effect};
use crate::driver::Driver;
use crate::executable::{Executable, Step};
use crate::graph::Kind;

/// The driver keeps nodes in a pool, and waits for the context's work to grow it by about this many.
const POOL_NODES: usize = 4000;

fn instantiate(d: &mut Call, out: Out<Handle>, graph: Handle, flags: u64) -> Result {
    let context = d.current()?;
    out.check()?;
    let (steps, before) = (d.steps(graph)?, d.instantiated);
    d.instantiated += d.graphs.get(graph)?.nodes.len();
    if d.instantiated / POOL_NODES > before / POOL_NODES {
        d.drain(context)?;
    }
    out.set(d.executables.insert(Executable { flags, steps, last: None }))
}

fn step(d: &mut Call, executable: Handle, node: Handle) -> Result<&mut Step> {
    let serial = d.nodes.get(node)?.serial;
    d.executables.get_mut(executable)?.steps.find(serial).ok_or(INVALID_VALUE)
}

fn switch(d: &mut Call, executable: Handle, node: Handle) -> Result<&mut bool> {
    let step = step(d, executable, node)?;
    ensure([Kind::Kernel, Kind::Copy, Kind::Memset].contains(&step.kind), INVALID_VALUE).map(|()| &mut step.enabled)
}

fn set(d: &mut Call, executable: Handle, node: Handle, parameters: Parameters) -> Result {
    let content = parameters.content(d)?;
    let child = content.child.map(|child| d.steps(child)).transpose()?.unwrap_or_default();
    let step = step(d, executable, node)?;
    ensure(step.kind == content.kind, INVALID_VALUE)?;
    ensure(step.child.mismatch(&child).is_none(), GRAPH_EXEC_UPDATE_FAILURE)?;
    step.commands = content.commands;
    step.child.update(child);
    Ok(())
}

fn update(d: &mut Call, executable: Handle, graph: Handle, result: Out<u32>) -> Result {
    let (new, old) = (d.steps(graph)?, &mut d.executables.get_mut(executable)?.steps);
    if let Some(reason) = old.mismatch(&new) {
        return result.set(reason).and(Err(GRAPH_EXEC_UPDATE_FAILURE));
    }
    old.update(new);
    result.set(0)
}

/// Puts commands in the stream, behind the executable's earlier launches. An upload has none.
fn submit(d: &mut Call, executable: Handle, stream: Handle, commands: Vec<Command>) -> Result {
    let stream = d.stream(stream)?;
    d.forbid_capture(stream)?;
    let (last, gpu, lane) =
        (d.executables.get(executable)?.last, d.streams.get(stream)?.gpu, d.streams.get(stream)?.lane);
    let wait = last.filter(|last| (last.gpu, last.position.stream) != (gpu, lane) && !d.reached(*last));
    let (is_launch, footprint) = (!commands.is_empty(), d.executables.get(executable)?.steps.footprint());
    let start = d.tail(gpu, lane);
    d.map_graph(&footprint, start)?;
    d.submit(stream, wait.map(|last| Driver::wait_command(gpu, last)).into_iter().chain(commands))?;
    if is_launch {
        let end = d.tail(gpu, lane);
        d.executables.get_mut(executable)?.last = Some(end);
        d.note_graph_launch(&footprint, end);
    }
    d.wait_for_room(gpu, lane, 0);
    Ok(())
}

api! {
    // The error node and the log that follow are not used.
    fn cuGraphInstantiate @10000, cuGraphInstantiate_v2 @11000: (out: Out<Handle>, graph: Handle) { |d|
        instantiate(d, out, graph, 0)
    }
    fn cuGraphInstantiateWithFlags @11040: (out: Out<Handle>, graph: Handle, flags: u64) { |d| instantiate(d, out, graph, flags) }
    fn cuGraphInstantiateWithParams @12000, cuGraphInstantiateWithParams_ptsz @12000:
        (out: Out<Handle>, graph: Handle, parameters: Out<[u64; 4]>) { |d|
        let [flags, stream, ..] = parameters.get()?;
        const UPLOAD: u64 = 2;
        let mut result = instantiate(d, out, graph, flags);
        if result.is_ok() && flags & UPLOAD != 0 {
            result = submit(d, out.get()?, stream as Handle, Vec::new());
        }
        parameters.set([flags, stream, 0, result.is_err().into()]).and(result)
    }
    fn cuGraphExecDestroy @10000: (executable: Handle) { |d|
        d.forbid_unsafe_call()?;
        d.executables.remove(executable).map(drop)
    }
    fn cuGraphExecGetFlags @12000: (executable: Handle, out: Out<u64>) { |d| out.set(d.executables.get(executable)?.flags) }
    fn cuGraphExecKernelNodeSetParams @10010: (executable: Handle, node: Handle, value: In<Kernel>) { |d|
        set(d, executable, node, Parameters::OldKernel(value))
    }
    fn cuGraphExecKernelNodeSetParams_v2 @12000: (executable: Handle, node: Handle, value: In<KernelV2>) { |d|
        set(d, executable, node, Parameters::Kernel(value))
    }
    fn cuGraphExecMemcpyNodeSetParams @10020: (executable: Handle, node: Handle, value: In<Copy3d>, _context: Handle) { |d|
        set(d, executable, node, Parameters::Copy(value))
    }
    fn cuGraphExecMemsetNodeSetParams @10020: (executable: Handle, node: Handle, value: In<Memset>, _context: Handle) { |d|
        set(d, executable, node, Parameters::Memset(value))
    }
    fn cuGraphExecHostNodeSetParams @10020: (executable: Handle, node: Handle, value: In<Host>) { |d|
        set(d, executable, node, Parameters::Host(value))
    }
    fn cuGraphExecBatchMemOpNodeSetParams @11070: (executable: Handle, node: Handle, value: In<Operations>) { |d|
        set(d, executable, node, Parameters::Operations(value))
    }
    fn cuGraphExecChildGraphNodeSetParams @11010: (executable: Handle, node: Handle, value: Handle) { |d|
        set(d, executable, node, Parameters::Child(value))
    }
    fn cuGraphExecEventRecordNodeSetEvent @11010: (executable: Handle, node: Handle, value: Handle) { |d|
        set(d, executable, node, Parameters::Record(value))
    }
    fn cuGraphExecEventWaitNodeSetEvent @11010: (executable: Handle, node: Handle, value: Handle) { |d|
        set(d, executable, node, Parameters::Wait(value))
    }
    fn cuGraphExecNodeSetParams @12020: (executable: Handle, node: Handle, value: In<Tagged<()>>) { |d|
        set(d, executable, node, Parameters::Any(value))
    }
    fn cuGraphNodeSetEnabled @11060: (executable: Handle, node: Handle, enabled: u32) { |d|
        switch(d, executable, node).map(|switch| *switch = enabled != 0)
    }
    fn cuGraphNodeGetEnabled @11060: (executable: Handle, node: Handle, out: Out<u32>) { |d|
        out.set((*switch(d, executable, node)?).into())
    }
    fn cuGraphExecUpdate @10020: (executable: Handle, graph: Handle, _node: usize, result: Out<u32>) { |d|
        update(d, executable, graph, result)
    }
    fn cuGraphExecUpdate_v2 @12000: (executable: Handle, graph: Handle, result: Out<u32>) { |d|
        update(d, executable, graph, result)
    }
    fn cuGraphUpload @11010, cuGraphUpload_ptsz @11010: (executable: Handle, stream: Handle) { |d|
        submit(d, executable, stream, Vec::new())
    }
    fn cuGraphLaunch @10000, cuGraphLaunch_ptsz @10000: (executable: Handle, stream: Handle) { |d|
        let mut commands = vec![Command::new("graph", Op::Mark, Effect::None)];
        d.executables.get(executable)?.steps.lay_out(&mut commands);
        submit(d, executable, stream, commands)
    }
}
