//! Making graphs, joining their nodes, and asking about both.

use std::sync::Arc;

use super::*;
use crate::graph::{Graph, UserObject};

/// Without any, every edge is an ordinary one.
pub fn edge_data(data: In<u64>, count: usize) -> Result<Vec<u64>> {
    if data.is_null() { Ok(vec![0; count]) } else { data.list(count) }
}

fn change_edges(
    d: &mut Call,
    graph: Handle,
    ends: [In<Handle>; 2],
    data: In<u64>,
    count: usize,
    adding: bool,
) -> Result {
    for ((from, to), data) in ends[0].list(count)?.into_iter().zip(ends[1].list(count)?).zip(edge_data(data, count)?) {
        ensure(d.nodes.get(from)?.graph == graph, INVALID_VALUE)?;
        let node = d.nodes.get_mut(to)?;
        ensure(node.graph == graph && from != to && node.edges.contains(&(from, data)) != adding, INVALID_VALUE)?;
        node.edges.retain(|edge| *edge != (from, data));
        node.edges.extend(adding.then_some((from, data)));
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

fn list_edges(edges: &[(Handle, u64)], out: Out<Handle>, data: Out<u64>, count: Out<usize>) -> Result {
    let (nodes, kinds): (Vec<_>, Vec<_>) = edges.iter().copied().unzip();
    ensure(out.is_null() || !data.is_null() || kinds.iter().all(|kind| *kind == 0), LOSSY_QUERY)?;
    list(&nodes, out, count)?;
    if data.is_null() { Ok(()) } else { data.set_list(&kinds[..count.get()?]) }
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
    // Its one reference can only be moved to a graph.
    fn cuUserObjectCreate @11030: (out: Out<Handle>, data: usize, destroy: Option<extern "C" fn(usize)>, count: u32, _flags: u32) { |d|
        ensure(count == 1, NOT_SUPPORTED).and(out.check())?;
        out.set(d.user_objects.insert(UserObject { data, destroy: destroy.ok_or(INVALID_VALUE)? }))
    }
    fn cuGraphRetainUserObject @11030: (graph: Handle, object: Handle, count: u32, moves: u32) { |d|
        ensure((count, moves) == (1, 1), NOT_SUPPORTED).and(d.graphs.get(graph).map(drop))?;
        let object = Arc::new(d.user_objects.remove(object)?);
        d.graphs.get_mut(graph).map(|graph| graph.objects.push(object))
    }
    fn cuGraphClone @10000: (out: Out<Handle>, graph: Handle) { |d|
        out.check()?;
        out.set(d.clone_graph(graph)?)
    }
    fn cuGraphNodeFindInClone @10000: (out: Out<Handle>, node: Handle, clone: Handle) { |d|
        out.set(*d.graphs.get(clone)?.copies.get(&d.nodes.get(node)?.serial).ok_or(INVALID_VALUE)?)
    }
    fn cuGraphChildGraphNodeGetGraph @10000: (node: Handle, out: Out<Handle>) { |d|
        out.set(d.nodes.get(node)?.content.child.ok_or(INVALID_VALUE)?)
    }
    fn cuGraphAddDependencies @10000: (graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) { |d|
        change_edges(d, graph, [from, to], In::NULL, count, true)
    }
    fn cuGraphAddDependencies_v2 @12030: (graph: Handle, from: In<Handle>, to: In<Handle>, data: In<u64>, count: usize) { |d|
        change_edges(d, graph, [from, to], data, count, true)
    }
    fn cuGraphRemoveDependencies_v2 @12030: (graph: Handle, from: In<Handle>, to: In<Handle>, data: In<u64>, count: usize) { |d|
        change_edges(d, graph, [from, to], data, count, false)
    }
    fn cuGraphGetNodes @10000: (graph: Handle, out: Out<Handle>, count: Out<usize>) { |d|
        list(&d.graphs.get(graph)?.nodes, out, count)
    }
    fn cuGraphGetRootNodes @10000: (graph: Handle, out: Out<Handle>, count: Out<usize>) { |d|
        let mut roots = d.graphs.get(graph)?.nodes.clone();
        roots.retain(|&node| d.nodes.get(node).is_ok_and(|node| node.edges.is_empty()));
        list(&roots, out, count)
    }
    fn cuGraphNodeGetType @10000: (node: Handle, out: Out<u32>) { |d| out.set(d.nodes.get(node)?.content.kind as u32) }
    fn cuGraphNodeGetDependencies_v2 @12030: (node: Handle, out: Out<Handle>, data: Out<u64>, count: Out<usize>) { |d|
        list_edges(&d.nodes.get(node)?.edges, out, data, count)
    }
    fn cuGraphNodeGetDependentNodes_v2 @12030: (node: Handle, out: Out<Handle>, data: Out<u64>, count: Out<usize>) { |d|
        let mut edges = Vec::new();
        for &other in &d.graphs.get(d.nodes.get(node)?.graph)?.nodes {
            edges.extend(d.nodes.get(other)?.edges.iter().filter(|edge| edge.0 == node).map(|edge| (other, edge.1)));
        }
        list_edges(&edges, out, data, count)
    }
}
