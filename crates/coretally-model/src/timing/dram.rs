//! Memory controllers and links, which serve one line at a time.

use super::{Costs, MachineSpec, Time};
use crate::CoreId;
use coretally_core::NodeId;
use std::collections::BTreeMap;

/// The path from a core to a node's memory.
#[derive(Clone, Copy, Debug)]
struct Path {
    latency: Time,
    /// The position of the link that it takes, if any, and how long a line keeps that busy.
    link: Option<(usize, Time)>,
}

#[derive(Debug)]
pub(super) struct Dram {
    /// The nodes that have memory, by id.
    pub(super) nodes: Vec<NodeId>,
    /// For each core, by the node's position.
    paths: Vec<Vec<Path>>,
    /// For each core, the nearest node first.
    by_distance: Vec<Vec<NodeId>>,
    controllers_free: Vec<Time>,
    links_free: Vec<Time>,
    controller: Time,
}

impl Dram {
    pub(super) fn new(spec: &MachineSpec, costs: &Costs) -> Self {
        let nodes: Vec<NodeId> = spec.distances[0].keys().copied().collect();
        let all = || spec.distances.iter().flat_map(BTreeMap::values).copied();
        let (nearest, farthest) = (all().min().unwrap_or(0), all().max().unwrap_or(0));
        let latency = |distance: u64| {
            let share = (distance - nearest) as f64 / (farthest - nearest).max(1) as f64;
            costs.local_dram + share * (costs.remote_dram - costs.local_dram)
        };
        let cores = &spec.hierarchy.cores;
        let chips: BTreeMap<_, _> = cores.iter().map(|core| (core.node, core.chip)).collect();
        let mut links = BTreeMap::new();
        let routes = costs.routes_by_nodes();
        let paths = cores.iter().zip(&spec.distances).map(|(core, distances)| {
            let path = |(&node, &distance)| {
                let route = routes.get(&(core.node, node));
                let is_away = chips.get(&node) != Some(&core.chip);
                let busy = route.and_then(|route| route.link);
                let (busy, next) = (busy.or(is_away.then_some(costs.link)), links.len());
                // Within a chip, each node has a link to the others.
                let link = (core.chip, (!is_away).then_some(core.node));
                let latency = route.and_then(|r| r.dram).unwrap_or(latency(distance));
                Path {
                    latency: Time::from_cycles(latency),
                    link: busy.map(|b| (*links.entry(link).or_insert(next), Time::from_cycles(b))),
                }
            };
            distances.iter().map(path).collect()
        });
        let by_distance = spec.distances.iter().map(|distances| {
            let mut nodes = nodes.clone();
            nodes.sort_by_key(|node| distances.get(node));
            nodes
        });
        Self {
            paths: paths.collect(),
            by_distance: by_distance.collect(),
            controllers_free: vec![Time::default(); nodes.len()],
            links_free: vec![Time::default(); links.len()],
            controller: Time::from_cycles(costs.controller),
            nodes,
        }
    }

    pub(super) fn by_distance(&self, core: CoreId) -> &[NodeId] {
        &self.by_distance[core.index()]
    }

    pub(super) fn position(&self, node: NodeId) -> usize {
        self.nodes.binary_search(&node).unwrap_or(0)
    }

    /// Queues a read from the node at this position. Returns when it is served, and its latency
    /// from then.
    pub(super) fn read(&mut self, core: CoreId, node: usize, now: Time) -> (Time, Time) {
        // Both queues are joined at `now`, so that a wait in one does not leave the other idle.
        let path = self.paths[core.index()][node];
        let at_controller = join(&mut self.controllers_free[node], now, self.controller);
        let on_link = |(link, busy): (usize, Time)| join(&mut self.links_free[link], now, busy);
        (
            at_controller.max(path.link.map_or(now, on_link)),
            path.latency,
        )
    }

    /// A link carries both directions at once, and each line that is written back was read first.
    /// So a write-back can only hold up the controller.
    pub(super) fn write_back(&mut self, node: usize, now: Time) {
        join(&mut self.controllers_free[node], now, self.controller);
    }
}

/// Joins a queue that is empty from `free` on, and returns when the line's turn comes.
fn join(free: &mut Time, now: Time, busy: Time) -> Time {
    let start = now.max(*free);
    *free = start + busy;
    start
}
