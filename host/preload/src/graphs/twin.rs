//! An executable of ours that does what the application's does, with gates between its nodes.

use std::ops::Range;

use cugate_core::Nanos;
use cugate_core::pacer::graph::{Node, critical_path, own_entries, place_gates, spans_to_time, spread};
use cugate_cuda::{Driver, EVENT_TIMED, Handle, NOT_READY};
use rustc_hash::FxHashMap;

use super::allowance::Allowance;
use super::blueprint::Blueprint;
use super::change::Change;
use super::objects::{Object, done};
use super::outline::Outline;
use super::splice::{Addition, Side, splice};
use crate::device::context::{Context, EVENT_OVERHEAD};

/// What a queue needs to know of a twin.
#[derive(Clone, Copy, Default)]
pub struct Stops {
    pub gates: u64,
    /// What it takes of a stream, with the wait before it and the event after.
    pub entries: u64,
    /// Its GPU time as surveyed, and the most that its nodes run on after a gate shuts. Zero if it is not known.
    pub length: Nanos,
    pub overrun: Nanos,
}

/// How the gates of a new twin are placed.
pub enum Plan<'a> {
    /// It is a *survey*, which is launched once. Spans of its nodes are timed, and each has a gate.
    Survey,
    /// By the lengths of the nodes.
    Paced { lengths: &'a [Nanos], spacing: Nanos },
}

/// The events that a survey records around spans of nodes.
pub struct Timers {
    spans: Vec<(Range<usize>, [Object; 2])>,
    nodes: Vec<Node>,
}

pub struct Twin {
    pub executable: Object,
    /// Only a survey has them.
    pub timers: Option<Timers>,
    pub stops: Stops,
    /// The graph that it was instantiated from. Absent once we cannot tell which of its nodes is which.
    graph: Option<Object>,
    /// The nodes of the outline with a gate in front.
    gates: Vec<usize>,
    /// The same for each node whose child graph has gates, in that graph's own outline.
    inner_gates: FxHashMap<Handle, Vec<usize>>,
    _allowance: Allowance,
}

/// A clone of a graph that is being given gates.
struct Draft<'a> {
    context: &'a Context,
    graph: Object,
    outline: Outline,
}

impl<'a> Draft<'a> {
    fn new(context: &'a Context, source: Handle) -> Option<Self> {
        let graph = Object::clone_graph(context.driver, source)?;
        Some(Self { context, outline: Outline::read(context.driver, graph.handle)?, graph })
    }

    fn add(&self, addition: Addition, side: Side, index: usize) -> Option<()> {
        splice(self.context, addition, side, self.outline.places.get(index)?)
    }

    fn with_gates(self, gates: &[usize]) -> Option<Self> {
        gates.iter().try_for_each(|&index| self.add(Addition::Gate, Side::Before, index)).map(|()| self)
    }

    fn add_timers(&self, span: Range<usize>) -> Option<(Range<usize>, [Object; 2])> {
        let event = || Object::event(self.context.driver, EVENT_TIMED);
        let [start, end] = [event()?, event()?];
        self.add(Addition::Timer(start.handle), Side::Before, span.start)?;
        self.add(Addition::Timer(end.handle), Side::After, span.end - 1)?;
        Some((span, [start, end]))
    }

    fn inner_gates(&self, gates: &[usize]) -> FxHashMap<Handle, Vec<usize>> {
        let (places, mut inner) = (&self.outline.places, FxHashMap::<_, Vec<_>>::default());
        for &gate in gates {
            for parent in std::iter::successors(places[gate].parent, |&parent| places[parent].parent) {
                inner.entry(places[parent].node).or_default().push(gate - places[parent].inside.start);
            }
        }
        inner
    }
}

pub enum Built {
    Twin(Twin),
    /// The graph is too short for a gate. This is its length.
    Needless(Nanos),
    /// The context has got work meanwhile.
    Later,
}

impl Twin {
    pub fn build(
        context: &Context,
        blueprint: &Blueprint,
        flags: u64,
        plan: Plan,
        allowance: Allowance,
        is_quiet: &dyn Fn() -> bool,
    ) -> Option<Built> {
        let draft = Draft::new(context, blueprint.graph.handle)?;
        let (nodes, mut stops) = (&draft.outline.nodes, Stops::default());
        let (gated, spans) = match plan {
            Plan::Survey => {
                let spans = spans_to_time(nodes);
                (spans.iter().map(|span| span.start).filter(|&start| !nodes[start].after.is_empty()).collect(), spans)
            }
            Plan::Paced { lengths, spacing } => {
                let lengths = Some(lengths).filter(|lengths| lengths.len() == nodes.len())?;
                let gated = place_gates(nodes, lengths, spacing);
                stops.length = critical_path(nodes, lengths);
                let between = stops.length / (gated.len() as Nanos + 1);
                stops.overrun = lengths.iter().copied().fold(between, Nanos::max);
                if gated.is_empty() {
                    return Some(Built::Needless(stops.length));
                }
                (gated, Vec::new())
            }
        };
        let gates: Vec<_> = gated.into_iter().map(|index| draft.outline.entrance(index)).collect();
        (stops.gates, stops.entries) =
            (gates.len() as u64, (own_entries(nodes) + 2 * (gates.len() + spans.len() + 1)) as u64);
        let draft = draft.with_gates(&gates)?;
        let spans: Vec<_> = spans.into_iter().map(|span| draft.add_timers(span)).collect::<Option<_>>()?;
        if !is_quiet() {
            return Some(Built::Later);
        }
        let (executable, inner_gates) = (Object::instantiate(&draft.graph, flags)?, draft.inner_gates(&gates));
        let timers = (!spans.is_empty()).then_some(Timers { spans, nodes: draft.outline.nodes });
        Some(Built::Twin(Self {
            executable,
            timers,
            stops,
            graph: Some(draft.graph),
            gates,
            inner_gates,
            _allowance: allowance,
        }))
    }

    pub fn is_survey(&self) -> bool {
        self.timers.is_some()
    }

    /// Makes a change to one node, as was done in the blueprint. After a failure it must not be launched.
    pub fn change(&self, context: &Context, blueprint: &Blueprint, index: usize, change: Change) -> Option<()> {
        let node = blueprint.counterpart(index, self.graph.as_ref()?.handle)?;
        let gated_child = match (change.child(), self.inner_gates.get(&node)) {
            (Some(child), Some(gates)) => Some(Draft::new(context, child)?.with_gates(gates)?),
            _ => None,
        };
        let change = gated_child.as_ref().map_or(change, |draft| Change::Child(draft.graph.handle));
        change.make_in_executable(context.driver, self.executable.handle, node)?;
        // The old child graph would keep its user objects.
        change.child().map_or(Some(()), |_| change.make_in_graph(context.driver, node))
    }

    /// Takes all parameters from a new blueprint, which is cheaper than building again. No node may be disabled.
    pub fn refresh(mut self, context: &Context, blueprint: &Blueprint) -> Option<Self> {
        self.graph = None;
        let draft = Draft::new(context, blueprint.graph.handle)?.with_gates(&self.gates)?;
        // SAFETY: both are ours, and the result has room.
        done(unsafe { context.driver.executable_update(self.executable.handle, draft.graph.handle, &mut [0; 3]) })?;
        Some(self)
    }
}

impl Timers {
    /// The length of each node, once a survey has run. A span that could not be timed counts as usual.
    pub fn lengths(&self, driver: &Driver) -> Option<Vec<Nanos>> {
        let mut timed = Vec::new();
        for (span, [start, end]) in self.spans.iter().rev() {
            let mut milliseconds = 0.0;
            // SAFETY: the events are ours.
            let status = unsafe { driver.event_elapsed(&mut milliseconds, start.handle, end.handle) };
            if status == NOT_READY {
                return None;
            }
            let time = ((f64::from(milliseconds) * 1e6) as Nanos).saturating_sub(EVENT_OVERHEAD).max(1_000);
            timed.extend(done(status).map(|()| (span.clone(), time)));
        }
        Some(spread(&self.nodes, &timed))
    }
}
