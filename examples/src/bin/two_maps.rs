//! Compares two concurrent maps.

use std::time::Duration;

use coretally::{Compare, Error, Report, Runtime};
use crossbeam_skiplist::SkipMap;
use dashmap::DashMap;

const KEYS: u64 = 50_000;

fn lookups(get: impl Fn(u64) -> Option<u64> + Sync) -> Result<Report, Error> {
    Runtime::pinned().run(|worker| {
        let mut keys = fastrand::Rng::with_seed(worker.index() as u64);
        worker.measure("get", || get(keys.u64(..KEYS)));
    })
}

fn main() -> Result<(), Error> {
    let dashmap: DashMap<u64, u64> = (0..KEYS).map(|key| (key, key)).collect();
    let skiplist: SkipMap<u64, u64> = (0..KEYS).map(|key| (key, key)).collect();

    let quick = Compare::new().budget(Duration::from_secs(3)).margin(0.05);
    let comparison = quick.run("get", &["dashmap", "skiplist"], |&name| match name {
        "dashmap" => lookups(|key| dashmap.get(&key).map(|value| *value)),
        _ => lookups(|key| skiplist.get(&key).map(|entry| *entry.value())),
    })?;
    println!("{comparison}\n");

    let skiplist = &comparison.arms()[1];
    println!("The skip list's verdict: {}", skiplist.verdict());
    Ok(())
}
