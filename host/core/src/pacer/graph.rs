//! Where gates go inside a graph, and how the lengths of its nodes are measured.
//!
//! The driver launches a run of kernels, even with branches, as one entry of the stream, and most other nodes as one
//! each. A thread blocks once a stream has 1,024 entries, and for good if the work ahead is waiting for that thread.
//! So what we add is bounded.

use std::ops::Range;

use super::gates::Stretch;
use crate::types::{MICROSECOND, Nanos};

/// The estimated GPU time between two gates of a graph. They stay for its life, so it is neither of a stream's two.
pub const GRAPH_GATE_SPACING: Nanos = 100 * MICROSECOND;
/// The most entries of one graph, of which each gate takes two and each timed span four.
const MOST_ENTRIES: usize = 800;
/// Ours may always be this many. A graph that needs the rest for itself is about to fill its stream anyway.
const LEAST_ADDED: usize = 200;
/// A timed span begins at a chained node only after this many.
const CHAINED_SPAN: usize = 5;

/// One of a list, in which each comes after those that it waits for.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub after: Vec<usize>,
    /// It is a kernel, copy or memset.
    pub works: bool,
    /// It may start before one that it waits for ends.
    pub chained: bool,
    /// It does something other than run a kernel.
    pub breaks_row: bool,
}

/// The most entries that the graph may take without anything of ours, as far as we plan for them.
pub fn own_entries(nodes: &[Node]) -> usize {
    (1 + 2 * nodes.iter().filter(|node| node.breaks_row).count()).min(MOST_ENTRIES - LEAST_ADDED)
}

/// The nodes that get a gate in front of them. The stream has one in front of the whole graph.
pub fn place_gates(nodes: &[Node], lengths: &[Nanos], mut spacing: Nanos) -> Vec<usize> {
    let room = MOST_ENTRIES - own_entries(nodes);
    loop {
        let (mut stretches, mut gates) = (Vec::<Stretch>::with_capacity(nodes.len()), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            let mut stretch = node.after.iter().map(|&earlier| stretches[earlier]).max().unwrap_or_default();
            if node.works && stretch.extend(lengths[index], node.chained, spacing) && !node.after.is_empty() {
                gates.push(index);
            }
            stretches.push(stretch);
        }
        if 2 * gates.len() <= room {
            return gates;
        }
        spacing = spacing.saturating_add(spacing / 8).saturating_add(MICROSECOND);
    }
}

/// The spans to time, each a row of nodes from one that works to one that works. A large graph's leave some out.
pub fn spans_to_time(nodes: &[Node]) -> Vec<Range<usize>> {
    let most = (MOST_ENTRIES - own_entries(nodes)) / 4;
    let size = nodes.iter().filter(|node| node.works).count().div_ceil(most);
    let (mut spans, mut taken) = (Vec::<Range<usize>>::new(), 0);
    for (index, node) in nodes.iter().enumerate() {
        if !matches!(node.after[..], [earlier] if earlier + 1 == index) {
            taken = 0;
        }
        let wanted = if node.chained { size.max(CHAINED_SPAN) } else { size };
        match spans.last_mut() {
            _ if !node.works => {}
            Some(span) if (1..wanted).contains(&taken) => (span.end, taken) = (index + 1, taken + 1),
            _ => {
                spans.push(index..index + 1);
                taken = 1;
            }
        }
    }
    let step = spans.len().div_ceil(most).max(1);
    spans.into_iter().step_by(step).collect()
}

/// Each node's length: an even part of its span's time, or else the mean of those.
pub fn spread(nodes: &[Node], timed: &[(Range<usize>, Nanos)]) -> Vec<Nanos> {
    let working = |span: &Range<usize>| span.clone().filter(|&index| nodes[index].works).collect::<Vec<_>>();
    let count = timed.iter().map(|(span, _)| working(span).len() as Nanos).sum();
    let mean = timed.iter().map(|(_, time)| time).sum::<Nanos>().checked_div(count).unwrap_or(0);
    let mut lengths: Vec<_> = nodes.iter().map(|node| if node.works { mean } else { 0 }).collect();
    for (span, time) in timed {
        let indices = working(span);
        indices.iter().for_each(|&index| lengths[index] = time / indices.len() as Nanos);
    }
    lengths
}

/// The length of the longest way through.
pub fn critical_path(nodes: &[Node], lengths: &[Nanos]) -> Nanos {
    let mut ends = Vec::<Nanos>::with_capacity(nodes.len());
    for (node, length) in nodes.iter().zip(lengths) {
        ends.push(node.after.iter().map(|&earlier| ends[earlier]).max().unwrap_or(0) + length);
    }
    ends.into_iter().max().unwrap_or(0)
}
