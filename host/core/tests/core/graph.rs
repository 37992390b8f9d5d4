//! Where gates and timers go inside a graph.

use cugate_core::pacer::graph::*;
use cugate_core::{MICROSECOND, Nanos};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn row(count: usize, chained: bool) -> Vec<Node> {
    (0..count)
        .map(|index| Node { after: Vec::from_iter(index.checked_sub(1)), works: true, chained, breaks_row: false })
        .collect()
}

fn gates(nodes: &[Node], microseconds: &[Nanos]) -> Vec<usize> {
    place_gates(nodes, &Vec::from_iter(microseconds.iter().map(|time| time * MICROSECOND)), GRAPH_GATE_SPACING)
}

#[test]
fn short_nodes_share_a_gate_and_long_ones_have_their_own() {
    assert_eq!(gates(&row(9, false), &[30, 30, 30, 30, 30, 900, 900, 5, 900]), [3, 5, 6, 7]);
    assert_eq!(gates(&row(3, false), &[30; 3]), []);
}

#[test]
fn a_chain_keeps_most_of_its_overlaps() {
    assert_eq!(gates(&row(30, true), &[100; 30]), [10, 20]);
    assert_eq!(gates(&row(60, true), &[8; 60]), [25, 50]);
    assert_eq!(gates(&row(3, true), &[900; 3]), [1, 2]);
}

#[test]
fn branches_count_their_own_time() {
    let node = |after: &[usize]| Node { after: after.to_vec(), works: true, ..Node::default() };
    let diamond = [node(&[]), node(&[0]), node(&[0]), node(&[1, 2])];
    assert_eq!((gates(&diamond, &[10, 10, 80, 20]), critical_path(&diamond, &[10, 10, 80, 20])), (vec![3], 110));
}

#[test]
fn other_nodes_between_kernels_leave_room_for_fewer_gates() {
    let mut nodes = row(300, false);
    assert_eq!((own_entries(&nodes), gates(&nodes, &[200; 300]).len()), (1, 299));
    nodes.iter_mut().step_by(2).for_each(|node| node.breaks_row = true);
    assert_eq!((own_entries(&nodes), gates(&nodes, &[200; 300]).len()), (301, 149));
}

#[test]
fn a_span_is_spread_over_its_nodes_and_the_rest_get_the_mean() {
    assert_eq!(spread(&row(5, false), &[(0..2, 20), (3..4, 40)]), [10, 10, 20, 40, 20]);
    assert_eq!(spread(&row(2, false), &[]), [0, 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_graph_fills_a_stream(shape in prop::collection::vec((1..4usize, 0..2_000_000u64, any::<bool>(), any::<bool>()), 1..3000)) {
        let node = |(index, &(back, _, works, chained)): (usize, _)| Node { after: Vec::from_iter(index.checked_sub(back)), works, chained, breaks_row: !works };
        let nodes: Vec<_> = shape.iter().enumerate().map(node).collect();
        let lengths: Vec<_> = shape.iter().map(|(_, length, ..)| *length).collect();
        let (gates, spans) = (place_gates(&nodes, &lengths, 0), spans_to_time(&nodes));
        prop_assert!(own_entries(&nodes) + (2 * gates.len()).max(4 * spans.len()) <= 800);
        prop_assert!(gates.iter().all(|&gate| nodes[gate].works));
        prop_assert!(spans.is_sorted_by(|one, next| one.end <= next.start));
        prop_assert!(spans.iter().all(|span| (span.start + 1..span.end).all(|index| nodes[index].after == [index - 1])));
    }
}
