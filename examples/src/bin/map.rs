//! Wraps a benchmark of a third-party map.

use coretally::Runtime;
use dashmap::DashMap;

fn main() -> Result<(), coretally::Error> {
    let map: DashMap<u64, u64> = (0..100_000).map(|key| (key, key)).collect();
    let report = Runtime::pinned().run(|worker| {
        let mut keys = fastrand::Rng::with_seed(worker.index() as u64); // pinned, not measured
        worker.measure("get", || map.get(&keys.u64(..100_000)).map(|value| *value));
    })?;
    println!("{report}");
    Ok(())
}
