//! What each step costs, as data that a user can override.

use coretally_core::NodeId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Costs in cycles, unless the name says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    /// Cycles in a nanosecond.
    pub ghz: f64,
    /// Running a basic block, apart from its accesses.
    pub block: f64,
    /// Any load or store; a first-level hit costs no more.
    pub access: f64,
    /// How many times as long those two take while another CPU of the same core is busy.
    pub sibling_slowdown: f64,
    /// What an atomic read-modify-write or a full fence adds.
    pub atomic: f64,
    /// What a store with the ordering `Release` adds.
    pub release: f64,
    /// What an atomic load adds if it reads what the thread has just written.
    pub forwarding: f64,
    /// The `pause` instruction of a spin loop.
    pub pause: f64,
    /// A hit in the second level.
    pub l2: f64,
    /// A hit in any cache beyond the second level.
    pub l3: f64,
    /// Taking a line from the other CPU of the same core.
    pub sibling_transfer: f64,
    /// Taking a line from a core that shares the last-level cache, if that is not `die_transfer`.
    pub cache_transfer: Option<f64>,
    /// Taking a line from a core on the same node, if that is not `local_transfer`.
    pub die_transfer: Option<f64>,
    /// Taking a line from a core on the same chip.
    pub local_transfer: f64,
    /// Taking a line from another chip.
    pub remote_transfer: f64,
    /// What each further hop between chips adds to that.
    pub hop_transfer: f64,
    /// The share of a transfer's time for which the line's old holder can still use it.
    pub hold: f64,
    /// Whether each read of a shared line goes to the core that wrote it, and not to the nearest
    /// core that has a copy.
    pub writer_serves_reads: bool,
    /// Reading a line from the core's own node.
    pub local_dram: f64,
    /// Reading a line from the farthest node.
    pub remote_dram: f64,
    /// How long a line keeps its node's memory controller busy.
    pub controller: f64,
    /// How long a line from another chip's memory keeps this chip's link busy.
    pub link: f64,
    /// How many misses of one core can overlap. With the latency, it sets one core's bandwidth.
    pub misses_in_flight: f64,
    /// How many stores a core can make while the first of them waits for a contended line.
    pub store_buffer: f64,
    /// The first touch of a page.
    pub page_fault: f64,
    /// A call of `malloc` or `free`, or the reading of a clock.
    pub library_call: f64,
    /// A system call.
    pub system_call: f64,
    /// The delay between waking a thread and its starting to run.
    pub wake_up: f64,
    /// What waking one thread costs the thread that wakes it.
    pub wake_call: f64,
    /// What is known of particular pairs of nodes. It overrides the costs above.
    pub routes: Vec<Route>,
}

/// The costs between the cores of one node and another node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The node of the core that asks.
    pub from: NodeId,
    /// The node that has the line.
    pub to: NodeId,
    /// Whether both are on one chip.
    pub is_on_chip: bool,
    /// Taking a line from a core there.
    pub transfer: Option<f64>,
    /// Reading a line from its memory.
    pub dram: Option<f64>,
    /// How long that line keeps the link busy.
    pub link: Option<f64>,
}

impl Costs {
    pub(super) fn routes_by_nodes(&self) -> BTreeMap<(NodeId, NodeId), &Route> {
        let routes = self.routes.iter();
        routes
            .map(|route| ((route.from, route.to), route))
            .collect()
    }
}

/// Round figures for a server. They are estimates, and not any one machine's measurements.
impl Default for Costs {
    fn default() -> Self {
        Self {
            ghz: 2.5,
            block: 0.5,
            access: 0.5,
            sibling_slowdown: 1.5,
            atomic: 8.0,
            release: 0.0,
            forwarding: 5.0,
            pause: 65.0,
            l2: 14.0,
            l3: 50.0,
            sibling_transfer: 25.0,
            cache_transfer: None,
            die_transfer: None,
            local_transfer: 100.0,
            remote_transfer: 350.0,
            hop_transfer: 80.0,
            hold: 0.4,
            writer_serves_reads: false,
            local_dram: 400.0,
            remote_dram: 650.0,
            controller: 5.0,
            link: 10.0,
            misses_in_flight: 16.0,
            store_buffer: 56.0,
            page_fault: 2_000.0,
            library_call: 40.0,
            system_call: 500.0,
            wake_up: 5_000.0,
            wake_call: 2_000.0,
            routes: Vec::new(),
        }
    }
}
