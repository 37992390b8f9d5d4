//! Stream capture: what goes into the graph, and the calls that break it.

use crate::command::{Command, Effect, Word};
use crate::driver::Driver;
use crate::error::*;
use crate::graph::{Content, PROGRAMMATIC};
use crate::streams::NON_BLOCKING;
use crate::table::Handle;
use crate::threads;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn parse(value: u32) -> Result<Self> {
        [Self::Global, Self::ThreadLocal, Self::Relaxed].get(value as usize).copied().ok_or(INVALID_VALUE)
    }
}

/// Where a capture's commands go when it ends.
#[derive(Clone, Copy)]
pub enum Target {
    NewGraph,
    /// They replace the commands of this graph, which must have the same nodes.
    Graph(Handle),
    /// A graphics command list, simulated as a word that receives the number of commands. They never run.
    CommandList(Word),
}

pub struct Capture {
    pub id: u64,
    pub context: Handle,
    pub origin: Handle,
    pub graph: Handle,
    pub target: Target,
    pub thread: u64,
    pub mode: Mode,
    pub invalidated: bool,
    /// One of its streams synchronizes with the legacy stream.
    pub blocking: bool,
}

impl Driver {
    pub fn capture(&self, id: u64) -> Result<&Capture> {
        self.captures.iter().find(|capture| capture.id == id).ok_or(INVALID_VALUE)
    }

    /// Breaks the chosen captures, and fails with `error` if there were any.
    pub fn invalidate(&mut self, chosen: impl Fn(&Capture) -> bool, error: Error) -> Result {
        let broken = self.captures.iter_mut().filter(|capture| chosen(capture));
        ensure(broken.map(|capture| capture.invalidated = true).count() == 0, error)
    }

    /// For the calls that `cuThreadExchangeStreamCaptureMode` describes as potentially unsafe.
    pub fn forbid_unsafe_call(&mut self) -> Result {
        let forbids = |capture: &Capture| match threads::CAPTURE_MODE.get() {
            Mode::Relaxed => false,
            _ if capture.thread == threads::id() => capture.mode != Mode::Relaxed,
            own => own == Mode::Global && capture.mode == Mode::Global,
        };
        self.invalidate(forbids, STREAM_CAPTURE_UNSUPPORTED)
    }

    /// For calls that cannot be captured.
    pub fn forbid_capture(&mut self, stream: Handle) -> Result {
        let own = self.streams.get(stream)?.capture.as_ref().map(|capture| capture.0);
        self.invalidate(|capture| Some(capture.id) == own, STREAM_CAPTURE_UNSUPPORTED)
    }

    /// The legacy stream cannot be used while it would have to wait for a capturing stream.
    pub fn forbid_implicit(&mut self, stream: Handle) -> Result {
        let stream = self.streams.get(stream)?;
        let (legacy, context) = (stream.legacy, stream.context);
        self.invalidate(|capture| legacy && capture.blocking && capture.context == context, STREAM_CAPTURE_IMPLICIT)
    }

    /// The graph of a capturing stream, and the nodes that its next one depends on.
    pub fn frontier(&mut self, stream: Handle) -> Result<(Handle, &mut Vec<Handle>)> {
        let (id, nodes) = self.streams.get_mut(stream)?.capture.as_mut().ok_or(ILLEGAL_STATE)?;
        let capture = self.captures.iter().find(|capture| capture.id == *id && !capture.invalidated);
        Ok((capture.ok_or(STREAM_CAPTURE_INVALIDATED)?.graph, nodes))
    }

    /// The graphics command list that the stream is being captured to, if any.
    pub fn command_list(&self, stream: Handle) -> Result<Option<Word>> {
        let Some((id, _)) = self.streams.get(stream)?.capture else { return Ok(None) };
        Ok(if let Target::CommandList(list) = self.capture(id)?.target { Some(list) } else { None })
    }

    pub fn capture_command(&mut self, stream: Handle, commands: Vec<Command>) -> Result {
        let waits = |command: &Command| command.kind == "wait" || matches!(command.effect, Effect::Host(_));
        if self.command_list(stream)?.is_some() && commands.iter().any(waits) {
            self.forbid_capture(stream)?;
        }
        self.capture_content(stream, Content::captured(commands))
    }

    pub fn capture_content(&mut self, stream: Handle, content: Content) -> Result {
        let (graph, dependencies) = self.frontier(stream)?;
        let data = if content.commands.iter().any(|command| command.chained) { PROGRAMMATIC } else { 0 };
        let edges = dependencies.iter().map(|&node| (node, data)).collect();
        *self.frontier(stream)?.1 = vec![self.add_node(graph, edges, content)?];
        Ok(())
    }

    /// Makes a stream wait for an event that was recorded in a capture, which draws the stream in.
    pub fn join_capture(&mut self, handle: Handle, id: u64, nodes: Vec<Handle>) -> Result {
        ensure(!self.capture(id)?.invalidated, STREAM_CAPTURE_INVALIDATED)?;
        let stream = self.streams.get_mut(handle)?;
        if stream.legacy {
            return self.invalidate(|capture| capture.id == id, STREAM_CAPTURE_IMPLICIT);
        }
        let blocking = stream.flags & NON_BLOCKING == 0;
        let (own, frontier) = stream.capture.get_or_insert((id, Vec::new()));
        let own = *own;
        if own != id {
            return self.invalidate(|capture| [id, own].contains(&capture.id), STREAM_CAPTURE_MERGE);
        }
        frontier.retain(|node| !nodes.contains(node));
        frontier.extend(nodes);
        self.captures.iter_mut().filter(|capture| capture.id == id).for_each(|capture| capture.blocking |= blocking);
        Ok(())
    }

    /// Takes every stream out of the capture that began in `origin`, and returns its graph.
    pub fn end_capture(&mut self, origin: Handle) -> Result<Handle> {
        let (id, frontier) = self.streams.get(origin)?.capture.clone().ok_or(ILLEGAL_STATE)?;
        self.invalidate(|capture| capture.id == id && capture.origin != origin, STREAM_CAPTURE_UNMATCHED)?;
        let foreign = |capture: &Capture| capture.mode != Mode::Relaxed && capture.thread != threads::id();
        self.invalidate(|capture| capture.id == id && foreign(capture), STREAM_CAPTURE_WRONG_THREAD)?;
        let &Capture { graph, invalidated, target, .. } = self.capture(id)?;
        self.captures.retain(|capture| capture.id != id);
        self.streams.values_mut().for_each(|stream| _ = stream.capture.take_if(|(own, _)| *own == id));
        let joined = self.ancestry(&frontier)?.len() == self.graphs.get(graph)?.nodes.len();
        if invalidated || !joined {
            self.destroy_graph(graph)?;
            return Err(if invalidated { STREAM_CAPTURE_INVALIDATED } else { STREAM_CAPTURE_UNJOINED });
        }
        let Target::Graph(original) = target else { return Ok(graph) };
        self.replace_contents(original, graph).and(self.destroy_graph(graph)).map(|()| original)
    }
}
