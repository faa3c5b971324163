//! Counters of your own, added up by all three reducers.

use coretally::{Counter, Runtime, Stats, field};

#[derive(Stats)]
struct Lookups {
    probes: Counter,
    by_depth: [Counter; 8],
}

/// Knows nothing of workers or phases.
fn contains(sorted: &[u64], key: u64) -> bool {
    let mut depth = 0;
    let found = sorted.binary_search_by(|probe| {
        depth += 1;
        probe.cmp(&key)
    });
    Lookups::with(|stats| {
        stats.probes.add(depth);
        stats.by_depth[depth.min(7) as usize].add(1);
    });
    found.is_ok()
}

fn main() -> Result<(), coretally::Error> {
    let sorted: Vec<u64> = (0..64).collect();
    let report = Runtime::pinned().ops(100_000).run(|worker| {
        let mut keys = fastrand::Rng::with_seed(worker.index() as u64);
        worker.measure("get", || {
            contains(&sorted[..keys.usize(1..=64)], keys.u64(..64))
        });
    })?;

    let get = report.phase("get").expect("measured above");
    let probes = field!(Lookups, probes);
    println!("probes on all cores: {}", get.all_cores(probes)?.sum());
    for chip in get.chips() {
        println!(
            "probes per worker of chip {chip}: {}",
            get.one_chip(chip, probes)?.mean()
        );
    }
    println!(
        "sum of the chips' means: {}",
        get.chip_averages(probes)?.sum()
    );
    for (depth, lookups) in field!(Lookups, by_depth).elements().enumerate() {
        println!(
            "lookups of depth {depth}: {}",
            get.all_cores(lookups)?.sum()
        );
    }
    println!("probes per op: {}", get.figure("Lookups.probes_per_op"));
    Ok(())
}
