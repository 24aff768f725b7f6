//! Which node may read which, as far as the rules' text can tell.
//!
//! A link has no declared type, so `self.category.offer` may read every rule named `offer`. The graph may thus hold an
//! edge that no data follows, and never lacks one. A cycle in it is fine, as a rule may read itself on another entity,
//! unless it runs through a set: to know who is in the set, one would first have to know who is in it.

use super::{Kind, Node};
use crate::model::Name;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

/// A name that a node reads, on an entity of a known type or of any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub name: Name,
    pub on: Option<Name>,
}

pub struct Graph {
    edges: DiGraph<(), ()>,
    /// For each node, the place of its strongly connected component, with those that are read first.
    ranks: Vec<usize>,
}

impl Graph {
    /// Takes each node with what it reads. A name that no node has is a plain field.
    pub fn new<'a>(nodes: impl Iterator<Item = (&'a Node, &'a [Read])> + Clone) -> Self {
        let mut edges = DiGraph::new();
        let mut named: FxHashMap<Name, Vec<_>> = FxHashMap::default();
        for (node, _) in nodes.clone() {
            named.entry(node.name).or_default().push((edges.add_node(()), node.for_type));
        }
        for (reader, (_, reads)) in nodes.enumerate() {
            let meant = reads.iter().flat_map(|read| {
                let candidates = named.get(&read.name).into_iter().flatten();
                candidates.filter(|(_, for_type)| read.on.zip(*for_type).is_none_or(|(on, for_type)| on == for_type))
            });
            let mut targets: Vec<_> = meant.map(|(target, _)| *target).collect();
            targets.sort_unstable();
            targets.dedup();
            edges.extend_with_edges(targets.into_iter().map(|target| (NodeIndex::new(reader), target)));
        }
        let mut ranks = vec![0; edges.node_count()];
        for (rank, component) in kosaraju_scc(&edges).into_iter().enumerate() {
            component.into_iter().for_each(|node| ranks[node.index()] = rank);
        }
        Self { edges, ranks }
    }

    pub fn reads(&self, node: usize) -> impl Iterator<Item = usize> {
        self.edges.neighbors(NodeIndex::new(node)).map(NodeIndex::index)
    }

    /// A short way from a node back to itself, without the node, if there is any.
    pub fn cycle(&self, node: usize) -> Option<Vec<usize>> {
        let next = self.reads(node).filter(|&next| self.ranks[next] == self.ranks[node]).min()?;
        let (_, path) = astar(&self.edges, NodeIndex::new(next), |at| at.index() == node, |_| 1, |_| 0)?;
        Some(path.into_iter().map(NodeIndex::index).filter(|&step| step != node).collect())
    }

    /// Fills in what each node reads and its rank, and sorts them by it.
    pub fn arrange(&self, nodes: Vec<Node>) -> Vec<Node> {
        let mut nodes: Vec<_> = nodes.into_iter().enumerate().collect();
        nodes.sort_by_key(|(old, _)| self.ranks[*old]);
        let mut places = vec![0; nodes.len()];
        nodes.iter().enumerate().for_each(|(new, (old, _))| places[*old] = new);
        let arranged = nodes.into_iter().map(|(old, mut node)| {
            node.rank = self.ranks[old];
            node.reads = self.reads(old).map(|read| places[read]).collect();
            node.reads.sort_unstable();
            if let Kind::Index { reads_rules } | Kind::Share { reads_rules, .. } = &mut node.kind {
                *reads_rules = !node.reads.is_empty();
            }
            node
        });
        arranged.collect()
    }
}
