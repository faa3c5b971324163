//! Compares two concurrent maps, with one writer among the readers.

use std::time::Duration;

use coretally::{Compare, Error, Report, Runtime};
use crossbeam_skiplist::SkipMap;
use dashmap::DashMap;

const KEYS: u64 = 50_000;

fn mixed(
    get: impl Fn(u64) -> Option<u64> + Sync,
    put: impl Fn(u64) + Sync,
) -> Result<Report, Error> {
    Runtime::pinned().run(|worker| {
        let mut keys = fastrand::Rng::with_seed(worker.index() as u64);
        if worker.index() == 1 {
            worker.set_role("writer");
            worker.measure("mixed", || put(keys.u64(..KEYS)));
        } else {
            worker.set_role("reader");
            worker.measure("mixed", || get(keys.u64(..KEYS)));
        }
    })
}

fn main() -> Result<(), Error> {
    let dashmap: DashMap<u64, u64> = (0..KEYS).map(|key| (key, key)).collect();
    let skiplist: SkipMap<u64, u64> = (0..KEYS).map(|key| (key, key)).collect();

    let quick = Compare::new().budget(Duration::from_secs(3)).margin(0.05);
    let by_reads = quick.role("reader");
    let comparison = by_reads.run("mixed", &["dashmap", "skiplist"], |&name| match name {
        "dashmap" => mixed(
            |key| dashmap.get(&key).map(|value| *value),
            |key| _ = dashmap.insert(key, key),
        ),
        _ => mixed(
            |key| skiplist.get(&key).map(|entry| *entry.value()),
            |key| _ = skiplist.insert(key, key),
        ),
    })?;
    println!("{comparison}\n");

    let skiplist = &comparison.arms()[1];
    println!("The skip list's verdict: {}", skiplist.verdict());
    Ok(())
}
