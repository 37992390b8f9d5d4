//! Turns the launches of a round into one graph, with gates where the library would put them.

use std::sync::Arc;

use cugate_core::pacer::graph::{GRAPH_GATE_SPACING, Node, place_gates};
use cugate_core::{LaunchKind, MICROSECOND, Nanos, Shape, name_hash};
use cugate_sim_gpu::{Occupancy, Spec};

use super::{ProcessPlan, Step};

const LAUNCH_CPU: Nanos = 25 * MICROSECOND;

/// A node of a graph.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// In a gated job, a gate comes before it.
    pub gate: bool,
    pub duration: Nanos,
    pub occupancy: Occupancy,
}

impl ProcessPlan {
    /// Gives the one launch that stands for these, of which there is at least one.
    pub(super) fn add_graph(&mut self, steps: &[Step], gpu: &Spec) -> Step {
        let node = |(index, step): (usize, &Step)| Node {
            after: Vec::from_iter(index.checked_sub(1)),
            works: true,
            chained: step.chained,
            breaks_row: false,
        };
        let nodes: Vec<_> = steps.iter().enumerate().map(node).collect();
        let lengths: Vec<_> = steps.iter().map(|step| step.duration).collect();
        let piece = |step: &Step| Piece { gate: false, duration: step.duration, occupancy: self.shapes[step.shape].1 };
        let mut pieces: Vec<_> = steps.iter().map(piece).collect();
        place_gates(&nodes, &lengths, GRAPH_GATE_SPACING).into_iter().for_each(|index| pieces[index].gate = true);

        let shape =
            Shape { kind: LaunchKind::Graph, name_hash: name_hash("graph"), name: "graph".into(), ..Shape::default() };
        let shape = self.add_shape(Arc::new(shape), gpu);
        self.graphs.insert(shape, pieces);
        Step { cpu: LAUNCH_CPU, duration: lengths.iter().sum(), queue: steps[0].queue, shape, chained: false }
    }
}
