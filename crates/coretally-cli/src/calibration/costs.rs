//! Turns measurements into the model's costs. It touches no hardware.

use std::collections::{BTreeMap, BTreeSet};

use coretally::system::Cpu;
use coretally::{Figure, Machine, NodeId};
use coretally_core::units::GIB;
use coretally_model::timing::{Costs, Route};

use super::steps::neighbours;
use crate::documents::calibration::{Distance, Measurements, MemoryPath};

/// Nodes whose transfers differ by more than this factor are at different distances, whatever the
/// firmware says.
const DISTINCT: f64 = 1.07;

pub(crate) fn ns_per_line(line_size: u32, gib_per_second: f64) -> f64 {
    f64::from(line_size) / (gib_per_second * GIB) * 1e9
}

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

/// What is known of the way from one node to another, before its memory is measured.
#[derive(Clone, Copy)]
struct Way {
    from: NodeId,
    to: NodeId,
    is_on_chip: bool,
    firmware_distance: u64,
    transfer_ns: Option<f64>,
}

impl Way {
    /// From each node that has CPUs to each node.
    fn all(machine: &Machine, measured: &Measurements) -> Vec<Self> {
        let nodes = |a: &Cpu, b: &Cpu| BTreeSet::from([a.node, b.node]);
        let transfers = measured.transfers_by(machine, nodes);
        let users = BTreeMap::from_iter(machine.cpus.iter().rev().map(|cpu| (cpu.node, cpu)));
        let way = |cpu: &Cpu, to: NodeId| Self {
            from: cpu.node,
            to,
            is_on_chip: users.get(&to).is_some_and(|other| other.chip == cpu.chip),
            firmware_distance: machine.distance(cpu, to),
            transfer_ns: transfers.get(&[cpu.node, to].into()).map(|t| median(t)),
        };
        let from = |&cpu: &&Cpu| Vec::from_iter(machine.nodes.iter().map(|node| way(cpu, node.id)));
        users.values().flat_map(from).collect()
    }

    fn is_like(&self, other: &Self) -> bool {
        let kind = |way: &Self| (way.from == way.to, way.is_on_chip, way.firmware_distance);
        kind(self) == kind(other)
            && match (self.transfer_ns, other.transfer_ns) {
                _ if self.from == self.to => true,
                (Some(a), Some(b)) => a.max(b) <= a.min(b) * DISTINCT,
                // A node without CPUs may hold any kind of memory.
                _ => self.to == other.to,
            }
    }
}

/// One pair of nodes for each distance. All pairs would take many minutes on a large machine.
pub(super) fn paths_to_measure(
    machine: &Machine,
    measured: &Measurements,
) -> Vec<(NodeId, NodeId)> {
    let has_memory = |way: &Way| machine.memory_nodes().any(|node| node.id == way.to);
    let mut chosen: Vec<Way> = Vec::new();
    for way in Way::all(machine, measured).into_iter().filter(has_memory) {
        if !chosen.iter().any(|chosen| chosen.is_like(&way)) {
            chosen.push(way);
        }
    }
    chosen.iter().map(|way| (way.from, way.to)).collect()
}

/// The costs, and a sentence that says which of them were measured.
pub(super) fn derive(machine: &Machine, measured: &Measurements) -> (Costs, String) {
    let usual = Costs::default();
    let ghz = measured.ghz.value().unwrap_or(usual.ghz);
    let line_size = machine.caches.iter().find_map(|cache| cache.line_bytes);
    let line_size = line_size.map_or(64, |bytes| bytes as u32);
    let cycles = |ns: &Figure| ns.value().map(|ns| ns * ghz);
    let busy = |bandwidth: &Figure| Some(ns_per_line(line_size, bandwidth.value()?) * ghz);
    // The model adds these for the basic block and the accesses of the loop that was timed.
    let step = |name: &str, accesses: f64| {
        let own = usual.block + accesses * usual.access;
        cycles(&measured.step(name)).map(|all| (all - own).max(0.0))
    };

    let transfers = measured.transfers_by(machine, Distance::between);
    let transfer = |distance: Distance| transfers.get(&distance).map(|t| median(t) * ghz);
    let [cache, node, chip] = [Distance::Cache, Distance::Node, Distance::Chip].map(transfer);
    let ways = Way::all(machine, measured);
    let memory = |way: &Way| {
        measured.memory.iter().find(|path| {
            let is_measured = |known: &&Way| (known.from, known.to) == (path.from, path.to);
            ways.iter()
                .find(is_measured)
                .is_some_and(|known| known.is_like(way))
        })
    };
    let route = |way: &Way| Route {
        from: way.from,
        to: way.to,
        is_on_chip: way.is_on_chip,
        transfer: way.transfer_ns.map(|ns| ns * ghz),
        dram: memory(way).and_then(|path| cycles(&path.latency_ns)),
        link: memory(way).and_then(|path| busy(&path.all_cores_gib_per_second)),
    };
    let routes = Vec::from_iter(ways.iter().filter(|way| way.from != way.to).map(route));
    let most = |cost: fn(&Route) -> Option<f64>| routes.iter().filter_map(cost).reduce(f64::max);
    let local = measured.memory.iter().find(|path| path.from == path.to);
    let local = |cost: &dyn Fn(&MemoryPath) -> Option<f64>| local.and_then(cost);
    let local_dram = local(&|path| cycles(&path.latency_ns));
    let one_core = local(&|path| busy(&path.one_core_gib_per_second));

    let mut guessed = vec![
        "block",
        "access",
        "sibling_slowdown",
        "release",
        "store_buffer",
    ];
    let mut or_guess = |name: &'static str, cost: Option<f64>, guess: f64| {
        guessed.extend(cost.is_none().then_some(name));
        cost.unwrap_or(guess)
    };
    macro_rules! costs {
        ($($name:ident: $cost:expr,)*) => {
            Costs { $($name: or_guess(stringify!($name), $cost, usual.$name),)* ..Costs::default() }
        };
    }
    let costs = costs! {
        ghz: measured.ghz.value(),
        atomic: step("atomic", 1.0),
        forwarding: step("forwarding", 2.0),
        pause: step("pause", 0.0),
        l2: step("l2", 1.0),
        l3: step("l3", 1.0),
        local_transfer: chip.or(node).or(cache),
        hold: hold(machine, measured),
        local_dram: local_dram,
        controller: local(&|path| busy(&path.all_cores_gib_per_second)),
        misses_in_flight: local_dram.zip(one_core).map(|(latency, busy)| (latency / busy).max(1.0)),
        page_fault: step("page_fault", 1.0),
        library_call: step("library_call", 0.0),
        system_call: step("system_call", 0.0),
        wake_up: step("wake_up", 0.0),
        wake_call: step("wake_call", 0.0),
    };
    // The machine has no use for these if they could not be measured.
    let costs = Costs {
        sibling_transfer: transfer(Distance::Core).unwrap_or(usual.sibling_transfer),
        cache_transfer: cache,
        die_transfer: node,
        remote_transfer: transfer(Distance::Machine).unwrap_or(usual.remote_transfer),
        remote_dram: most(|route| route.dram).unwrap_or(usual.remote_dram),
        link: most(|route| route.link).unwrap_or(usual.link),
        // The model charges for the system call that wakes a thread as well.
        wake_call: (costs.wake_call - costs.system_call).max(0.0),
        wake_up: (costs.wake_up - costs.system_call).max(0.0),
        routes,
        ..costs
    };
    let guessed = guessed.join(", ");
    (
        costs,
        format!("`coretally calibrate` measured all but these, which are guesses: {guessed}"),
    )
}

/// Two cores that add to one word make several additions for each transfer. The time for those is
/// the time for which a core holds the line.
fn hold(machine: &Machine, measured: &Measurements) -> Option<f64> {
    let [first, second] = neighbours(machine)?;
    let mut pairs = measured.pairs(machine);
    let (.., transfer) = pairs.find(|(a, b, _)| (a.id, b.id) == (second.id, first.id))?;
    let alone = measured.step("atomic").value()?;
    let additions = transfer / measured.step("contended_atomic").value()?;
    // The last addition starts, on average, half of its time before the line is lost.
    Some(((additions - 0.5) * alone / transfer).clamp(0.05, 0.95))
}

#[cfg(test)]
mod tests {
    use coretally::Source;
    use coretally::system::machine_from_synthetic;

    use super::*;

    fn figure(value: f64) -> Figure {
        Figure::new(value, Source::Software)
    }

    /// A machine at 2 GHz whose transfers take what `ns` says, and whose memory is as far again.
    fn calibrated(topology: &str, ns: fn(usize, usize) -> f64) -> (Costs, String, usize) {
        let machine = machine_from_synthetic(topology).unwrap();
        let row = |a| (0..a).map(|b| ns(a, b)).collect();
        let steps = [("atomic", 5.0), ("contended_atomic", 8.0)];
        let mut measured = Measurements {
            ghz: figure(2.0),
            steps_ns: steps.map(|(name, ns)| (name.into(), figure(ns))).into(),
            core_to_core_ns: (0..machine.cpus.len()).map(row).collect(),
            memory: Vec::new(),
        };
        let last = |node| {
            machine
                .cpus
                .iter()
                .rposition(|cpu| cpu.node == node)
                .unwrap()
        };
        for (from, to) in paths_to_measure(&machine, &measured) {
            measured.memory.push(MemoryPath {
                from,
                to,
                latency_ns: figure(
                    100.0
                        + if from == to {
                            0.0
                        } else {
                            ns(last(from), last(to))
                        },
                ),
                one_core_gib_per_second: figure(64e9 / GIB / 10.0),
                all_cores_gib_per_second: figure(64e9 / GIB / if from == to { 1.0 } else { 4.0 }),
            });
        }
        let (costs, source) = derive(&machine, &measured);
        (costs, source, measured.memory.len())
    }

    #[test]
    fn each_level_of_the_topology_gets_its_own_transfer() {
        let ns = |a: usize, b: usize| [10.0, 20.0, 100.0, 200.0][(a ^ b).ilog2() as usize];
        let (costs, source, _) = calibrated("pack:2 [numa] l3:2 core:2 pu:2", ns);
        let on_chip = (
            costs.sibling_transfer,
            costs.cache_transfer,
            costs.local_transfer,
        );
        assert_eq!(
            (on_chip, costs.remote_transfer),
            ((20.0, Some(40.0), 200.0), 400.0)
        );
        assert_eq!((costs.local_dram, costs.remote_dram), (200.0, 600.0));
        let bandwidths = [costs.controller, costs.link, costs.misses_in_flight];
        assert_eq!(bandwidths.map(f64::round), [2.0, 8.0, 10.0]);
        assert_eq!((costs.atomic, costs.hold), (9.0, 0.5));
        assert!(
            source.contains("pause") && !source.contains("atomic"),
            "{source}"
        );
    }

    #[test]
    fn hops_that_the_firmware_does_not_state_are_found_and_measured_once() {
        // A ring of four chips.
        let ns = |a: usize, b: usize| [50.0, 100.0, 150.0, 100.0][(a / 2).abs_diff(b / 2)];
        let (costs, _, paths) = calibrated("pack:4 [numa] l3:1 core:2 pu:1", ns);
        assert_eq!((paths, costs.routes.len()), (3, 12));
        let from_3 = costs.routes[9..]
            .iter()
            .map(|r| (r.transfer.unwrap(), r.dram.unwrap()));
        assert_eq!(
            Vec::from_iter(from_3),
            [(200.0, 400.0), (300.0, 500.0), (200.0, 400.0)]
        );
    }

    #[test]
    fn one_cpu_has_guesses_for_what_takes_two() {
        let (costs, source, paths) = calibrated("pu:1", |_, _| unreachable!());
        assert_eq!(
            (costs.local_transfer, paths),
            (Costs::default().local_transfer, 1)
        );
        assert!(source.contains("local_transfer, hold"), "{source}");
    }
}
