//! Beginning, ending and asking about stream capture.

use super::*;
use crate::capture::{Capture, Mode, Target};
use crate::command::Word;
use crate::graph::Graph;
use crate::streams::NON_BLOCKING;
use crate::threads;

/// `CUstreamCigParam`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Graphics {
    kind: u32,
    command_list: usize,
}

fn begin(d: &mut Call, handle: Handle, mode: Mode, target: Target) -> Result {
    let (origin, id) = (d.stream(handle)?, d.serial());
    let stream = d.streams.get_mut(origin)?;
    ensure(!stream.legacy, STREAM_CAPTURE_UNSUPPORTED)?;
    ensure(stream.capture.is_none(), ILLEGAL_STATE)?;
    stream.capture = Some((id, Vec::new()));
    let (context, blocking) = (stream.context, stream.flags & NON_BLOCKING == 0);
    let graph = d.graphs.insert(Graph::default());
    d.captures.push(Capture {
        id,
        context,
        origin,
        graph,
        target,
        thread: threads::id(),
        mode,
        invalidated: false,
        blocking,
    });
    Ok(())
}

/// Writes the stream's status, and returns the stream if it has a capture that is still valid.
fn status(d: &mut Call, handle: Handle, out: Out<u32>, id: Out<u64>) -> Result<Option<Handle>> {
    let handle = d.stream(handle)?;
    let stream = d.streams.get(handle)?;
    let implicit = |capture: &Capture| stream.legacy && capture.blocking && capture.context == stream.context;
    ensure(!d.captures.iter().any(implicit), STREAM_CAPTURE_IMPLICIT)?;
    // A capture to a graphics command list does not show here.
    let (&Some((capture, _)), None) = (&stream.capture, d.command_list(handle)?) else {
        return out.set(0).map(|()| None);
    };
    let invalidated = d.capture(capture)?.invalidated;
    out.set(1 + u32::from(invalidated))?;
    id.set_optional(capture)?;
    Ok((!invalidated).then_some(handle))
}

fn frontier(
    d: &mut Call,
    stream: Option<Handle>,
    graph: Out<Handle>,
    nodes: Out<*const Handle>,
    count: Out<usize>,
) -> Result {
    let Some(stream) = stream else { return Ok(()) };
    let (own, frontier) = d.frontier(stream)?;
    graph.set_optional(own)?;
    nodes.set_optional(frontier.as_ptr())?;
    count.set_optional(frontier.len())
}

fn update(d: &mut Call, stream: Handle, nodes: Vec<Handle>, flags: u32) -> Result {
    const REPLACE: u32 = 1;
    let stream = d.stream(stream)?;
    let frontier = d.frontier(stream)?.1;
    frontier.retain(|node| flags != REPLACE && !nodes.contains(node));
    frontier.extend(nodes);
    Ok(())
}

api! {
    fn cuStreamBeginCapture @10000, cuStreamBeginCapture_ptsz @10000: (stream: Handle) { |d|
        begin(d, stream, Mode::Global, Target::NewGraph)
    }
    fn cuStreamBeginCapture_v2 @10010, cuStreamBeginCapture_v2_ptsz @10010: (stream: Handle, mode: u32) { |d|
        begin(d, stream, Mode::parse(mode)?, Target::NewGraph)
    }
    // The callback for changed parameters is never called: every change is accepted.
    fn cuStreamBeginRecaptureToGraph @13030, cuStreamBeginRecaptureToGraph_ptsz @13030:
        (stream: Handle, mode: u32, graph: Handle, _callback: usize, _data: usize) { |d|
        d.graphs.get(graph)?;
        begin(d, stream, Mode::parse(mode)?, Target::Graph(graph))
    }
    fn cuStreamBeginCaptureToCig @13010, cuStreamBeginCaptureToCig_ptsz @13010: (stream: Handle, graphics: In<In<Graphics>>) { |d|
        let Graphics { kind, command_list } = graphics.get()?.get()?;
        let list = Word { address: command_list, size: 8 };
        ensure([1, 2].contains(&kind) && d.allocations.has(list), INVALID_VALUE)?;
        begin(d, stream, Mode::Relaxed, Target::CommandList(list))
    }
    fn cuStreamEndCaptureToCig @13010, cuStreamEndCaptureToCig_ptsz @13010: (stream: Handle) { |d|
        let stream = d.stream(stream)?;
        let list = d.command_list(stream)?.ok_or(ILLEGAL_STATE)?;
        let graph = d.end_capture(stream)?;
        let commands = d.graphs.get(graph)?.nodes.len();
        d.destroy_graph(graph)?;
        d.allocations.store(list, commands as u64)
    }
    fn cuStreamEndCapture @10000, cuStreamEndCapture_ptsz @10000: (stream: Handle, out: Out<Handle>) { |d|
        let graph = d.stream(stream).and_then(|stream| {
            ensure(d.command_list(stream)?.is_none(), ILLEGAL_STATE)?;
            d.end_capture(stream)
        });
        out.set_optional(graph.unwrap_or(0)).and(graph.map(drop))
    }
    fn cuThreadExchangeStreamCaptureMode @10010: (mode: Out<u32>) { ||
        mode.set(threads::CAPTURE_MODE.replace(Mode::parse(mode.get()?)?) as u32)
    }
    fn cuStreamIsCapturing @10000, cuStreamIsCapturing_ptsz @10000: (stream: Handle, out: Out<u32>) { |d|
        status(d, stream, out, Out::NULL).map(drop)
    }
    fn cuStreamGetCaptureInfo @10010, cuStreamGetCaptureInfo_ptsz @10010: (stream: Handle, out: Out<u32>, id: Out<u64>) { |d|
        status(d, stream, out, id).map(drop)
    }
    fn cuStreamGetCaptureInfo_v2 @11030, cuStreamGetCaptureInfo_v2_ptsz @11030:
        (stream: Handle, out: Out<u32>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>, count: Out<usize>) { |d|
        status(d, stream, out, id).and_then(|stream| frontier(d, stream, graph, nodes, count))
    }
    fn cuStreamGetCaptureInfo_v3 @12030, cuStreamGetCaptureInfo_v3_ptsz @12030: (
        stream: Handle, out: Out<u32>, id: Out<u64>, graph: Out<Handle>, nodes: Out<*const Handle>,
        edges: Out<usize>, count: Out<usize>,
    ) { |d|
        edges.set_optional(0)?;
        status(d, stream, out, id).and_then(|stream| frontier(d, stream, graph, nodes, count))
    }
    fn cuStreamUpdateCaptureDependencies @11030, cuStreamUpdateCaptureDependencies_ptsz @11030:
        (stream: Handle, nodes: In<Handle>, count: usize, flags: u32) { |d|
        update(d, stream, nodes.list(count)?, flags)
    }
    fn cuStreamUpdateCaptureDependencies_v2 @12030, cuStreamUpdateCaptureDependencies_v2_ptsz @12030:
        (stream: Handle, nodes: In<Handle>, _edges: usize, count: usize, flags: u32) { |d|
        update(d, stream, nodes.list(count)?, flags)
    }
}
