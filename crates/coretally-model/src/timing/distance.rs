//! How long a line takes to go from one core to another.

use super::{Costs, MachineSpec, Time};
use crate::{CacheId, CoreId};
use coretally_core::{ChipId, NodeId};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug)]
struct Position {
    first_level: CacheId,
    last_level: CacheId,
    chip: ChipId,
    /// Its node's position in [`Distances::nodes`].
    node: usize,
}

#[derive(Debug)]
pub(super) struct Distances {
    cores: Vec<Position>,
    /// The nodes that have cores, with their chips.
    nodes: Vec<(NodeId, ChipId)>,
    /// A core below each cache.
    users: Vec<CoreId>,
    /// The CPUs that use each cache as their first level.
    owners: Vec<Vec<CoreId>>,
    pub(super) sibling: Time,
    shared_cache: Time,
    /// Between cores that share no cache, by the positions of their nodes.
    between_nodes: Vec<Vec<Time>>,
}

impl Distances {
    pub(super) fn new(spec: &MachineSpec, costs: &Costs) -> Self {
        let (cores, caches) = (&spec.hierarchy.cores, &spec.hierarchy.caches);
        let places = cores.iter().map(|core| (core.node, core.chip));
        let rows = BTreeMap::from_iter(places.zip(&spec.distances));
        let nodes = Vec::from_iter(rows.keys().copied());
        let mut users = vec![CoreId(0); caches.len()];
        let mut owners = vec![Vec::new(); caches.len()];
        let positions = cores.iter().zip(0..).map(|(core, id)| {
            owners[core.data_cache.index()].push(CoreId(id));
            let path = std::iter::successors(Some(core.data_cache), |id| caches[id.index()].parent);
            let last = path
                .inspect(|cache| users[cache.index()] = CoreId(id))
                .last();
            Position {
                first_level: core.data_cache,
                last_level: last.unwrap_or(core.data_cache),
                chip: core.chip,
                node: nodes.partition_point(|&node| node < (core.node, core.chip)),
            }
        });
        let cores = positions.collect();

        // The firmware gives distances and not hops, so each greater distance counts as one more.
        let away = |from: (NodeId, ChipId), to: (NodeId, ChipId)| {
            rows[&from].get(&to.0).filter(|_| from.1 != to.1)
        };
        let pairs = nodes
            .iter()
            .flat_map(|&a| nodes.iter().map(move |&b| (a, b)));
        let distances = BTreeSet::from_iter(pairs.filter_map(|(a, b)| away(a, b)));
        let routes = costs.routes_by_nodes();
        let cycles = |from: (NodeId, ChipId), to: (NodeId, ChipId)| {
            let measured = routes.get(&(to.0, from.0)).and_then(|route| route.transfer);
            let hops = away(from, to).map_or(0, |d| distances.range::<&u64, _>(..d).count());
            match (from.0 == to.0, from.1 == to.1) {
                (true, true) => costs.die_transfer.unwrap_or(costs.local_transfer),
                (false, true) => measured.unwrap_or(costs.local_transfer),
                (_, false) => {
                    measured.unwrap_or(costs.remote_transfer + hops as f64 * costs.hop_transfer)
                }
            }
        };
        let row =
            |&from| Vec::from_iter(nodes.iter().map(|&to| Time::from_cycles(cycles(from, to))));
        let nearest = costs.cache_transfer.or(costs.die_transfer);
        Self {
            between_nodes: nodes.iter().map(row).collect(),
            sibling: Time::from_cycles(costs.sibling_transfer),
            shared_cache: Time::from_cycles(nearest.unwrap_or(costs.local_transfer)),
            cores,
            nodes,
            users,
            owners,
        }
    }

    /// A core that is as far from others as this cache is.
    pub(super) fn user_of(&self, cache: CacheId) -> CoreId {
        self.users[cache.index()]
    }

    /// The other CPUs of this one's core.
    pub(super) fn siblings(&self, core: CoreId) -> impl Iterator<Item = CoreId> {
        let all = &self.owners[self.cores[core.index()].first_level.index()];
        all.iter().copied().filter(move |&other| other != core)
    }

    pub(super) fn has_siblings(&self) -> bool {
        self.owners.iter().any(|cpus| cpus.len() > 1)
    }

    pub(super) fn share_a_cache(&self, a: CoreId, b: CoreId) -> bool {
        self.cores[a.index()].last_level == self.cores[b.index()].last_level
    }

    /// The latency of a transfer of a line whose page is on the node `home`.
    pub(super) fn between(
        &self,
        from: CoreId,
        to: CoreId,
        home: impl FnOnce() -> Option<NodeId>,
    ) -> Time {
        let (from, to) = (self.cores[from.index()], self.cores[to.index()]);
        let from_node = |node: usize| self.between_nodes[node][to.node];
        if from.first_level == to.first_level {
            self.sibling
        } else if from.chip != to.chip {
            from_node(from.node)
        } else if from.last_level == to.last_level {
            self.shared_cache
        } else {
            // Only the directory at a line's home knows which cache has it, so chiplets of one chip
            // are far apart if that is on another chip.
            let home = home().and_then(|id| self.nodes.iter().position(|node| node.0 == id));
            from_node(
                home.filter(|&n| self.nodes[n].1 != to.chip)
                    .unwrap_or(from.node),
            )
        }
    }
}
