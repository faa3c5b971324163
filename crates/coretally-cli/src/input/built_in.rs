//! The built-in machines.

use coretally::NodeId;
use coretally_model::timing::{Costs, Route};

const LINE_BYTES: f64 = 64.0;
const CORE_TO_CORE: &str = "transfers were measured on a real one of these, by Nicolas Viennot's \
    core-to-core-latency; DRAM, the caches and all other costs are guesses";

pub(super) struct BuiltIn {
    pub(super) name: &'static str,
    /// In hwloc's synthetic format. CPUs have the numbers that they had in the measurements.
    pub(super) topology: &'static str,
    pub(super) costs: fn() -> Costs,
    /// Which costs were measured, and by whom.
    pub(super) cost_source: &'static str,
}

pub(super) const ALL: &[BuiltIn] = &[
    BuiltIn {
        name: "opteron-48",
        topology: "pack:8 [numa(memory=8589934592)] l3:1(size=5242880) l2:6(size=524288) \
                   l1d:1(size=65536) l1i:1(size=65536) core:1 pu:1",
        costs: opteron_48,
        cost_source: "transfers, DRAM and the caches were measured on a real opteron-48, by MCTOP \
                      (Chatzopoulos and others, EuroSys 2017); atomics and system calls are guesses",
    },
    BuiltIn {
        name: "epyc-7r13",
        topology: "pack:2 [numa(memory=412316860416)] l3:6(size=33554432) l2:8(size=524288) \
                   l1d:1(size=32768) l1i:1(size=32768) core:1 pu:2(indexes=2*96:1*2)",
        costs: epyc_7r13,
        cost_source: CORE_TO_CORE,
    },
    BuiltIn {
        name: "xeon-8375c",
        topology: "pack:2 [numa(memory=137438953472)] l3:1(size=56623104) l2:32(size=1310720) \
                   l1d:1(size=49152) l1i:1(size=32768) core:1 pu:2(indexes=2*64:1*2)",
        costs: xeon_8375c,
        cost_source: CORE_TO_CORE,
    },
    BuiltIn {
        name: "graviton3",
        topology: "pack:1 [numa(memory=137438953472)] l3:1(size=33554432) l2:64(size=1048576) \
                   l1d:1(size=65536) l1i:1(size=65536) core:1 pu:1",
        costs: graviton3,
        cost_source: CORE_TO_CORE,
    },
    BuiltIn {
        name: "ryzen-7950x",
        topology: "pack:1 [numa(memory=68719476736)] l3:2(size=33554432) l2:8(size=1048576) \
                   l1d:1(size=32768) l1i:1(size=32768) core:1 pu:2",
        costs: ryzen_7950x,
        cost_source: CORE_TO_CORE,
    },
    BuiltIn {
        name: "xeon-64",
        topology: "pack:2 [numa(memory=274877906944)] l3:1(size=62914560) l2:32(size=2097152) \
                   l1d:1(size=49152) l1i:1(size=32768) core:1 pu:2",
        costs: xeon_64,
        cost_source: super::machine::ALL_GUESSED,
    },
];

/// The cycles that a line takes at this many GB/s.
fn per_line(gb_per_second: f64, ghz: f64) -> f64 {
    LINE_BYTES / gb_per_second * ghz
}

/// Four Opteron 6172 packages. Each has two dies, which count as chips. The figures are medians of
/// `desc/lpd48core.mct` in <https://github.com/LPD-EPFL/mctop>.
fn opteron_48() -> Costs {
    let ghz = 2.1;
    let route = |(from, to): (usize, usize)| {
        // A die has links to the other die of its package, and to the like die of each package.
        let (transfer, dram, gb_per_second) = match (from / 2 == to / 2, from % 2 == to % 2) {
            (true, _) => (197.0, 247.0, 5.3),
            (false, true) => (217.0, 261.0, 2.85),
            (false, false) => (300.0, 341.0, 2.0),
        };
        Route {
            from: NodeId(from),
            to: NodeId(to),
            is_on_chip: false,
            transfer: Some(transfer),
            dram: Some(dram),
            link: Some(per_line(gb_per_second, ghz)),
        }
    };
    let pairs = (0..8).flat_map(|from| (0..8).map(move |to| (from, to)));
    Costs {
        ghz,
        l2: 15.0,
        l3: 43.0,
        local_transfer: 117.0,
        remote_transfer: 217.0,
        local_dram: 141.0,
        remote_dram: 341.0,
        controller: per_line(11.1, ghz),
        link: per_line(2.85, ghz),
        // One core reads 3.7 GB/s from its own node, and 1.4 GB/s from the farthest.
        misses_in_flight: 3.9,
        routes: pairs.filter(|(from, to)| from != to).map(route).collect(),
        // Its L3 holds only evicted lines, and its directory names only a line's owner.
        writer_serves_reads: true,
        atomic: 20.0,
        pause: 20.0,
        store_buffer: 24.0,
        ..Costs::default()
    }
}

// The transfers of the next four are medians, in nanoseconds, of the results in
// <https://github.com/nviennot/core-to-core-latency>.

fn epyc_7r13() -> Costs {
    let ghz = 3.6;
    Costs {
        ghz,
        sibling_transfer: 9.8 * ghz,
        cache_transfer: Some(22.7 * ghz),
        local_transfer: 108.0 * ghz,
        remote_transfer: 197.0 * ghz,
        l2: 12.0,
        l3: 47.0,
        local_dram: 110.0 * ghz,
        remote_dram: 210.0 * ghz,
        controller: per_line(160.0, ghz),
        link: per_line(55.0, ghz),
        misses_in_flight: 32.0,
        store_buffer: 64.0,
        ..Costs::default()
    }
}

fn xeon_8375c() -> Costs {
    let ghz = 3.5;
    Costs {
        ghz,
        sibling_transfer: 8.0 * ghz,
        local_transfer: 51.0 * ghz,
        remote_transfer: 108.0 * ghz,
        atomic: 18.0,
        hold: 0.2,
        pause: 140.0,
        l3: 90.0,
        local_dram: 90.0 * ghz,
        remote_dram: 145.0 * ghz,
        controller: per_line(170.0, ghz),
        link: per_line(55.0, ghz),
        misses_in_flight: 18.0,
        store_buffer: 72.0,
        ..Costs::default()
    }
}

fn graviton3() -> Costs {
    let ghz = 2.6;
    Costs {
        ghz,
        local_transfer: 46.4 * ghz,
        atomic: 12.0,
        release: 10.0,
        pause: 30.0,
        l2: 11.0,
        l3: 80.0,
        local_dram: 105.0 * ghz,
        controller: per_line(260.0, ghz),
        misses_in_flight: 44.0,
        store_buffer: 32.0,
        ..Costs::default()
    }
}

fn ryzen_7950x() -> Costs {
    let ghz = 5.0;
    Costs {
        ghz,
        sibling_transfer: 5.3 * ghz,
        cache_transfer: Some(15.7 * ghz),
        local_transfer: 71.0 * ghz,
        local_dram: 75.0 * ghz,
        controller: per_line(72.0, ghz),
        misses_in_flight: 56.0,
        store_buffer: 64.0,
        ..Costs::default()
    }
}

/// Round figures for two Xeon Gold 6548Y+, with eight channels of DDR5 on each.
fn xeon_64() -> Costs {
    Costs {
        atomic: 18.0,
        l2: 16.0,
        l3: 90.0,
        local_transfer: 150.0,
        local_dram: 300.0,
        remote_dram: 500.0,
        controller: 0.625,
        link: 1.5,
        ..Costs::default()
    }
}
